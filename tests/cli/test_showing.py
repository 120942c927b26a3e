"""``steps`` and ``--report``."""

from pathlib import Path

import pytest

STEPS = "steps buys_computer.csv --target buys_computer"


def test_steps_classifies_a_row(rulewood):
    cells = "--row age=<=30 --row income=medium --row Student=yes --row credit_rating=fair"
    assert "1000/1243 = 0.804505" in rulewood(f"{STEPS} --learner naive-bayes {cells}").out


def test_a_rows_numbers_are_read_as_numbers(rulewood):
    ran = rulewood("steps penguins.csv --target species --learner naive-bayes --row flipper_length_mm=225 --row sex=")
    assert "flipper_length_mm = 225" in ran.out and "The prediction is Gentoo." in " ".join(ran.out.split())


@pytest.mark.parametrize(("name", "start"), [("a.txt", "ID3"), ("a.md", "# ID3"), ("a.html", "<!DOCTYPE")])
def test_steps_writes_the_format_that_the_name_asks_for(rulewood, name, start):
    assert rulewood(f"{STEPS} --output {name}").status == 0
    assert Path(name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{STEPS} --learner tan", "has no worked steps"),
        (f"{STEPS} --format pdf", "text, markdown or html"),
        (f"{STEPS} --row agee=1", "Did you mean 'age'"),
        ("train penguins.csv -t species --report penguins.csv", "would replace an input"),
        ("train penguins.csv -t species --report a --output a", "would replace the model"),
        ("compare penguins.csv -t species --report no/a.html", "there is no folder"),
    ],
)
def test_mistakes_get_one_message(rulewood, line, words):
    ran = rulewood(line)
    assert (ran.status, ran.out) == (1, "") and words in ran.err


@pytest.mark.parametrize(
    ("line", "accuracy"),
    [
        ("train penguins.csv -t species -l c45", lambda result: result["cross_validation"]["accuracy"]),
        ("evaluate model.rwm penguins.csv --weights year", lambda result: result["accuracy"]),
        ("compare penguins.csv -t species -l c45", lambda result: result["results"][0]["accuracy"]),
    ],
)
def test_a_report_agrees_with_its_command(rulewood, model, line, accuracy):
    result = rulewood(f"{line} --json --report page.html").json()
    page = Path("page.html").read_text("utf-8")
    assert f"<strong>{accuracy(result):.1%}</strong>" in page and 'id="tree"' in page and 'id="data"' in page


def test_a_report_without_cross_validation_claims_no_accuracy(rulewood):
    assert rulewood("train penguins.csv -t species -l c45 --no-cv --report page.html").status == 0
    page = Path("page.html").read_text("utf-8")
    assert "was not cross-validated" in page and 'id="results"' not in page


@pytest.mark.parametrize("rules", ["IF flipper_length_mm > 206 THEN Gentoo\nELSE Adelie", "ELSE Adelie"])
def test_written_rules_are_reported(rulewood, rules):
    Path("rules.txt").write_text(rules)
    assert rulewood("evaluate rules.txt penguins.csv --target species --report page.html").status == 0
    assert 'id="rules"' in Path("page.html").read_text("utf-8")
