"""What the estimators whose model is a rule set share."""

from rulewood.estimators.base import Classifier, HasRules
from rulewood.models.ruleset import RuleSet


class RuleClassifier(Classifier, HasRules):
    @property
    def n_rules_(self) -> int:
        """The default rule included."""
        return self._rule_set().n_rules

    @property
    def n_conditions_(self) -> int:
        """Over all rules. A range such as ``1 < x <= 2`` counts as two."""
        return self._rule_set().n_conditions

    def _rule_set(self) -> RuleSet:
        shape = self._fitted().shape
        if not isinstance(shape, RuleSet):
            raise AttributeError(f"This {type(self).__name__} holds no rules.")
        return shape
