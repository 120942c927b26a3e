"""python -m benchmarks.cluster JOB...: Dask with two workers of one thread and 2 GB, against Spark and XGBoost.

Peers: pip install pyspark (with Java 17) and xgboost-cpu.
Jobs: write (the table, first), scale, predict, spark, xgboost, bytes, equal, accuracy, shapes, command. Linux only.
Each time runs from the Parquet files to the model, after the same fit on a small table has started
every library.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import clone

import rulewood as rw
from benchmarks.memory import _resident
from benchmarks.tables import case
from rulewood.cluster import connected, shards

N_FILES, N_SMALL, N_COLUMNS = 100, 10, 20
DEPTH, N_TREES = 10, 10
TREE = rw.CARTClassifier(max_depth=DEPTH, prune=False)
FOREST = rw.RandomForestClassifier(n_estimators=N_TREES, max_depth=DEPTH, max_features=5)
BOOSTING = rw.GradientBoostingClassifier(n_estimators=20)
SHALLOW = rw.CARTClassifier(max_depth=3)
AT_SCALE = {"naive-bayes": rw.NaiveBayesClassifier(), "tree": TREE, "boosting": BOOSTING}


def rows(seed: int, n_rows: int) -> pl.DataFrame:
    """Normal columns in thousandths, as 16-bit integers; ten of them bear on the label, through steps and products."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((N_COLUMNS, n_rows), dtype=np.float32)
    score = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + (x[4] > 0.5) * x[5] + abs(x[6]) + x[7:10].sum(axis=0) / 3 - 0.8
    label = score + rng.standard_normal(n_rows) / 2 > 0
    columns = {f"x{index}": (1000 * cells).astype(np.int16) for index, cells in enumerate(x)}
    return pl.DataFrame(columns | {"y": label.astype(np.int8)})


def files(options, count: int) -> list[str]:
    return [str(options.folder / "train" / f"{index}.parquet") for index in range(count)]


def warm_up(options) -> list[str]:
    return [str(options.folder / "small.parquet")] * 2


def timed(fit, options, count: int = N_SMALL):
    fit(warm_up(options))
    began = time.perf_counter()
    return fit(files(options, count)), time.perf_counter() - began


def ours(estimator, paths):
    return clone(estimator).fit(dd.read_parquet(paths), "y")


def report(title: str, seconds: float, predict, *more) -> None:
    test = rows(1000, 200_000)
    accuracy = np.mean(predict(test.drop("y")) == test["y"].to_numpy())
    print(f"| {title} | {seconds:.1f} s | {accuracy:.4f} |", *more, flush=True)


def cluster():
    return connected(workers=2, memory_limit="2GB")


def write(options) -> None:
    (options.folder / "train").mkdir(parents=True, exist_ok=True)
    rows(1001, 20_000).write_parquet(warm_up(options)[0])
    for index, path in enumerate(files(options, N_FILES)):
        rows(index, options.rows // N_FILES).write_parquet(path, compression="snappy")


def scale(options) -> None:
    for title in options.learners:
        estimator = AT_SCALE[title]
        with cluster() as client:
            before = client.run(os.getpid)
            for count in (N_SMALL, N_FILES):
                model, seconds = timed(partial(ours, estimator), options, count)
                peak = max(client.run(_resident, "VmHWM").values()) / 1e9
                memory = f"worker peak {peak:.2f} GB | client {_resident('VmHWM') / 1e9:.2f} GB |"
                report(f"{title}, {int(model.model_.totals.sum()):,} rows", seconds, model.predict, memory)
            assert client.run(os.getpid) == before, "a worker was restarted"


def predict(options) -> None:
    sample, model = rows(0, 200_000), options.folder / "tree.rwm"
    clone(TREE).fit(sample.drop("y"), sample["y"]).save(model)
    script = (
        "import sys; from rulewood.cli.app import run; assert run(sys.argv[1:]) == 0; "
        "print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    output = options.folder / "predictions.parquet"
    subprocess.run([sys.executable, "-c", script, "predict", model, options.folder / "train", "-o", output], check=True)
    print(f"{pl.scan_parquet(output).select(pl.len()).collect().item():,} predictions")


def spark(options) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.classification import DecisionTreeClassifier, RandomForestClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    with cluster():
        for title, estimator in {"tree": TREE, "forest": FOREST}.items():
            model, seconds = timed(partial(ours, estimator), options)
            report(f"rulewood {title}", seconds, model.predict)
    settings = {"driver.host": "127.0.0.1", "driver.memory": "4g", "ui.enabled": "false"}
    settings |= {"driver.bindAddress": "127.0.0.1", "ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.master("local[2]").config(map={f"spark.{k}": v for k, v in settings.items()})
    session = builder.getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    assemble = VectorAssembler(inputCols=[f"x{index}" for index in range(N_COLUMNS)], outputCol="features").transform
    rows(1000, 200_000).write_parquet(test := options.folder / "test.parquet")
    common = {"labelCol": "y", "maxDepth": DEPTH, "maxBins": 255}
    forest = RandomForestClassifier(numTrees=N_TREES, featureSubsetStrategy="5", **common)
    for title, peer in {"tree": DecisionTreeClassifier(**common), "forest": forest}.items():
        model, seconds = timed(lambda paths, peer=peer: peer.fit(assemble(session.read.parquet(*paths))), options)
        found = model.transform(assemble(session.read.parquet(str(test)))).select("prediction").collect()
        report(f"Spark {title}", seconds, lambda X, found=found: np.ravel(found))
    session.stop()


def xgboost(options) -> None:
    from xgboost import collective
    from xgboost import dask as peer

    def theirs(n_rounds, paths):
        frame = dd.read_parquet(paths).persist()  # Or the two projections are partitioned differently.
        matrix = peer.DaskQuantileDMatrix(client, frame.drop(columns="y"), frame["y"], max_bin=256)
        settings = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 6, "eta": 0.1}
        tracker = collective.Config(tracker_host_ip="127.0.0.1")
        return peer.train(client, settings, matrix, n_rounds, verbose_eval=False, coll_cfg=tracker)["booster"]

    same = clone(BOOSTING).set_params(max_depth=6, max_leaves=64, subsample=1.0, max_features=None)
    for n_rounds in options.rounds:
        with cluster():
            model, seconds = timed(partial(ours, same.set_params(n_estimators=n_rounds)), options)
            report(f"rulewood, {n_rounds} rounds", seconds, model.predict)
        with connected(workers=2, memory_limit="4GB") as client:
            booster, seconds = timed(partial(theirs, n_rounds), options)
            report(f"XGBoost, {n_rounds} rounds", seconds, lambda X, b=booster: b.inplace_predict(X.to_pandas()) > 0.5)


def _loopback_bytes() -> int:
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if line.split()[0] == "lo:")
    return int(line.split()[1])


def bytes_by_level(options) -> None:
    """What crosses the loopback interface in each pass of a tree, beside the formula in docs/clusters.md."""
    total = shards.Shards.total

    def measured(self, function, states=None):
        self.client.gather(self.each(lambda shard, state: None))  # The shards are built before the count starts.
        before, n_nodes = _loopback_bytes(), len(function.args[0][0].nodes)
        result = total(self, function, states)
        moved, formula = _loopback_bytes() - before, len(self.futures) * n_nodes * N_COLUMNS * 255 * 24
        print(f"| {len(self.futures)} | {n_nodes} | {formula:,} | {moved:,} | {moved / formula:.2f} |", flush=True)
        return result

    shards.Shards.total = measured
    print("| shards | nodes tallied | formula | measured | ratio |")
    with cluster():
        ours(TREE, files(options, N_SMALL))
    shards.Shards.total = total


def accuracy(options) -> None:
    estimators = {
        "forest, 50 trees of depth 8": rw.RandomForestClassifier(n_estimators=50, max_depth=8),
        "forest, default": rw.RandomForestClassifier(),
        "gradient boosting, 50 rounds": rw.GradientBoostingClassifier(n_estimators=50),
        "gradient boosting, default": rw.GradientBoostingClassifier(),
        "AdaBoost, 30 trees of depth 3": rw.AdaBoostClassifier(estimator=SHALLOW, n_estimators=30),
        "AdaBoost, 30 default trees": rw.AdaBoostClassifier(n_estimators=30),
    }
    with cluster():
        for name in ("dense", "flights"):
            table = case(name)
            X, X_test = (pl.DataFrame(part).to_pandas() for part in (table.X, table.X_test))
            frame = dd.from_pandas(X.assign(y=np.asarray(table.y)), npartitions=4)
            for title, estimator in estimators.items():
                models = clone(estimator).fit(X, table.y), clone(estimator).fit(frame, "y")
                local, distributed = (model.score(X_test, table.y_test) for model in models)
                print(
                    f"| {name} | {title} | {local:.4f} | {distributed:.4f} | {distributed - local:+.4f} |", flush=True
                )


def equal(options) -> None:
    """Sorted by class, with an empty partition, and a class and a level that only the last has. Bins lose nothing."""
    bayes = rw.NaiveBayesClassifier(), rw.TANClassifier(), rw.AODEClassifier(), rw.KDBClassifier()
    with cluster():
        for n_rows, estimators in {150_000: bayes, 600_000: (TREE, rw.CARTClassifier(), rw.ID3Classifier())}.items():
            table = rows(0, n_rows).to_pandas().sort_values("y", ignore_index=True)
            X, y = table.drop(columns="y") // 50, table["y"].mask(table.index >= n_rows - 900, 2)
            X["x9"] = ("level " + (X["x9"] // 10).astype(str)).mask(table.index >= n_rows - 500, "rare")
            ends = [0, n_rows // 7, n_rows // 7, n_rows // 2, n_rows - 1000, n_rows]
            frame = dd.from_delayed([dask.delayed(X.assign(y=y)[start:stop]) for start, stop in pairwise(ends)])
            for estimator in estimators:
                local, distributed = clone(estimator).fit(X, y), clone(estimator).fit(frame, "y")
                gap = np.abs(local.predict_proba(X) - distributed.predict_proba(X)).max()
                print(f"| {estimator} | {n_rows:,} | {local.describe() == distributed.describe()} | {gap:.0e} |")


def _shaped(kind: str, n_rows: int):
    table = rows(0, n_rows).to_pandas()
    if kind == "100 classes":
        table["y"] = (table["x0"].rank(pct=True) * 9.99).astype(int) * 10 + (table["x7"] // 300 + table["y"]) % 10
    if kind == "2,000 columns":
        noise = np.random.default_rng(0).standard_normal((n_rows, 2000 - N_COLUMNS), dtype=np.float32)
        table = table.join(pd.DataFrame(noise).add_prefix("z"))
    return table


_FEW = {
    "naive-bayes": rw.NaiveBayesClassifier(),
    "tree": TREE,
    "forest": rw.RandomForestClassifier(n_estimators=10),
    "boosting": rw.GradientBoostingClassifier(n_estimators=5),
}
SHAPES = {
    "defaults": (
        200_000,
        {
            "cart": rw.CARTClassifier(),
            "forest": rw.RandomForestClassifier(),
            "adaboost": rw.AdaBoostClassifier(),
            "boosting": rw.GradientBoostingClassifier(),
        },
    ),
    "deep": (
        2_500_000,
        {
            "tree": rw.CARTClassifier(prune=False),
            "forest": rw.RandomForestClassifier(n_estimators=4),
            "adaboost": rw.AdaBoostClassifier(n_estimators=3),
            "boosting": rw.GradientBoostingClassifier(n_estimators=30, early_stopping=True),
        },
    ),
    "100 classes": (200_000, _FEW),
    "2,000 columns": (20_000, _FEW),
}


def shapes(options) -> None:
    """Defaults and awkward tables, beside the same fit in memory on both cores."""
    with cluster():
        for kind in options.shapes:
            n_rows, estimators = SHAPES[kind]
            table = _shaped(kind, n_rows)
            paths = [str(options.folder / f"shape-{part}.parquet") for part in range(4)]
            for part, path in enumerate(paths):
                table[part * n_rows // 4 : (part + 1) * n_rows // 4].to_parquet(path)
            for title, estimator in estimators.items():
                began = time.perf_counter()
                ours(estimator, paths)
                middle = time.perf_counter()
                clone(estimator).fit(pd.read_parquet(paths).drop(columns="y"), table["y"])
                seconds = f"{middle - began:.1f} s | {time.perf_counter() - middle:.1f} s"
                print(f"| {kind} | {n_rows:,} | {title} | {seconds} |", flush=True)


def command(options) -> None:
    """From the shell's point of view: starting the workers and checking the columns count too."""
    table = options.folder / "train" / "?.parquet"
    for words in ("naive-bayes", f"cart --set max_depth={DEPTH} --set prune=false"):
        line, began = f"-m rulewood train --target y --workers 2 --learner {words}".split(), time.perf_counter()
        subprocess.run([sys.executable, *line, table], check=True, capture_output=True)
        print(f"| {words} | {time.perf_counter() - began:.1f} s |", flush=True)


JOBS = {job.__name__: job for job in (write, scale, predict, spark, xgboost, equal, accuracy, shapes, command)} | {
    "bytes": bytes_by_level
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--folder", type=Path, required=True, help="for the table, which takes 2 GB")
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, nargs="+", default=[20, 100])
    parser.add_argument("--learners", nargs="+", choices=AT_SCALE, default=list(AT_SCALE), help="for scale")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    for job in options.jobs:
        JOBS[job](options)


if __name__ == "__main__":
    main()
