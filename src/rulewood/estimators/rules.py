"""The classic rule learners."""

from typing import Any, ClassVar

from rulewood.estimators.checks import FLAG, NONE, Allowed, number, one_of, seed_of, whole
from rulewood.estimators.rule_base import RuleClassifier
from rulewood.learn.result import Learned
from rulewood.learn.rules.cn2 import CN2Settings, learn_cn2
from rulewood.learn.rules.from_tree import TreeRuleSettings, learn_tree_rules
from rulewood.learn.rules.oner import learn_oner
from rulewood.learn.rules.part import PartSettings, learn_part
from rulewood.learn.rules.ripper import RipperSettings, learn_ripper
from rulewood.table.dataset import Dataset

_LIMITS = {"max_rules": whole(1) | NONE, "max_conditions": whole(1) | NONE}
_WEIGHT = number(0, above=True)
_FROM_TREES = {"confidence": number(0, 0.5, above=True), "min_samples_leaf": _WEIGHT, **_LIMITS}


class RipperClassifier(RuleClassifier):
    """RIPPER: a short list of rules for the rarer classes, each grown by FOIL gain, pruned and then revised.

    Parameters
    ----------
    n_folds : One row in this many is held out to prune each rule.
    min_samples_rule : The least weight of its own class that a rule may cover while it grows.
    n_passes : How many times each class's rules are revised.
    prune : Whether to hold rows out, prune and revise.
    max_rules : The most rules, the default rule included.
    max_conditions : The most conditions in one rule. A range such as ``1 < x <= 2`` is two.
    random_state : Seeds the choice of held-out rows. None is the same as 0.
    """

    allowed: ClassVar[dict[str, Allowed]] = {
        "n_folds": whole(2),
        "min_samples_rule": _WEIGHT,
        "n_passes": whole(0),
        "prune": FLAG,
        **_LIMITS,
    }

    def __init__(
        self,
        *,
        n_folds: int = 3,
        min_samples_rule: float = 2,
        n_passes: int = 2,
        prune: bool = True,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_folds, self.min_samples_rule, self.n_passes, self.prune = n_folds, min_samples_rule, n_passes, prune
        self.max_rules, self.max_conditions, self.random_state = max_rules, max_conditions, random_state
        self.class_weight, self.costs = class_weight, costs
        self.categorical_features, self.n_jobs = categorical_features, n_jobs

    def settings(self) -> RipperSettings:
        growth = int(self.n_folds), self.min_samples_rule, self.n_passes, self.prune
        return RipperSettings(*growth, self.max_rules, self.max_conditions, seed_of(self.random_state))

    def learn(self, data: Dataset) -> Learned:
        return learn_ripper(data, self.settings(), self.n_jobs)


class PARTClassifier(RuleClassifier):
    """PART: each rule is the heaviest leaf of a partly grown C4.5 tree on the rows not yet covered.

    Parameters
    ----------
    confidence : C4.5's confidence factor. A smaller one prunes more.
    min_samples_leaf : The least weight in at least two branches of a test.
    max_rules : The most rules, the default rule included.
    max_conditions : The most conditions in one rule. A range such as ``1 < x <= 2`` is two.
    """

    allowed: ClassVar[dict[str, Allowed]] = _FROM_TREES

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_samples_leaf: float = 2,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.confidence, self.min_samples_leaf = confidence, min_samples_leaf
        self.max_rules, self.max_conditions, self.class_weight = max_rules, max_conditions, class_weight
        self.costs, self.categorical_features, self.n_jobs = costs, categorical_features, n_jobs

    def learn(self, data: Dataset) -> Learned:
        settings = PartSettings(self.confidence, self.min_samples_leaf, self.max_rules, self.max_conditions)
        return learn_part(data, settings, self.n_jobs)


class C45RulesClassifier(RuleClassifier):
    """Rules from a C4.5 tree: each path loses the conditions that it can spare, and a subset of the paths is kept.

    Parameters
    ----------
    ordered : False for rules that vote; True for a list, surest rule first, in which the first match decides.
    confidence : C4.5's confidence factor. A smaller one prunes the tree more.
    min_samples_leaf : The least weight in at least two branches of a test.
    max_rules : The most rules, the default rule included.
    max_conditions : The most conditions in one rule. A range such as ``1 < x <= 2`` is two.
    """

    allowed: ClassVar[dict[str, Allowed]] = {"ordered": FLAG, **_FROM_TREES}

    def __init__(
        self,
        *,
        ordered: bool = False,
        confidence: float = 0.25,
        min_samples_leaf: float = 2,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ordered, self.confidence, self.min_samples_leaf = ordered, confidence, min_samples_leaf
        self.class_weight, self.costs, self.categorical_features = class_weight, costs, categorical_features
        self.max_rules, self.max_conditions, self.n_jobs = max_rules, max_conditions, n_jobs

    def learn(self, data: Dataset) -> Learned:
        tree = self.confidence, self.min_samples_leaf
        settings = TreeRuleSettings(*tree, self.ordered, self.max_rules, self.max_conditions)
        return learn_tree_rules(data, settings, self.n_jobs)


class CN2Classifier(RuleClassifier):
    """CN2: each rule is the best significant one that a beam search finds among the rows not yet covered.

    Parameters
    ----------
    ordered : True for a list in which the first match decides; False for rules for each class, which vote.
    beam_width : How many rules the search keeps at each length.
    criterion : ``"laplace"``, ``"m-estimate"`` or, for ordered rules, ``"entropy"``.
    m : The weight that the m-estimate gives to the class shares.
    alpha : The level of the likelihood-ratio test. 1 lets any rule pass.
    min_samples_rule : The least weight that a rule may cover.
    max_rules : The most rules, the default rule included.
    max_conditions : The most conditions in one rule. A range such as ``1 < x <= 2`` is two.
    """

    allowed: ClassVar[dict[str, Allowed]] = {
        "ordered": FLAG,
        "beam_width": whole(1, 1000),
        "criterion": one_of("laplace", "m-estimate", "entropy"),
        "m": _WEIGHT,
        "alpha": number(0, 1, above=True),
        "min_samples_rule": _WEIGHT,
        **_LIMITS,
    }

    def __init__(
        self,
        *,
        ordered: bool = True,
        beam_width: int = 5,
        criterion: str = "laplace",
        m: float = 16,
        alpha: float = 0.01,
        min_samples_rule: float = 2,
        max_rules: int | None = None,
        max_conditions: int | None = 5,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ordered, self.beam_width, self.criterion, self.m, self.alpha = ordered, beam_width, criterion, m, alpha
        self.min_samples_rule, self.max_rules, self.max_conditions = min_samples_rule, max_rules, max_conditions
        self.class_weight, self.costs = class_weight, costs
        self.categorical_features, self.n_jobs = categorical_features, n_jobs

    def check_parameters(self) -> None:
        super().check_parameters()
        if not self.ordered:
            one_of("laplace", "m-estimate").check("With ordered=False, criterion", self.criterion)

    def learn(self, data: Dataset) -> Learned:
        valuing = self.criterion == "entropy", self.m if self.criterion == "m-estimate" else None, self.alpha
        limits = self.min_samples_rule, self.max_rules, self.max_conditions
        return learn_cn2(data, CN2Settings(self.ordered, self.beam_width, *valuing, *limits), self.n_jobs)


class OneRClassifier(RuleClassifier):
    """OneR: a rule for each value, or range of values, of the one column that gets most training rows right.

    Parameters
    ----------
    min_samples_bucket : The weight that a range's commonest class must reach before the next range may begin.
    """

    allowed: ClassVar[dict[str, Allowed]] = {"min_samples_bucket": _WEIGHT}

    def __init__(
        self,
        *,
        min_samples_bucket: float = 6,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples_bucket, self.class_weight, self.costs = min_samples_bucket, class_weight, costs
        self.categorical_features, self.n_jobs = categorical_features, n_jobs

    def learn(self, data: Dataset) -> Learned:
        return learn_oner(data, self.min_samples_bucket, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # It reads one column.
        return tags
