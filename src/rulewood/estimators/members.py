"""The base learner of an ensemble: one of ours, or any scikit-learn estimator."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from rulewood.estimators.base import Estimator
from rulewood.estimators.checks import NONE, Allowed, number, one_of, whole
from rulewood.learn.ensembles.bagging import Learner
from rulewood.learn.ensembles.draws import draw_by_weight
from rulewood.learn.ensembles.folding import constant
from rulewood.learn.result import Learned
from rulewood.models.foreign import Foreign, as_matrix
from rulewood.runtime.errors import ParameterError
from rulewood.table.binning import commonest_levels
from rulewood.table.dataset import Dataset

ESTIMATOR = (
    Allowed(
        lambda value: hasattr(value, "__sklearn_tags__") and hasattr(value, "predict") and not isinstance(value, type),
        "an estimator, such as rulewood.C45Classifier()",
    )
    | NONE
)
N_ESTIMATORS = whole(1, 1_000_000)
MAX_FEATURES = one_of("sqrt", "log2") | whole(1) | number(0, 1, above=True) | NONE
_MOST_COPIES = 4


def check_base(ensemble: Estimator, base: Any) -> None:
    if base is None:
        return
    if not (is_regressor if ensemble.is_regressor else is_classifier)(base):
        kind = "regressor" if ensemble.is_regressor else "classifier"
        raise ParameterError(f"estimator is a {type(base).__name__}, but {type(ensemble).__name__} needs a {kind}.")
    if isinstance(base, Estimator):
        base.check_parameters()
        for name in ("class_weight", "costs", "categorical_features"):
            if getattr(base, name, None) is not None:
                raise ParameterError(
                    f"The base learner has {name} set. Set it on the {type(ensemble).__name__} instead."
                )


def base_learner(base: Any, data: Dataset, n_jobs: int | None) -> Learner:
    if not isinstance(base, Estimator):
        return _foreign_learner(base, data)
    data.sorted_columns(n_jobs)  # Once, for all the members.

    def learn(rows: Dataset, seed: int) -> Learned:
        member = copy.copy(base)
        if hasattr(member, "random_state"):
            member.random_state = seed
        if member.n_jobs is None:
            member.n_jobs = n_jobs
        return member.learn(rows)

    return learn


def _foreign_learner(base: Any, data: Dataset) -> Learner:
    n_levels = data.schema.n_levels
    levels = {
        column: commonest_levels(data.values[column], n_levels[column]).astype(np.float64) if n_levels[column] else None
        for column in data.usable_columns.tolist()
    }
    seed_names = [name for name in base.get_params() if name.rpartition("__")[2] == "random_state"]

    def learn(rows: Dataset, seed: int) -> Learned:
        takes_weights = has_fit_parameter(base, "sample_weight")
        if not takes_weights and not (rows.has_whole_weights and rows.weights.mean() <= _MOST_COPIES):
            rows = rows.reweighted(draw_by_weight(rows.weights, seed))
        if not levels or (rows.n_classes and np.count_nonzero(rows.class_totals) < 2):
            return constant(rows)
        member, matrix = clone(base).set_params(**dict.fromkeys(seed_names, seed)), as_matrix(rows.values, levels)
        if takes_weights:
            member.fit(matrix, rows.y, sample_weight=rows.weights)
        else:
            copies = np.repeat(np.arange(rows.n_rows), rows.weights.astype(np.intp))
            member.fit(matrix[copies], rows.y[copies])
        return Learned(Foreign(member, levels, rows.n_classes), {})

    return learn
