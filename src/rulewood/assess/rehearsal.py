"""Put learners through their work on a made-up table, so that their kernels are compiled and cached."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rulewood.assess.checking import check
from rulewood.assess.comparison import compare
from rulewood.assess.steps import steps
from rulewood.estimators.base import HasRules
from rulewood.estimators.bayesian_network import BayesianNetwork
from rulewood.estimators.catalog import LEARNERS, learner_class
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ParameterError

_N_ROWS = 8_000  # Enough for the paths that only large tables take.
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "naive-bayes": [{}, {"numeric": "gaussian"}, {"numeric": "kernel"}],
    "cn2": [{}, {"ordered": False}],
    "forest": [{"oob_score": True, "permutation_importance": True}],
}


def _made_up(n_rows: int) -> tuple[Floats, dict[str, Any], Floats]:
    """A matrix; a table with gaps and levels; and an amount that both predict."""
    rng = np.random.default_rng(0)
    numbers, levels = rng.normal(size=(n_rows, 3)), rng.integers(4, size=n_rows)
    amount = numbers[:, 0] + np.sin(3 * numbers[:, 1]) + levels % 2 + rng.normal(size=n_rows) / 10
    gappy = np.where(rng.random(n_rows) < 0.1, np.nan, numbers[:, 1])
    return numbers, {"plain": numbers[:, 0], "gappy": gappy, "level": np.array(list("abcd"))[levels]}, amount


def rehearse_comparison(names: Sequence[str], n_rows: int, n_classes: int) -> None:
    """Only what a comparison on a table like this one needs. For regression there are no classes."""
    _, mixed, amount = _made_up(min(max(n_rows, 100), _N_ROWS))
    y = np.digitize(amount, [0, 1][: 1 + (n_classes > 2)]) if n_classes else amount
    compare(mixed, y, learners=list(names), regression=not n_classes, folds=2)


def rehearse(names: Iterable[str]) -> None:
    """All that these learners can need in memory."""
    numbers, mixed, amount = _made_up(_N_ROWS)
    two, three, many = amount > 0, np.digitize(amount, [0, 1]), np.digitize(amount, np.linspace(-2, 2, 11))
    tables = [
        (mixed, three, np.abs(numbers[:, 2])),
        (np.tile(numbers, 3), two, None),
        (numbers.astype(np.float32), two, None),
        (np.tile(numbers[:300], 34), many[:300], None),
    ]
    with warnings.catch_warnings(action="ignore"):
        check(mixed, two)
        for name in names:
            for model in _models(name):
                for X, y, weights in tables:
                    _use(model, X, amount[: len(y)] if model.is_regressor else y, weights)
            if name in ("tan", "kdb", "bayes-net"):  # Many pairs of columns are counted another way.
                learner_class(name)().fit(np.tile(numbers, 34), two)
            if LEARNERS[name].family == "rules":  # Past 65,536 buckets, their numbers have a wider type.
                learner_class(name)().fit(np.tile(numbers[:300], 200), two[:300])
            if name == "bayes-net":
                _use_a_network(mixed)
            with suppress(ParameterError):  # Not every learner has worked steps.
                steps(name, numbers[:20], two[:20])
            compare(numbers[:60], two[:60], learners=[name], folds=2)


def _models(name: str) -> Iterator[Any]:
    for regression in (False, True) if LEARNERS[name].regressor else (False,):
        for settings in _VARIANTS.get(name, [{}]):
            model = learner_class(name, regression=regression)(n_jobs=2, **settings)  # However few cores build it.
            yield model.set_params(n_estimators=12) if "n_estimators" in model.get_params() else model
    if name == "bagging":
        yield learner_class(name)(estimator=learner_class("c45")(), n_estimators=4)


def _use(model: Any, X: Any, y: Any, weights: Any) -> None:
    model.fit(X, y, weights).predict(X)
    model.model_.validate()
    model.describe(max_lines=10)
    model.to_python()
    for n_rows in (1, 50):
        few = {name: cells[:n_rows] for name, cells in X.items()} if isinstance(X, dict) else X[:n_rows]
        model.explain(few)
        model.contributions(few)
        model.contributions(few, approximate=True)
    if isinstance(model, HasRules):
        model.rules(few, y[:n_rows])
        model.plot(row={name: cells[0] for name, cells in X.items()} if isinstance(X, dict) else X[:1])


def _use_a_network(table: dict[str, Any]) -> None:
    network = BayesianNetwork.learn(table)
    network.query("level")
    network.most_probable()
    network.sample(2)
