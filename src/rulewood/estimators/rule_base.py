"""What the estimators whose model is a rule set share."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rulewood.estimators.base import Classifier, HasRules
from rulewood.learn.rules.finish import recounted, with_importances
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.errors import DataError, listing, notice
from rulewood.table import targets
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Label, level_text


class RuleClassifier(Classifier, HasRules):
    @property
    def n_rules_(self) -> int:
        """The default rule included."""
        return self._rule_set().n_rules

    @property
    def n_conditions_(self) -> int:
        """Over all rules. A range such as ``1 < x <= 2`` counts as two."""
        return self._rule_set().n_conditions

    def refreshed(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy with the same conditions, whose counts and probabilities are measured on this table.

        A rule's class follows its probabilities, and a warning names those that change. One that fires for no row
        keeps its probabilities.
        """
        self._rule_set()
        fresh = copy(self)
        fresh.model_ = self._remeasured(self.model_, X, y, sample_weight)
        return fresh

    def _remeasured(self, model: Model, X: Any, y: Any, sample_weight: Any) -> Model:
        values = model.encode(X, self.n_jobs).values
        if not (n_rows := values.shape[1]):
            raise DataError("The table has no rows. Measuring rules needs at least one.")
        labels, codes = targets.encode_labels(targets.target_cells(y, n_rows))
        model = _with_classes(model, labels)
        if (costs := self.cost_matrix(model.schema)) is not None:
            model = replace(model, costs=costs)
        classes, old = model.schema.classes, model.shape
        assert isinstance(old, RuleSet)
        codes = np.array([model.schema.class_names.index(level_text(label)) for label in labels], np.int32)[codes]
        weights = targets.checked_weights(1.0 if sample_weight is None else sample_weight, n_rows)
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            totals = np.bincount(codes, weights, len(classes))
            weights = weights * targets.class_factors(class_weight, classes, np.where(totals > 0, totals, 1))[codes]
        data = Dataset(model.schema, values, codes, targets.on_row_scale(weights))
        shape = recounted(old, data, self.n_jobs)
        changed = np.flatnonzero(model.decide(shape.probabilities) != model.decide(old.probabilities)) + 1
        if changed.size:
            notice(f"On this table another class suits rule {listing(changed.tolist())}, which now predicts that.")
        return replace(model, shape=shape, totals=data.class_totals, record=with_importances(shape, data).record)

    def _rule_set(self) -> RuleSet:
        shape = self._fitted().shape
        if not isinstance(shape, RuleSet):
            raise AttributeError(f"This {type(self).__name__} holds no rules.")
        return shape


def _with_classes(model: Model, labels: tuple[Label, ...]) -> Model:
    """Make room for classes that the rules never mention. Classes match by their text, and take the table's type."""
    names, shape = model.schema.class_names, model.shape
    assert isinstance(shape, RuleSet)
    by_name = dict(zip(names, model.schema.classes, strict=True)) | {level_text(label): label for label in labels}
    if len(set(map(type, by_name.values()))) > 1:
        by_name = {name: name for name in by_name}
    schema = replace(model.schema, classes=tuple(sorted(by_name.values())))
    places = np.array([schema.class_names.index(name) for name in names])
    probabilities, costs = np.zeros((shape.n_rules, len(by_name))), None
    probabilities[:, places] = shape.probabilities
    if model.costs is not None:
        costs = 1 - np.eye(len(by_name))
        costs[np.ix_(places, places)] = model.costs
    return replace(model, schema=schema, shape=replace(shape, probabilities=probabilities), costs=costs)
