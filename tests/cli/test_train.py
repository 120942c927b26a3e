from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulewood as rw
from rulewood.cli import tables
from tests.support import mixed_table

TRAIN = "train penguins.csv --target species"


def penguins():
    table = rw.read_table("penguins.csv")
    return table.drop("species"), table["species"]


def test_the_default_is_the_tree_that_python_fits(rulewood):
    status, out, _ = rulewood(TRAIN, "--output", "model.rwm")
    expected = rw.TreeClassifier().fit(*penguins()).describe()

    assert status == 0
    assert out.startswith(expected)
    assert rw.load("model.rwm").describe() == expected == rulewood("show model.rwm").out.rstrip("\n")
    assert all(words in out for words in ("10 stratified folds", "majority", "44.2%", "actual \\ predicted"))


def test_json_holds_the_cross_validation_unless_it_is_off(rulewood):
    validation = rulewood(TRAIN, "--learner=c45", "--folds=4", "--json").json()["cross_validation"]

    assert np.sum(validation["confusion"], axis=1).tolist() == [152, 68, 124]
    assert validation["accuracy"] == np.trace(validation["confusion"]) / 344 > 0.9
    assert validation["baselines"]["majority"]["accuracy"] == 152 / 344
    assert rulewood(TRAIN, "--learner=c45", "--no-cv", "--json").json()["cross_validation"] is None


def test_settings_reach_a_base_learner_in_any_order(rulewood):
    settings = ["estimator__max_depth=2", "estimator=c45", "n_estimators=3", "class_weight={'Adelie': 2}"]
    assert rulewood(f"{TRAIN} -l bagging --no-cv -o m.rwm", *(f"--set={text}" for text in settings)).status == 0

    model = rw.load("m.rwm")
    assert (type(model.estimator), model.estimator.max_depth) == (rw.C45Classifier, 2)
    assert (model.n_estimators, model.class_weight) == (3, {"Adelie": 2})


def test_costs_name_classes_that_hold_colons_and_equals_signs(rulewood):
    pl.DataFrame({"x": ["p"] * 100, "y": ["a:<=5"] * 80 + ["b:>5"] * 20}).write_csv("t.csv")
    result = rulewood("train t.csv -t y -l c45 -o m.rwm --json --cost b:>5:a:<=5=5").json()["cross_validation"]

    assert rw.load("m.rwm").costs == {("b:>5", "a:<=5"): 5}
    assert (result["cost"], result["baselines"]["majority"]["cost"]) == pytest.approx((0.8, 1.0))


def test_weights_are_no_feature_and_unlabelled_rows_are_dropped(rulewood):
    X, y = mixed_table(0)
    X, weights = X.drop("day"), np.arange(300) % 4
    X.with_columns(w=weights, y=pl.Series(y).scatter([5, 6], None)).write_parquet("t.parquet")
    _, out, err = rulewood("train t.parquet -t y -l c45 --weights w --drop FLAG --no-cv")

    weights[[5, 6]] = 0
    expected = rw.C45Classifier().fit(X.drop("flag"), pl.Series("y", y), weights)
    assert out.rstrip("\n") == expected.describe(40)
    assert "Dropped 2 of 300 rows" in err


def test_regression(rulewood):
    mistaken = rulewood("train penguins.csv -t bill_length_mm -l cart")
    result = rulewood("train penguins.csv -t bill_length_mm --regression --folds 3 -o m.rwm --json").json()

    assert (mistaken.status, "--regression" in mistaken.err) == (1, True)
    assert result["cross_validation"]["r2"] > 0.7
    assert rulewood("evaluate m.rwm penguins.csv --json").json()["r2"] > 0.7
    assert rulewood("predict m.rwm penguins.csv").out.splitlines()[0] == "prediction"


@pytest.mark.parametrize(
    ("file", "target", "expected"),
    [("titanic.csv", "Survived", {"PassengerId", "Name"}), ("telco-churn-first-2000.csv", "Churn", {"customerID"})],
)
def test_identifiers_in_real_files_are_left_out(rulewood, shared, file, target, expected):
    ran = rulewood(f"train -t {target} -l c45 --no-cv --json", shared / "files" / file)
    result = ran.json()

    assert expected <= set(result["left_out"]) <= expected | {"Ticket", "Cabin"}
    assert not expected & {column["name"] for column in result["columns"]}
    assert all(name in ran.err for name in expected)


def test_a_leak_heads_the_output_and_an_identifier_can_be_kept(rulewood):
    X, y = penguins()
    X.with_columns(y, ring=y.str.slice(0, 1)).with_row_index("line").write_csv("t.csv")

    for command in ("train t.csv -t species -l c45", "compare t.csv -t species -l c45"):
        assert rulewood(command).out.startswith("Likely leak: 'ring'")
    assert rulewood("train t.csv -t species -l c45 --use line --no-cv --json").json()["left_out"] == []
    assert rulewood("check t.csv -t species --json").json()["identifiers"] == ["line"]


def test_a_large_model_is_cut_to_a_screen_and_show_prints_all(rulewood):
    pl.DataFrame({"x": np.arange(600) // 3, "y": np.arange(600) // 3 % 2}).write_csv("t.csv")
    out = rulewood("train t.csv -t y -l cart --set prune=false --no-cv -o m.rwm").out

    assert "Cut to fit" in out
    assert len(out.splitlines()) < 60
    assert len(rulewood("show m.rwm --rules --json").json()["rules"]) == 200
    assert len(rulewood("show m.rwm --rules").out.splitlines()) == 201


def test_a_folder_and_a_glob_train_the_same_model(rulewood, model):
    Path("parts").mkdir()
    for number, part in enumerate(rw.read_table("penguins.csv").iter_slices(100)):
        part.write_parquet(f"parts/{number}.parquet")

    for source in ("parts", "parts/*.parquet"):
        assert rulewood(f"train {source} -t species -l c45 --no-cv").out == rulewood("show", model).out


def test_a_table_too_large_for_memory_is_refused_unless_sampled(rulewood, monkeypatch):
    monkeypatch.setattr(tables, "memory_limit", lambda: 50_000)
    refused, sampled = rulewood(TRAIN, "-l", "c45"), rulewood(TRAIN, "-l", "c45", "--sample", 90, "--json")

    assert (refused.status, refused.out, "--sample" in refused.err) == (1, "", True)
    assert sampled.json()["cross_validation"]["rows"] == 90
    assert len(sampled.json()["classes"]) == 3
    assert "90 of the 344 rows" in sampled.err


def test_compare_takes_costs_and_groups(rulewood):
    result = rulewood("compare penguins.csv -t sex -l c45 -l oner --cost female:male=3 --group year --json").json()

    assert (result["metric"], result["fold_kind"], result["folds"]) == ("cost", "grouped", 3)
    assert {row["learner"] for row in result["results"]} == {"c45", "oner", "majority", "cheapest"}


def test_a_target_that_names_the_rows_is_refused(rulewood):
    pl.DataFrame({"x": np.arange(200) % 7, "name": [f"n{row}" for row in range(200)]}).write_csv("t.csv")
    assert "200 classes in 200 rows" in rulewood("train t.csv -t name").err
