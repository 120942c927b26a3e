"""Our own learners: the most accuracy that fits on a page."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from rulewood.estimators.base import Classifier, HasLeaves
from rulewood.estimators.checks import NONE, Allowed, whole
from rulewood.estimators.rule_base import RuleClassifier
from rulewood.learn.one_page.curves import PREFIX, NestedTrees, RuleLists
from rulewood.learn.one_page.rules import learn_rules
from rulewood.learn.one_page.tree import learn_tree
from rulewood.learn.result import Learned
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import require
from rulewood.models.walk import LEAF
from rulewood.runtime import progress
from rulewood.runtime.errors import DataError, ModelFileError, RulewoodError
from rulewood.table.dataset import Dataset
from rulewood.table.targets import known_labels

_EVERY_SIZE_TO = 24


class HasSizeCurve(Classifier):
    """A classifier that keeps smaller and larger models beside the one that it chose."""

    _curve_kind: ClassVar[type[NestedTrees] | type[RuleLists]]
    _budget: ClassVar[str]

    def size_curve(self, X: Any = None, y: Any = None) -> Any:
        """A frame with a row for each size: accuracy, log loss, cost per row if there are costs, and which is chosen.

        It is measured on the training rows, which flatters the larger models, or on ``X`` and ``y``.
        """
        model, curve = self._fitted(), self._curve()
        sizes, chosen = curve.sizes(), self._size(model)
        if len(sizes) > 2 * _EVERY_SIZE_TO:
            spread = np.geomspace(_EVERY_SIZE_TO, len(sizes), _EVERY_SIZE_TO).round().astype(int)
            sizes = sorted({*sizes[:_EVERY_SIZE_TO], *(sizes[place - 1] for place in spread), chosen})
        rows = [
            self._sizes(point) | _quality(point, X, y, self.n_jobs) | {"chosen": size == chosen}
            for size in sizes
            for point in [self._point(curve, size)]
        ]
        return self._frame({name: np.array([row[name] for row in rows]) for name in rows[0]}, X)

    def at_size(self, size: int) -> Self:
        """A fitted copy that holds the largest model on the curve with at most this many leaves or rules."""
        whole(1).check("size", size)
        curve, other = self._curve(), copy(self)
        sizes = curve.sizes()
        other.model_ = self._point(curve, sizes[max(1, bisect_right(sizes, size)) - 1])
        return other.set_params(**{self._budget: size})

    def _curve(self) -> NestedTrees | RuleLists:
        record = self._fitted().record
        if not any(name.startswith(PREFIX) for name in record):
            raise RulewoodError("This model has no size curve, since it was changed after training. Call fit again.")
        with _reading_curve():
            curve = self._curve_kind.recorded(record)
            require(len(curve.sizes()) > 0, "an empty size curve")
        return curve

    def _point(self, curve: NestedTrees | RuleLists, size: int) -> Model:
        with _reading_curve():
            shape, record = curve.at(size, self.schema_)
            point = replace(self.model_, shape=shape, record=self.model_.record | record)
            point.validate()
        return point

    def _sizes(self, model: Model) -> dict[str, int]:
        raise NotImplementedError

    def _size(self, model: Model) -> int:
        return next(iter(self._sizes(model).values()))


@contextmanager
def _reading_curve() -> Iterator[None]:
    """Loading a file does not check its record."""
    try:
        yield
    except (LookupError, ValueError, TypeError, OverflowError) as error:
        raise ModelFileError(f"The size curve in this model's file is damaged ({error}). Train it again.") from error


def _quality(model: Model, X: Any, y: Any, n_jobs: int | None) -> dict[str, float]:
    shape, n_classes = model.shape, len(model.schema.classes)
    if X is not None:
        outputs = model.outputs(model.encode(X, n_jobs).values, n_jobs)
        if not len(outputs):
            raise DataError("The table has no rows. Measuring a curve needs at least one.")
        labels, weights = known_labels(y, len(outputs), model.schema.classes), np.ones(len(outputs))
        groups = np.arange(len(outputs), dtype=np.int32)
    else:
        if isinstance(shape, RuleSet):
            outputs, counts = shape.probabilities, shape.counts
        else:
            assert isinstance(shape, Forest) and shape.counts is not None
            outputs, counts = shape.values, shape.counts[shape.split == LEAF]
        groups, labels = np.argwhere(counts).astype(np.int32).T
        weights = counts[groups, labels]
        with _reading_curve():
            require(weights.sum() > 0, "no training rows")
    choices, is_known = model.decide(outputs)[groups], labels >= 0
    quality = {
        "accuracy": choices == labels,
        "log_loss": -np.log((outputs[groups, labels] * is_known).clip(1e-15)),
    }
    if model.costs is not None:  # As in ``costs``, an error that has no entry costs 1.
        quality["cost"] = np.append(model.costs, np.ones((1, n_classes)), axis=0)[labels, choices]
    return {name: float(np.average(amounts, weights=weights)) for name, amounts in quality.items()}


class TreeClassifier(HasSizeCurve, HasLeaves):
    """A small tree, found by search. Each row reaches one leaf, and each test reads one column.

    ``max_leaves`` is a hard budget; without it the size is chosen from the data. With ``costs``, the search lowers
    cost instead of error.
    """

    allowed: ClassVar[dict[str, Allowed]] = {"max_leaves": whole(1) | NONE}
    _curve_kind, _budget = NestedTrees, "max_leaves"

    def __init__(
        self,
        *,
        max_leaves: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_leaves = max_leaves
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn(self, data: Dataset) -> Learned:
        with progress.task("Searching for a tree", 0):
            return learn_tree(data, max_leaves=self.max_leaves, costs=self.cost_matrix(data.schema), n_jobs=self.n_jobs)

    def _sizes(self, model: Model) -> dict[str, int]:
        return {"leaves": model.shape.size()[0]}


class RuleSetClassifier(HasSizeCurve, RuleClassifier):
    """A short list of short rules, found by search. The first rule that a row matches decides.

    ``max_rules`` counts the default rule, and ``max_conditions`` is for each rule. With ``costs``, the search lowers
    cost instead of error.
    """

    allowed: ClassVar[dict[str, Allowed]] = {"max_rules": whole(1) | NONE, "max_conditions": whole(1) | NONE}
    _curve_kind, _budget = RuleLists, "max_rules"

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn(self, data: Dataset) -> Learned:
        limits = {"max_rules": self.max_rules, "max_conditions": self.max_conditions}
        with progress.task("Searching for rules", 0):
            return learn_rules(data, **limits, costs=self.cost_matrix(data.schema), n_jobs=self.n_jobs)

    def _sizes(self, model: Model) -> dict[str, int]:
        assert isinstance(model.shape, RuleSet)
        return {"rules": model.shape.n_rules, "conditions": model.shape.n_conditions}
