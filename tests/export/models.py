"""Fitted models that several tests share."""

import datetime as dt
import warnings
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.exports import ENGINES, agreement, exported, hard_rows
from rulewood.estimators.catalog import LEARNERS, learner_class
from tests.support import AWKWARD, mixed_table

COSTS = {("c0", "c1"): 4, ("c2", "c1"): 0.5}
VARIANTS = {name: learner_class(name) for name in LEARNERS} | {
    "tree with costs": lambda: rw.TreeClassifier(costs=COSTS),
    "c45 with costs": lambda: rw.C45Classifier(costs=COSTS),
    "gaussian": lambda: rw.NaiveBayesClassifier(numeric="gaussian", costs=COSTS),
    "kernel": lambda: rw.NaiveBayesClassifier(numeric="kernel"),
    "unsmoothed tan": lambda: rw.TANClassifier(alpha=0, back_off=False),
    "two-parent kdb": lambda: rw.KDBClassifier(k=2, selective=False),
    "hard votes of c45": lambda: rw.BaggingClassifier(estimator=rw.C45Classifier(), voting="hard"),
    "bagged ripper": lambda: rw.BaggingClassifier(estimator=rw.RipperClassifier()),
    "bagged tan": lambda: rw.BaggingClassifier(estimator=rw.TANClassifier()),
    "boosted bayes": lambda: rw.AdaBoostClassifier(estimator=rw.NaiveBayesClassifier()),
}
VARIANTS |= {f"{name} regression": getattr(rw, entry.regressor) for name, entry in LEARNERS.items() if entry.regressor}
DEPENDENT = {"tan", "aode", "kdb", "bayes-net", "unsmoothed tan", "two-parent kdb", "bagged tan"}


@cache
def variant(name):
    """A fitted estimator, and hard rows for it."""
    X, y = mixed_table(0, 150)
    estimator = VARIANTS[name]()
    if "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=4)
    if estimator.is_regressor:
        y = np.unique(y, return_inverse=True)[1] * 10 + X["size"].fill_null(0).to_numpy()
    rows = hard_rows(fit(estimator, X, y).model_, X[:30], 30)
    extremes = [np.nan, -0.0, *([] if name in ("gaussian", "kernel") else [np.inf, -np.inf])]
    return estimator, pl.concat([rows, rows[: len(extremes)].with_columns(size=pl.Series(extremes))])


def fit(estimator, X, y):
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(X, y)


def answers(estimator, target, rows):
    return ENGINES[target].load(estimator.model_, exported(estimator.model_, target))(rows)


def assert_agrees(estimator, target, rows):
    if target == "mysql":  # It cannot store infinity.
        rows = rows.with_columns(pl.col(pl.Float64).clip(-np.finfo(float).max, np.finfo(float).max))
    found = agreement(estimator.model_, target, rows)
    assert found.n_rows == len(rows) > 0
    assert not found.n_mismatches, str(found)


TEXTS = [
    *AWKWARD,
    "",
    " ",
    "a",
    "A",
    "a ",
    "NA",
    "None",
    "null",
    "?",
    "`",
    "]",
    "*/",
    "\r\n",
    "\t",
    "\\",
    '"""',
    "${x}",
]


def awkward_table():
    """Every level has a class of its own, and every name counts."""
    names = [*AWKWARD, "`]*/", '"""']
    labels = np.array([TEXTS[at % 10] + "!" for at in range(len(TEXTS))] * 3)
    return pl.DataFrame(dict.fromkeys(names, TEXTS * 3)), labels


def typed_columns():
    """For each type of column, four rising values."""
    noon, tick = dt.datetime(2024, 3, 31, 0, 59, 59, 999_998), dt.timedelta(microseconds=1)
    moments = [noon + tick * step for step in range(4)]
    return {
        "date": pl.Series([dt.date(1969, 12, 30) + dt.timedelta(days=step) for step in range(4)]),
        "datetime": pl.Series(moments),
        "zoned": pl.Series([m.replace(tzinfo=dt.UTC).astimezone(ZoneInfo("Europe/Paris")) for m in moments]),
        "time": pl.Series([moment.time() for moment in moments]),
        "duration": pl.Series([dt.timedelta(days=-1) + tick * step for step in range(4)]),
        "single": pl.Series([0.1, 0.2, 0.3, 0.7], dtype=pl.Float32),
        "adjacent": pl.Series(1 + np.arange(1, 5) * 2.0**-52),
        "extreme": pl.Series([-1.7e308, 1e-300, 2e-300, 1.7e308]),
        "large": pl.Series([2**53 - 3, 2**53 - 2, 2**53 - 1, 2**53]),
        "integer levels": pl.Series([-1, 0, 7, 2**40]),
        "float levels": pl.Series([0.0, 0.1, 1.0, 2.5], dtype=pl.Float32),
    }
