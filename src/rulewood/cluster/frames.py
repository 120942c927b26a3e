"""What an estimator does when it is given a Dask DataFrame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

import rulewood as rw
from rulewood.cluster import adaboost, bayes, boosting, forests, pruning
from rulewood.cluster.clients import connected
from rulewood.cluster.partitions import Partitions
from rulewood.estimators.base import Estimator
from rulewood.estimators.catalog import LEARNERS
from rulewood.learn.result import Learned
from rulewood.models.model import Model
from rulewood.runtime.errors import ParameterError
from rulewood.table.schema import Schema

DISTRIBUTED: dict[str, Callable[[Any, Partitions], Learned]] = {
    "cart": pruning.learn_cart,
    "id3": pruning.learn_id3,
    "naive-bayes": bayes.learn_naive_bayes,
    "tan": bayes.learn_dependent,
    "aode": bayes.learn_dependent,
    "kdb": bayes.learn_dependent,
    "bagging": forests.learn_bagging,
    "forest": forests.learn_forest,
    "adaboost": adaboost.learn_adaboost,
    "gradient-boosting": boosting.learn_boosting,
}
_SAMPLE = (
    "learn from a sample that fits in memory: --sample N on the command line without a cluster, "
    "or table.sample(frac=0.01, random_state=0).compute() in Python"
)


def distributed_learner(estimator: Any) -> Callable[[Any, Partitions], Learned]:
    """Or an error that says why there is none, before any row is read."""
    title = type(estimator).__name__
    for name, learner in DISTRIBUTED.items():
        if any(isinstance(estimator, getattr(rw, kind)) for kind in LEARNERS[name][1:] if kind):
            settings = [
                f"{flag}=True" for flag in ("oob_score", "permutation_importance") if getattr(estimator, flag, 0)
            ]
            if getattr(estimator, "loss", None) == "absolute_error":
                settings.append("loss='absolute_error'")
            if name == "adaboost" and estimator.tree_rules(1) is None:
                settings.append("an estimator other than a CART with max_depth (above 8, with prune=False)")
            if settings:
                raise ParameterError(f"{title} cannot be distributed with {settings[0]}. Change that, or {_SAMPLE}.")
            return learner
    raise ParameterError(
        f"{title} cannot be distributed: it needs all the rows in one place. "
        f"Choose one of {', '.join(DISTRIBUTED)}; or {_SAMPLE}."
    )


def fit(
    estimator: Estimator, X: Any, y: Any, sample_weight: Any, surveyed: Callable[[Schema], None] | None = None
) -> Estimator:
    """``surveyed`` hears the schema before learning starts."""
    learner = distributed_learner(estimator)
    with connected() as client:
        table = Partitions(client, estimator, X, y, sample_weight)
        schema, totals = table.survey.schema, np.array(table.survey.totals)
        if surveyed:
            surveyed(schema)
        costs = estimator.cost_matrix(schema)
        shape, record = learner(estimator, table)
    estimator.__dict__.pop("_early", None)  # The rows that partial_fit was holding.
    estimator.model_ = Model(type(estimator).__name__, schema, shape, totals, costs, record)
    return estimator


def scored(model: Model, X: Any, what: str) -> Any:
    """A lazy Series of ``predictions``, or DataFrame of ``outputs`` or ``log_outputs``, with the index of ``X``."""
    meta = _scored(what, X._meta, model)  # An absent column is refused at once.
    held = dask.delayed(model, pure=False, traverse=False)
    with dask.config.set({"dataframe.convert-string": False}):
        return X.map_partitions(partial(_scored, what), held, meta=meta, enforce_metadata=False)


def _scored(what: str, frame: Any, model: Model) -> Any:
    values = model.encode(frame).values
    if what == "predictions":
        predictions = model.predict(values)
        return pd.Series(predictions, frame.index, "str" if predictions.dtype == object else None, "prediction")
    outputs = model.outputs(values) if what == "outputs" else model.shape.log_outputs(values, None)
    return pd.DataFrame(outputs, frame.index, [f"p_{name}" for name in model.schema.class_names])
