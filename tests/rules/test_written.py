"""Rules that people write or edit."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import rulewood as rw
from rulewood.cli.app import run
from tests.rules.printed import assert_same_predictions, random_model
from tests.support import EXAMPLES, buys_computer, mixed_table, reloaded

pytestmark = pytest.mark.filterwarnings("error::rulewood.RulewoodWarning")
TABLE = pl.DataFrame(
    {
        "age": [29.5, 30, 31, None],
        "home town": ["Ur", "Kish", "Uruk", None],
        "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 2), dt.date(2024, 1, 3), None],
        "flag": [True, False, True, None],
        "code": [1, 2, 3, None],
        "zip": ["007", "07", "7", None],
    }
)


@pytest.mark.parametrize("seed", range(60))
def test_printing_then_parsing_changes_no_prediction(seed):
    model, X = random_model(seed)
    for like in (None, X, model):
        parsed = rw.parse_rules(model.describe(), like)
        assert_same_predictions(model, parsed, X)
        assert parsed.schema_.target == model.schema_.target


@pytest.mark.parametrize("n_columns", [1, 4])
def test_rules_from_an_array_parse_and_score_arrays(n_columns):
    X = np.random.default_rng(0).normal(size=(100, n_columns))
    model = rw.RipperClassifier().fit(X, X[:, 0] > 0)
    assert_same_predictions(model, rw.parse_rules(model.describe()), X)


@pytest.mark.parametrize(
    ("test", "passing", "needs_table"),
    [
        ("age < 30", [0], False),
        ("age<=30", [0, 1], False),
        ("age >= 30", [1, 2], False),
        ("age = 30", [1], False),
        ("29.5 < age <= 30", [1], False),
        ("31 > age >= 29.5", [0, 1], False),
        ("age > 30 or missing", [2, 3], False),
        ("age is missing", [3], False),
        ("age is not missing", [0, 1, 2], False),
        ("home town = Ur", [0], False),
        ("`home town` == 'Kish'", [1], False),
        ("home town in {Ur, Kish,\n Uruk}\n  AND age > 29.5", [1, 2], False),
        ("day >= 2024-01-02", [1, 2], False),
        ("day < 2024-01-02", [0], False),
        ("flag = True", [0, 2], False),
        ("flag != true", [1], False),
        ("code in {1, 3}", [0, 2], False),
        ("zip = 007", [0], False),
        ("home town != Ur", [1, 2], True),
        ("(home town not in {Ur, Kish} or missing) AND age > 0", [2], True),
        ("code != 2", [0, 2], True),
        ("zip = 7", [2], True),
    ],
)
def test_each_kind_of_condition(test, passing, needs_table):
    for table in [TABLE] if needs_table else [None, TABLE]:
        model = rw.parse_rules(f"IF {test} THEN yes  # A comment.\nELSE no", table)
        assert np.flatnonzero(model.predict(TABLE) == "yes").tolist() == passing
        assert_same_predictions(model, rw.parse_rules(model.describe()), TABLE)


def test_written_conditions_print_as_written():
    rule = "IF 18 <= age < 65 AND home town in {Ur, Kish, Uruk} AND code = 2 THEN yes"
    assert rule in rw.parse_rules(f"{rule.replace('IF', 'if').replace('AND', 'and')}\nelse no").describe()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("IF age > 3 yes", "expected AND or THEN"),
        ("IF age THEN yes", "after 'age'"),
        ("IF age > old THEN yes", "'old' is not a number"),
        ("IF age > 1,000 THEN yes", "'1,000' is not a number"),
        ("IF age > 3 OR age < 1 THEN yes", "write two rules"),
        ("IF age > 3 and code < 1 THEN yes", "AND"),
        ("IF age > 3 and code > 1 THEN yes", "AND"),
        ("IF home town = Ur and code = 1 THEN yes", "AND, in capitals"),
        ("IF agee > 3 THEN yes", "Did you mean 'age'"),
        ("IF home town > 3 THEN yes", "have no order"),
        ("IF day > 2024-13-01 THEN yes", "is not a date"),
        ("IF `age > 3 THEN yes", "never closed"),
        ("IF age > 3 THEN", "expected a class"),
        ("IF age > 3 THEN yes [yes 0.9, no 0.4]", "add up to 1.3"),
        ("IF age > 3 THEN yes (vote 2)", "Every rule that matches votes"),
        ("IF age > 3 THEN yse\nClasses: text {no, yes}", "no class 'yse'"),
        ("IF home town = Urr THEN yes\nColumn home town: text {Ur, Kish}", "Did you mean 'Ur'"),
        ("age > 3", "starts with IF or ELSE"),
    ],
)
def test_a_mistake_names_its_line_and_cause(text, cause):
    with pytest.raises(rw.RuleSyntaxError, match=f"line 3: .*{cause}"):
        rw.parse_rules(f"# Loans\n\n{text}\nELSE no", TABLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "end with a default"),
        ("IF age > 3 THEN yes", "end with a default"),
        ("ELSE no\nIF age > 3 THEN yes", "line 2: the ELSE on line 1 must be the last"),
        ("IF town != Ur THEN yes\nELSE no", "needs its other levels"),
    ],
)
def test_mistakes_in_the_whole(text, cause):
    with pytest.raises(rw.RuleSyntaxError, match=cause):
        rw.parse_rules(text)


def test_rules_cut_to_fit_do_not_load():
    with pytest.raises(rw.RuleSyntaxError, match="cut to fit"):
        rw.parse_rules(rw.PARTClassifier().fit(*mixed_table(0)).describe(max_lines=3))


def test_a_level_that_the_table_lacks_is_reported():
    with pytest.warns(rw.RulewoodWarning, match="never holds 'Urr'"):
        rw.parse_rules("IF home town = Urr THEN yes\nELSE no", TABLE)


def test_dropping_reordering_and_relabelling():
    X, y = buys_computer()
    lines = rw.PARTClassifier().fit(X, y).describe().split("\n")
    first, second = lines[3:5]

    def edited(*rules):
        return rw.parse_rules("\n".join([*lines[:3], *rules, *lines[5:]])).predict(X) == "no"

    assert list(edited(second)) == list(edited(second, first)) == list(X["student"] == "no")
    with pytest.warns(rw.RulewoodWarning, match="line 4: the figures are for another class"):
        assert list(edited(first.replace("THEN yes", "THEN no"))) == list(X["age"] == "31..40")


def test_votes_by_hand():
    text = """Every rule that matches votes.
        IF age < 31 THEN yes (vote 3) [yes 0.8]
        IF age > 29.5 THEN no
        ELSE no [no 0.6]"""
    assert_allclose(rw.parse_rules(text).predict_proba(TABLE)[:, 1], [0.8, 0.6, 0, 0.4])


def test_refreshing_measures_the_rules_on_a_table():
    X, y = buys_computer()
    written = rw.parse_rules("IF age = 31..40 THEN yes\nIF student = no THEN yes\nIF age = 99 THEN no\nELSE yes")
    with pytest.warns(rw.RulewoodWarning, match="rule 2,"):
        fresh = written.refreshed(X, y)
    assert fresh.rules().select("class", "rows").rows() == [("yes", 4), ("no", 5), ("no", 0), ("yes", 5)]
    assert_allclose(fresh.model_.shape.probabilities[:2], [[0.5 / 5, 4.5 / 5], [4.5 / 6, 1.5 / 6]])
    assert set(written.predict(X)) == {"yes"}


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
def test_fitting_written_rules_takes_in_classes_that_they_never_name():
    X, y = mixed_table(0)
    rules = rw.WrittenRules(text="IF size > 0 AND colour != pink THEN c2\nELSE c0")
    assert list(rules.fit(X, y).classes_) == ["c0", "c1", "c2"]
    assert cross_val_score(rules, X, y, cv=3, error_score="raise").mean() > 0.45


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_loads_and_saves(encoding, tmp_path):
    (tmp_path / "r.txt").write_bytes("IF home town = Ur THEN sí\r\nELSE no\r\n".encode(encoding))
    assert list(reloaded(rw.load_rules(tmp_path / "r.txt"), tmp_path).predict(TABLE)) == ["sí", "no", "no", "no"]


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "r.txt").write_bytes("\nELSE sí".encode("cp1252"))
    with pytest.raises(rw.RuleSyntaxError, match=r"r\.txt, line 2, .*UTF-8"):
        rw.load_rules(tmp_path / "r.txt")


@pytest.mark.parametrize("learner", ["ripper", "part", "c45-rules", "cn2", "oner"])
def test_commands_give_the_same_answers_from_the_shown_text(learner, tmp_path, capsys):
    def output(*words):
        assert run(list(map(str, words))) == 0
        return capsys.readouterr().out

    table, model, text = EXAMPLES / "penguins.csv", tmp_path / "m.rwm", tmp_path / "m.txt"
    output("train", table, "--target", "species", "--learner", learner, "--output", model)
    text.write_text(output("show", model))
    assert output("predict", text, table) == output("predict", model, table)
    assert output("evaluate", text, table).split("\n")[1:] == output("evaluate", model, table).split("\n")[1:]
