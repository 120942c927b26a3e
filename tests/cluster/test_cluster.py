"""Real worker processes against the in-memory learners. One module, so that they start once."""

import json
import os
import signal
import socket
import time
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_worker, wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rulewood as rw
from rulewood.cli.app import run
from rulewood.cluster import connected, fold_map, growing, pruning, shards
from rulewood.cluster.partitions import Partitions
from rulewood.runtime.errors import DataError, ParameterError, RulewoodWarning
from rulewood.runtime.threads import thread_count
from tests.support import EXAMPLES, mixed_table, reloaded


@pytest.fixture(scope="module", autouse=True)
def client():
    with connected(workers=2) as client:
        yield client


def table_of(seed=0, n_rows=600, n_classes=3):
    """Sorted by class, with few enough values for lossless bins, and a level and a class in the last rows only."""
    X, y = mixed_table(seed, n_rows, max(2, n_classes))
    table = X.to_pandas().assign(y=y).sort_values("y", kind="stable").reset_index(drop=True)
    table["size"], table["day"] = table["size"].round(1), table["day"].dt.floor("7D")
    table["flag"], table["blank"] = table["flag"].astype("boolean"), np.nan
    table.loc[n_rows - 6 :, "colour"] = "amber"
    if n_classes > 2:
        table.loc[n_rows - 3 :, "y"] = "a rare one"
    if not n_classes:
        table["y"] = (table["y"] == "c1") * 4 + table["size"].fillna(0) + np.random.default_rng(seed).random(n_rows)
    return table


def spread(table, bounds=(0, 0.1, 0.1, 0.55, 0.97)):
    """Uneven partitions, of which the first and the third are empty."""
    ends = [0, *(round(bound * len(table)) for bound in bounds), len(table)]
    parts = [dask.delayed(table.iloc[start:stop]) for start, stop in pairwise(ends)]
    return dd.from_delayed(parts, meta=table.iloc[:0])


def both(estimator, table, frame=None, weights=None):
    frame = spread(table) if frame is None else frame
    X = table.drop(columns=["y", *([weights] if weights else [])])
    local = clone(estimator).fit(X, table["y"], table[weights] if weights else None)
    return local, clone(estimator).fit(frame, "y", weights), X


def assert_same(local, distributed, X):
    assert distributed.schema_ == local.schema_
    assert distributed.describe() == local.describe()
    assert_allclose(distributed._outputs(X), local._outputs(X), rtol=1e-9, atol=1e-12)
    assert_allclose(distributed.feature_importances_, local.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (rw.NaiveBayesClassifier(), 3),
        (rw.NaiveBayesClassifier(numeric="gaussian", class_weight="balanced"), 3),
        (rw.NaiveBayesClassifier(numeric="kernel", categorical_features=["count"]), 2),
        (rw.TANClassifier(), 3),
        (rw.AODEClassifier(), 2),
        (rw.KDBClassifier(), 3),
        (rw.ID3Classifier(), 3),
        (rw.ID3Classifier(min_samples_leaf=5, class_weight={"c0": 0, "c1": 1.7}), 3),
        (rw.CARTClassifier(prune=False), 3),
        (rw.CARTClassifier(max_depth=6, costs={("c0", "c1"): 3}), 2),
        (rw.CARTClassifier(criterion="entropy", min_samples_leaf=4, ccp_alpha=0.002), 3),
        (rw.CARTRegressor(max_depth=6, n_folds=3), 0),
        (rw.BaggingClassifier(estimator=rw.NaiveBayesClassifier(), n_estimators=3), 3),
    ],
    ids=str,
)
def test_the_model_is_the_in_memory_one(estimator, n_classes, tmp_path):
    local, distributed, X = both(estimator, table_of(n_classes=n_classes))
    assert_same(local, reloaded(distributed, tmp_path), X)
    assert distributed.to_sql() and distributed.explain(X[:3]).shape[0] == 3


@pytest.mark.parametrize("scale", [1, 0.013])
def test_weights_count_as_in_memory_and_a_row_of_weight_zero_is_absent(scale):
    table = table_of(1)
    table["w"] = np.random.default_rng(0).integers(4, size=len(table)) * scale
    table.loc[table["colour"] == "amber", "w"] = 0
    assert_same(*both(rw.CARTClassifier(max_depth=4, n_folds=3), table, weights="w"))


def test_subtraction_and_small_passes_change_nothing(monkeypatch):
    monkeypatch.setattr(growing, "_ROWS_WORTH_A_SUBTRACTION", 10)
    monkeypatch.setattr(growing, "PASS_BYTES", 30_000)
    assert_same(*both(rw.CARTClassifier(max_depth=6, prune=False), table_of(2)))


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [(rw.CARTClassifier(n_folds=2), 3), (rw.ID3Classifier(), 3), (rw.CARTRegressor(max_depth=12, prune=False), 0)],
    ids=str,
)
def test_small_nodes_of_a_deep_tree_are_finished_on_a_worker(estimator, n_classes, monkeypatch):
    monkeypatch.setattr(growing, "_BYTES_ON_ONE_WORKER", 40_000)  # About 150 rows.
    assert_same(*both(estimator, table_of(n_classes=n_classes)))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_forest_with_subtrees_from_workers_is_the_in_memory_one(n_classes, monkeypatch, tmp_path):
    monkeypatch.setattr(growing, "_BYTES_ON_ONE_WORKER", 60_000)  # About 400 rows.
    kind = rw.RandomForestClassifier if n_classes else rw.RandomForestRegressor
    forest = kind(n_estimators=1, min_samples_leaf=15, max_features=None, bootstrap=False)
    local, distributed, X = both(forest, table_of(5, 1500, n_classes))
    assert_allclose(reloaded(distributed, tmp_path)._outputs(X), local._outputs(X), atol=1e-7)
    assert_allclose(distributed.feature_importances_, local.feature_importances_, atol=1e-7)


@pytest.mark.parametrize("estimator", [rw.AdaBoostClassifier(), rw.GradientBoostingClassifier()], ids=str)
def test_many_rounds_on_a_small_table_run_on_one_worker_as_in_memory(estimator):
    assert_same(*both(estimator, table_of(n_rows=300)))


def test_a_notice_on_that_worker_reaches_the_client():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": list("abab")})
    with pytest.warns(RulewoodWarning, match="AdaBoost stopped at once"):
        rw.AdaBoostClassifier().fit(spread(table, [0.5]), "y")


def test_adaboost_excuses_equal_rows_of_different_classes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(30, size=900)})
    table["y"] = np.where(rng.random(900) < 0.1, rng.integers(4, size=900), table["x"] % 4)
    local, distributed, X = both(rw.AdaBoostClassifier(n_estimators=5), table)
    assert_array_equal(distributed.estimator_errors_, [0])
    assert_allclose(distributed.model_.record["training_errors"], local.model_.record["training_errors"])
    assert_array_equal(distributed.predict(X), X["x"] % 4)


def test_many_partitions_and_a_table_larger_than_the_sample(monkeypatch):
    monkeypatch.setattr("rulewood.cluster.partitions.SAMPLE_ROWS", 100)
    table = table_of(3)
    assert_same(*both(rw.CARTClassifier(max_depth=4, prune=False), table, dd.from_pandas(table, npartitions=11)))


def test_a_large_table_draws_its_folds(monkeypatch):
    monkeypatch.setattr(pruning, "MOST_CELLS_DEALT_AS_IN_MEMORY", 0)
    local, distributed, _ = both(rw.CARTClassifier(max_depth=4), table_of(4, 2000, 2))
    assert_array_equal(distributed.pruning_path_["alpha"], local.pruning_path_["alpha"])
    assert_allclose(distributed.pruning_path_["error"][:-1], local.pruning_path_["error"][:-1], atol=0.02)


def test_thresholds_between_lossy_bins_count_the_rows_that_they_send():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    table["y"] = table["a"] * table["b"] + table["a"] + rng.normal(size=3000) / 4 > 0
    local, distributed, X = both(rw.CARTClassifier(max_depth=4, prune=False), table)
    assert_allclose(distributed.rules()["coverage"], distributed.rules(X, table["y"])["coverage"])
    assert distributed.score(X, table["y"]) == pytest.approx(local.score(X, table["y"]), abs=0.01)


_STILL = {"n_estimators": 4, "subsample": 1.0, "max_features": None, "min_samples_leaf": 20, "learning_rate": 0.4}


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (rw.GradientBoostingClassifier(**_STILL), 2),
        (rw.GradientBoostingClassifier(**_STILL, max_depth=2), 3),
        (rw.GradientBoostingRegressor(**_STILL, monotonic_cst={"count": 1, "size": -1}), 0),
        (rw.AdaBoostClassifier(estimator=rw.CARTClassifier(max_depth=2, min_samples_leaf=20), n_estimators=4), 3),
        (rw.RandomForestClassifier(n_estimators=2, max_depth=3, max_features=None, bootstrap=False), 2),
        (rw.RandomForestRegressor(n_estimators=2, max_depth=3, max_features=None, bootstrap=False), 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_ensemble_without_chance_is_the_in_memory_one(estimator, n_classes, tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "_ROWS_WORTH_A_SUBTRACTION", 200)
    local, distributed, X = both(estimator, table_of(5, 1500, n_classes))
    distributed = reloaded(distributed, tmp_path)
    assert_allclose(distributed._outputs(X), local._outputs(X), atol=1e-7)
    assert_allclose(np.sort(distributed.model_.shape.weight), np.sort(local.model_.shape.weight), rtol=1e-6)
    assert distributed.model_.record.keys() == local.model_.record.keys()
    for name, recorded in local.model_.record.items():
        assert_allclose(distributed.model_.record[name], recorded, atol=1e-7)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "leeway"),
    [
        (rw.RandomForestClassifier(n_estimators=20, min_samples_leaf=10), 2, 0.01),
        (rw.BaggingClassifier(n_estimators=10, voting="hard", max_samples=0.3), 3, 0.02),
        (rw.GradientBoostingClassifier(n_estimators=10, early_stopping=True, learning_rate=0.8, max_depth=2), 2, 0.02),
        (rw.AdaBoostRegressor(estimator=rw.CARTRegressor(max_depth=4), n_estimators=4), 0, 0.05),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_ensemble_with_chance_is_as_accurate(estimator, n_classes, leeway, tmp_path):
    table = table_of(6, 16_000, n_classes)
    local, distributed, X = both(estimator, table[::4])
    scores = [
        model.score(table[X.columns][1::2], table["y"][1::2]) for model in (local, reloaded(distributed, tmp_path))
    ]
    assert scores[1] == pytest.approx(scores[0], abs=leeway)


def test_a_pass_is_not_scheduled_like_a_task_that_loads_data(client):
    """Those go to any worker, which would copy the shard."""
    table = shards.Shards(Partitions(client, rw.CARTClassifier(), spread(table_of()), "y", None))
    passes = [table.each(lambda shard, state: None) for _ in range(4)]
    wait(passes)
    scheduler = client.cluster.scheduler
    assert not any(scheduler.is_rootish(scheduler.tasks[future.key]) for future in passes[-1])


def test_draws_do_not_depend_on_the_partitions():
    table, forest = table_of(7), rw.RandomForestClassifier(n_estimators=3, max_depth=4)
    one, other = (clone(forest).fit(frame, "y") for frame in (spread(table), spread(table, [0.3])))
    assert_array_equal(one.predict_proba(table), other.predict_proba(table))


def test_a_table_too_large_to_count_rows_in_masses(monkeypatch):
    monkeypatch.setattr(shards, "MOST_COUNTED_ROWS", 0)
    table = table_of(8, n_classes=2)
    forest = rw.RandomForestClassifier(n_estimators=1, max_depth=3, max_features=None, bootstrap=False)
    local, distributed, X = both(forest, table)
    assert_allclose(distributed.predict_proba(X), local.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [rw.CARTClassifier(), rw.RandomForestClassifier(n_estimators=9), rw.GradientBoostingClassifier(n_estimators=2)],
    ids=str,
)
@pytest.mark.parametrize("cells", [[1.0], [np.nan] * 3])
def test_nothing_to_learn(estimator, cells):
    table = pd.DataFrame({"x": cells, "y": "a"})
    assert set(clone(estimator).fit(spread(table, [0.5]), "y").predict(table)) == {"a"}


def test_predictions_are_lazy_and_keep_the_index():
    table = table_of().set_index(np.arange(600) * 3)
    frame = spread(table)
    model = rw.NaiveBayesClassifier().fit(frame.drop(columns="y"), frame["y"])
    predictions, chances = dask.compute(model.predict(frame), model.predict_proba(frame))
    assert_array_equal(predictions, model.predict(table))
    assert_array_equal(chances, model.predict_proba(table))
    assert predictions.index.equals(table.index) and list(chances)[1] == "p_c0"
    with pytest.raises(DataError, match="lacks 'size'"):
        model.predict(frame.drop(columns="size"))


def test_levels_past_the_bins_are_announced():
    codes = np.random.default_rng(0).zipf(1.2, 3000) % 400
    table = pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": codes % 3 == 0})
    with pytest.warns(RulewoodWarning, match="255 commonest levels"):
        model = rw.CARTClassifier(prune=False).fit(spread(table), "y")
    assert model.score(table[codes < 50], table["y"][codes < 50]) == 1
    with pytest.raises(DataError, match="ID3 takes 255 levels"):
        rw.ID3Classifier().fit(spread(table), "y")


def test_an_identifier_is_announced():
    table = table_of().assign(ticket=[f"t{row}" for row in range(600)])
    with pytest.warns(RulewoodWarning, match="'ticket' has 600 levels in 600 rows"):
        rw.NaiveBayesClassifier().fit(spread(table), "y")


def test_compare_spreads_its_fits(client):
    X, y = mixed_table(0)
    options = {"learners": ["naive-bayes", "id3"], "folds": 3}
    local, distributed = rw.compare(X, y, **options), rw.compare(X, y, fold_map=fold_map, **options)
    assert_array_equal(distributed.results["id3"].outputs, local.results["id3"].outputs)
    assert set(fold_map(lambda job: get_worker().address, range(3))) <= set(client.nthreads())


def test_compare_takes_a_dask_frame_and_leaves_its_rows_on_the_workers(monkeypatch):
    table = table_of().assign(id=[f"r{row}" for row in range(600)], w=lambda table: table.index % 3)
    options = {"learners": ["naive-bayes", "oner"], "folds": 3, "costs": {("c0", "c1"): 2}}
    with pytest.warns(RulewoodWarning, match="Left out as identifiers: 'id'"):
        distributed = rw.compare(spread(table), "y", sample_weight="w", **options)
    with pytest.warns(RulewoodWarning):
        local = rw.compare(table.drop(columns=["y", "w"]), table["y"], sample_weight=table["w"], **options)
    pd.testing.assert_frame_equal(*(one.to_frame().drop(columns="seconds") for one in (distributed, local)))
    assert distributed.recommendation == local.recommendation
    assert distributed.trial.examples.n_rows == len(distributed.results["oner"].outputs) == 0
    assert "Each of 400 rows" in rw.report(distributed).html
    monkeypatch.setattr("rulewood.cluster.partitions._COPIES", 10**9)
    with pytest.raises(DataError, match=r"whole table on one worker.*table\.sample\(frac="):
        rw.compare(spread(table), "y")


def test_a_task_takes_one_thread(client):
    assert client.submit(thread_count, None).result() == 1


def test_what_cannot_be_distributed_says_so_and_never_samples():
    frame = spread(table_of())
    for estimator in (rw.RipperClassifier(), rw.C45Classifier(), rw.RandomForestClassifier(oob_score=True)):
        with pytest.raises(ParameterError, match=r"cannot be distributed.*--sample N"):
            estimator.fit(frame, "y")
    with pytest.raises(DataError, match="needs the rows in memory"):
        rw.check(frame, frame["y"])


def test_bad_input_is_named():
    table, model = table_of(), rw.NaiveBayesClassifier()
    frame = spread(table)
    for X, y, message in [
        (frame, "why", "'why', which is no column"),
        (frame, table["y"], "must be a Dask Series"),
        (frame, spread(table, [0.5])["y"], "partitioned differently"),
        (frame, "colour", "y is missing"),
        (spread(table[:0]), "y", "no rows"),
    ]:
        with pytest.raises(DataError, match=message):
            model.fit(X, y)


def command(capfd, line, *words):
    status = run([*line.split(), *map(str, words)])
    return status, *capfd.readouterr()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_train_joins_a_scheduler(suffix, client, tmp_path, capfd):
    table = table_of().assign(id=range(600), y=lambda table: table["y"].str.len() % 3 + (table["y"] == "c0"))
    table["y"] = table["y"].astype("Int64").mask(table["id"] < 7)
    (tmp_path / "parts").mkdir()
    for name, part in (("a", table[:250]), ("b", table[250:])):
        getattr(part, f"to_{suffix}")(tmp_path / "parts" / f"{name}.{suffix}", index=False)
    line = "train -t y -l cart --set max_depth=3 --set prune=false --drop id --cost 2:3=4 --no-cv"
    _, expected, _ = command(capfd, line, tmp_path / "parts")
    status, out, err = command(capfd, line, tmp_path / "parts", "--scheduler", client.scheduler.address)
    assert (status, out) == (0, expected), err
    assert "Dropped 7 of 600 rows" in err


@pytest.mark.parametrize("sample_rows", [200_000, 2_000])
def test_train_finds_a_leak_and_leaves_out_an_identifier(sample_rows, client, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("rulewood.cluster.partitions.SAMPLE_ROWS", sample_rows)
    rows = pd.Series(np.random.default_rng(0).permutation(20_000))
    table = pd.DataFrame({"y": rows < 12, "ticket": "t" + rows.astype(str), "shop": "s" + (rows % 2000).astype(str)})
    table.assign(refunded=table["y"] * 5.5).to_parquet(tmp_path / "fraud.parquet")
    line = "train -t y -l naive-bayes --no-cv --json"
    expected = json.loads(command(capfd, line, tmp_path / "fraud.parquet")[1])
    status, out, err = command(capfd, line, tmp_path / "fraud.parquet", "--scheduler", client.scheduler.address)
    found = json.loads(out)
    assert (status, found["leaks"], found["left_out"]) == (0, ["refunded"], ["ticket"])
    assert "Likely leak: 'refunded'" in err and "right in 99.9% of rows" in err
    assert ("random rows" in err) == (sample_rows < len(table))
    assert found | {"findings": []} == expected | {"findings": []}


def test_train_passes_on_what_the_workers_notice_in_a_file(client, tmp_path, capfd):
    (tmp_path / "t.csv").write_text("x,y\n" + "1.5,a\n2.5,b\n3.5,a\n2.5,a\n" * 100 + "oops,a\n")
    status, _, err = command(capfd, "train -t y -l id3 --scheduler", client.scheduler.address, tmp_path / "t.csv")
    assert (status, err.count("such as 'oops'")) == (0, 1), err


def test_train_starts_its_own_workers(tmp_path, capfd):
    line, file = "train -t species -l naive-bayes --no-cv -o", EXAMPLES / "penguins.csv"
    _, expected, _ = command(capfd, line, tmp_path / "local.rwm", file)
    status, out, err = command(capfd, line, tmp_path / "model.rwm", file, "--workers", 1)
    assert (status, out) == (0, expected), err
    assert rw.load(tmp_path / "model.rwm").schema_.columns == rw.load(tmp_path / "local.rwm").schema_.columns


def test_compare_joins_a_scheduler(client, capfd):
    line = "compare -t species -l naive-bayes --folds 3 --json --scheduler"
    status, out, err = command(capfd, line, client.scheduler.address, EXAMPLES / "penguins.csv")
    assert status == 0, err
    assert json.loads(out)["best"] == "naive-bayes"


def test_an_unreachable_scheduler_is_one_quick_message(capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Bound but not listening, so that nothing else can take the port.
        address, began = f"tcp://127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        status, out, err = command(capfd, "train -t species --scheduler", address, EXAMPLES / "penguins.csv")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert f"No Dask scheduler answers at {address}" in err
    assert time.monotonic() - began < 30


@pytest.mark.parametrize(
    ("options", "message"),
    [("-l ripper", "cannot be distributed"), ("--sample 5", "--sample needs"), ("--scheduler 127.0.0.1:1", "Keep one")],
)
def test_options_that_do_not_go_with_workers(options, message, capfd):
    status, _, err = command(capfd, f"train -t species --workers 2 {options}", EXAMPLES / "penguins.csv")
    assert status == 1 and message in err


def test_a_worker_killed_in_mid_fit_changes_nothing(client, monkeypatch):
    table, boosting = table_of(9, n_classes=2), rw.GradientBoostingClassifier(n_estimators=4, max_depth=2)
    expected, passes, killed = clone(boosting).fit(spread(table), "y"), [], []
    total = shards.Shards.total

    def total_after_a_death(self, function, states=None):
        passes.append(function)
        if len(passes) == 6:  # The victim holds a shard, and its scores after two rounds.
            victim = next(iter(client.who_has(self.futures[:1]).values()))[0]
            killed.append(client.run(os.getpid, workers=[victim])[victim])
            os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return total(self, function, states)

    monkeypatch.setattr(shards.Shards, "total", total_after_a_death)
    survivor = boosting.fit(spread(table), "y")
    assert killed and killed[0] not in client.run(os.getpid).values()
    assert_array_equal(survivor.predict_proba(table), expected.predict_proba(table))
