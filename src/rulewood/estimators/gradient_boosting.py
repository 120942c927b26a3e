"""Gradient boosting."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, cast

import numpy as np

from rulewood.estimators.base import Classifier, Regressor
from rulewood.estimators.checks import FLAG, NONE, Allowed, number, one_of, seed_of, whole
from rulewood.estimators.members import MAX_FEATURES, N_ESTIMATORS
from rulewood.estimators.staged import Staged, StagedClassifier
from rulewood.learn.ensembles.best_first import BoostingRules
from rulewood.learn.ensembles.depth_first import columns_to_try
from rulewood.learn.ensembles.early_stopping import Schedule, learn_boosting
from rulewood.learn.ensembles.gradient_boosting import RowsInMemory
from rulewood.learn.ensembles.losses import ABSOLUTE, LOGISTIC, SOFTMAX, SQUARED
from rulewood.learn.result import Learned
from rulewood.models.forest import Forest
from rulewood.models.links import apply_link
from rulewood.models.members import running_scores
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import ParameterError
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema

_MOST_ROUNDS_BY_DEFAULT = 1_000
_ROUNDS_BY_DEFAULT = 100


class _GradientBoosting(Staged):
    allowed: ClassVar[dict[str, Allowed]] = {
        "n_estimators": N_ESTIMATORS | NONE,
        "learning_rate": number(0, 10, above=True),
        "max_leaves": whole(2, 65_536),
        "max_depth": whole(1) | NONE,
        "min_samples_leaf": whole(1),
        "l2_regularization": number(0, 1e30),
        "max_features": MAX_FEATURES,
        "subsample": number(0, 1, above=True),
        "early_stopping": FLAG | one_of("auto"),
        "n_iter_no_change": whole(1),
    }
    n_estimators: int | None
    learning_rate: float
    max_leaves: int
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float | str | None
    subsample: float
    early_stopping: bool | str
    n_iter_no_change: int
    monotonic_cst: Any
    random_state: Any

    def boosting_rules(self, schema: Schema, n_columns: int) -> BoostingRules:
        n_tried, directions = columns_to_try(self.max_features, n_columns), _directions(self.monotonic_cst, schema)
        size = (self.max_leaves, self.max_depth, self.min_samples_leaf)
        return BoostingRules(self.learning_rate, *size, self.l2_regularization, n_tried, self.subsample, directions)

    def loss_for(self, schema: Schema) -> int:
        if schema.is_regression:
            return ABSOLUTE if getattr(self, "loss", None) == "absolute_error" else SQUARED
        return LOGISTIC if len(schema.classes) == 2 else SOFTMAX

    def schedule(self) -> Schedule:
        stops = self.n_estimators is None if self.early_stopping == "auto" else self.early_stopping
        n_rounds = self.n_estimators or (_MOST_ROUNDS_BY_DEFAULT if stops else _ROUNDS_BY_DEFAULT)
        return Schedule(n_rounds, self.n_iter_no_change if stops else None)

    def learn(self, data: Dataset) -> Learned:
        rules, loss = self.boosting_rules(data.schema, len(data.usable_columns)), self.loss_for(data.schema)
        return learn_boosting(RowsInMemory(data, loss, rules, seed_of(self.random_state), self.n_jobs), self.schedule())

    def stages(self, values: Floats) -> Iterator[Floats]:
        forest = cast("Forest", self._fitted().shape)
        for scores in running_scores(forest, values, len(forest.bias), self.n_jobs):
            yield apply_link(forest.link, scores)

    @property
    def n_estimators_(self) -> int:
        """The rounds in the model. With more than two classes, a round has a tree for each."""
        forest = cast("Forest", self._fitted().shape)
        return forest.n_trees // len(forest.bias)

    @property
    def train_score_(self) -> Floats:
        """The mean loss after each round, on at most 2,000 evenly spaced training rows."""
        return self._recorded("training_losses")

    @property
    def validation_score_(self) -> Floats:
        """The mean loss on held-out rows after each round that early stopping tried."""
        return self._recorded("validation_losses")


def _directions(constraints: Any, schema: Schema) -> Ints:
    directions = np.zeros(len(schema.columns), dtype=np.int32)
    if constraints is None:
        return directions
    usage = "Give a dict from column to 1 (rising) or -1 (falling), or a list with 1, -1 or 0 for each column."
    if isinstance(constraints, list | tuple | np.ndarray) and len(constraints) == len(directions):
        constraints = dict(enumerate(constraints))
    if not isinstance(constraints, Mapping):
        raise ParameterError(f"monotonic_cst is {constraints!r}, and there are {len(directions):,} columns. {usage}")
    for key, direction in constraints.items():
        position = schema.position(key) if isinstance(key, str) else key
        if not (whole(0, len(directions) - 1).accepts(position) and np.isscalar(direction) and direction in (-1, 0, 1)):
            raise ParameterError(f"monotonic_cst maps {key!r} to {direction!r}. {usage}")
        if direction and schema.columns[position].is_category:
            raise ParameterError(
                f"monotonic_cst names {schema.names[position]!r}, whose levels have no order. Make it a number."
            )
        directions[position] = direction
    if directions.any() and len(schema.classes) > 2:
        raise ParameterError(f"monotonic_cst needs a number or two classes, not {len(schema.classes)}. Leave it out.")
    return directions


class GradientBoostingClassifier(_GradientBoosting, StagedClassifier, Classifier):
    """Gradient boosting of small trees under log loss.

    Parameters
    ----------
    n_estimators
        The rounds; with early stopping, the most. None allows up to 1,000, or without early stopping gives 100.
    min_samples_leaf
        The fewest rows in a leaf, among those drawn for its tree.
    max_features, subsample
        The columns tried in each node, as in ``RandomForestClassifier``, and the share of the rows for each tree.
    early_stopping
        Whether to choose the rounds on held-out rows. ``auto`` does so unless ``n_estimators`` is given.
    n_iter_no_change
        How many rounds past the best one to try.
    monotonic_cst
        For two classes, a dict from column to 1 or -1: the second class's probability only rises, or falls, with it.
    """

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        learning_rate: float = 0.1,
        max_leaves: int = 12,
        max_depth: int | None = None,
        min_samples_leaf: int = 3,
        l2_regularization: float = 1.0,
        max_features: float | str | None = 0.3,
        subsample: float = 0.8,
        early_stopping: bool | str = "auto",
        n_iter_no_change: int = 30,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs


class GradientBoostingRegressor(_GradientBoosting, Regressor):
    """Gradient boosting for a numeric target. The other parameters are those of ``GradientBoostingClassifier``.

    Parameters
    ----------
    loss
        ``squared_error`` predicts the mean; ``absolute_error`` predicts the median, and resists outliers.
    """

    allowed: ClassVar[dict[str, Allowed]] = _GradientBoosting.allowed | {
        "loss": one_of("squared_error", "absolute_error")
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        n_estimators: int | None = None,
        learning_rate: float = 0.1,
        max_leaves: int = 12,
        max_depth: int | None = None,
        min_samples_leaf: int = 3,
        l2_regularization: float = 1.0,
        max_features: float | str | None = 0.5,
        subsample: float = 0.8,
        early_stopping: bool | str = "auto",
        n_iter_no_change: int = 30,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
