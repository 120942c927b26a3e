import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import rulewood as rw
from rulewood.cli import paths


@pytest.fixture(autouse=True, params=[1000, 50], ids=["one batch", "many batches"])
def batch_rows(request, monkeypatch):
    def in_slices(*arguments, **settings):
        table = rw.read_table(*arguments, **settings)
        return table.iter_slices(request.param) if table.height else [table]

    if request.param < 1000:
        monkeypatch.setattr(paths, "read_batches", in_slices)


def test_predictions_equal_pythons_in_every_format(rulewood, model):
    table, fitted = rw.read_table("penguins.csv"), rw.load(model)
    table.select(reversed(table.columns)).with_columns(code=pl.lit("007")).write_csv("t.csv")
    out = rulewood(f"predict {model} t.csv --keep code").out
    rulewood(f"predict {model} t.csv --keep code -o p.parquet")
    rulewood(f"predict {model} t.csv --keep code -o p.json --json")
    printed = pl.read_csv(io.StringIO(out), schema_overrides={"code": pl.String})

    assert printed.columns == ["code", "prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert printed["code"].unique().to_list() == ["007"]
    assert printed["prediction"].to_list() == fitted.predict(table).tolist()
    assert np.array_equal(printed[:, 2:], fitted.predict_proba(table))
    assert pl.read_parquet("p.parquet").to_dicts() == printed.to_dicts() == json.loads(Path("p.json").read_text())


def test_unseen_levels_get_one_notice_with_their_whole_count(rulewood, model):
    rw.read_table("penguins.csv").with_columns(pl.col("island").replace("Dream", "Atlantis")).write_csv("t.csv")
    status, out, err = rulewood("predict", model, "t.csv")

    assert (status, len(out.splitlines()), len(err.splitlines())) == (0, 345, 1)
    assert "column 'island' in 124 of 344 rows (such as 'Atlantis')" in err


def test_a_table_without_rows_gives_only_the_header(rulewood, model):
    rw.read_table("penguins.csv").clear().write_csv("t.csv")

    assert rulewood("predict", model, "t.csv").out == "prediction,p_Adelie,p_Chinstrap,p_Gentoo\n"
    assert rulewood("predict", model, "t.csv", "--json").json() == []
    assert "No row has a value" in rulewood("evaluate", model, "t.csv").err


def test_a_model_of_an_array_matches_columns_by_position(rulewood):
    table = rw.read_table("penguins.csv").drop_nulls()
    X = table.select("bill_length_mm", "flipper_length_mm")
    fitted = rw.C45Classifier().fit(X.to_numpy(), table["species"])
    fitted.save("m.rwm")
    X.write_csv("t.csv")

    predicted = [row["prediction"] for row in rulewood("predict m.rwm t.csv --json").json()]
    assert predicted == fitted.predict(X.to_numpy()).tolist()


def test_evaluate_equals_scikit_learn(rulewood, model):
    table = rw.read_table("penguins.csv").with_columns(w=np.arange(344) % 3 / 2).rename({"species": "truth"})
    table.write_csv("t.csv")
    result = rulewood(f"evaluate {model} t.csv --target truth --weights w --cost Chinstrap:Adelie=4 --json").json()

    fitted, y, weighted = rw.load(model), table["truth"].to_numpy(), {"sample_weight": table["w"].to_numpy()}
    confusion = metrics.confusion_matrix(y, fitted.predict(table), **weighted)
    assert result["confusion"] == confusion.tolist()
    assert result["log_loss"] == pytest.approx(metrics.log_loss(y, fitted.predict_proba(table), **weighted))
    assert result["cost"] == pytest.approx(1 - (confusion.trace() - 3 * confusion[1, 0]) / confusion.sum())
    assert result["baselines"]["majority"]["accuracy"] == pytest.approx(confusion.sum(axis=1).max() / confusion.sum())


def test_evaluate_drops_unlabelled_rows_and_counts_a_new_class_as_errors(rulewood, model):
    table = rw.read_table("penguins.csv")
    species = table["species"].cast(pl.String).scatter([0, 200, 300, 343], [None, None, "Emperor", "Emperor"])
    table.with_columns(species).write_csv("t.csv")
    ran = rulewood("evaluate", model, "t.csv", "--json")

    assert ran.json()["rows"] == 342
    assert ran.json()["by_class"][-1] == {"class": "Emperor", "rows": 2, "precision": None, "recall": 0, "f1": 0}
    assert "Dropped 2 of 344" in ran.err
    assert "'Emperor'" in ran.err


def test_a_mistake_leaves_the_old_output(rulewood, model, tmp_path):
    rw.read_table("penguins.csv").drop("flipper_length_mm").write_csv("t.csv")
    Path("p.csv").write_text("old")
    before = set(tmp_path.iterdir())
    status, _, err = rulewood("predict", model, "t.csv", "-o", "p.csv")

    assert (status, "flipper_length_mm" in err) == (1, True)
    assert Path("p.csv").read_text() == "old"
    assert set(tmp_path.iterdir()) == before


def test_a_model_that_costs_more_than_a_constant_answer_is_called_out(rulewood):
    pl.DataFrame({"x": ["p", "q"] * 100, "y": ["good", "bad"] * 80 + ["bad"] * 40}).write_csv("t.csv")
    rulewood("train t.csv -t y -l c45 --no-cv -o m.rwm")

    assert "baseline, which" not in rulewood("evaluate m.rwm t.csv").out
    assert "is worse than the cheapest baseline" in rulewood("evaluate m.rwm t.csv --cost bad:good=20").out


def test_printed_rules_serve_as_the_model(rulewood):
    rulewood("train penguins.csv -t species -l ripper --no-cv -o m.rwm")
    Path("rules.txt").write_text(rulewood("show m.rwm").out)

    assert rulewood("predict rules.txt penguins.csv") == rulewood("predict m.rwm penguins.csv")


def test_written_rules_take_levels_from_the_table_and_can_be_refreshed(rulewood):
    Path("rules.txt").write_text("IF island != Biscoe THEN Adelie\nELSE Gentoo\n")
    result = rulewood("evaluate rules.txt penguins.csv --target species --refresh m.rwm --json").json()

    assert result["accuracy"] == (108 + 124) / 344
    assert rw.load("m.rwm").rules()["rows"].to_list() == [176, 168]


@pytest.mark.parametrize("length", [0, 1, 300])
def test_a_truncated_model_is_not_taken_for_rules(rulewood, model, length):
    Path("cut.rwm").write_bytes(Path(model).read_bytes()[:length])
    assert "damaged or truncated" in rulewood("show cut.rwm").err


def test_weights_are_read_as_the_files_other_numbers(rulewood, model):
    table = rw.read_table("penguins.csv").with_columns(w=np.arange(344) % 3 / 2)
    table.write_csv("points.csv")
    table.write_csv("commas.csv", separator=";", decimal_comma=True)
    points, commas = (rulewood(f"evaluate {model} {name}.csv --weights W --json") for name in ("points", "commas"))

    assert points.json() == commas.json()
    assert np.sum(points.json()["confusion"]) == table["w"].sum()
