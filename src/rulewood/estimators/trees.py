"""ID3, C4.5 and CART."""

from typing import Any, ClassVar

from rulewood.estimators.base import Classifier, HasLeaves, Regressor
from rulewood.estimators.checks import FLAG, NONE, Allowed, number, one_of, seed_of, whole
from rulewood.learn.result import Learned
from rulewood.learn.trees import cart, quinlan
from rulewood.learn.trees.state import CART, ENTROPY, GINI, ID3, SQUARED_ERROR, Settings, settings_for
from rulewood.learn.trees.tree import as_learned
from rulewood.table.dataset import Dataset

_LIMITS = {"max_depth": whole(0) | NONE, "min_samples_leaf": whole(1)}
_LEAF_SHARE = {"min_weight_fraction_leaf": number(0, 0.5)}
_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}


def _least_leaf(tree: Any, data: Dataset) -> float:
    """The least weight of a leaf. The default of one row sets no limit, so that even a light row can be a leaf."""
    rows = tree.min_samples_leaf if tree.min_samples_leaf > 1 else 0
    return max(rows, tree.min_weight_fraction_leaf * data.weights.sum())


class ID3Classifier(HasLeaves, Classifier):
    """Quinlan's ID3: split by information gain, one branch for each level, until the leaves are pure.

    A number is cut at the best midpoint. A missing value takes the branch with the most rows.
    """

    allowed: ClassVar[dict[str, Allowed]] = _LIMITS | _LEAF_SHARE

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def settings(self, data: Dataset) -> Settings:
        return settings_for(ID3, ENTROPY, self.max_depth, _least_leaf(self, data))

    def learn(self, data: Dataset) -> Learned:
        return quinlan.learn_id3(data, self.settings(data), self.n_jobs)


class C45Classifier(HasLeaves, Classifier):
    """C4.5 release 8, with the defaults of Weka's J48: gain ratio, missing values spread, and pessimistic pruning.

    Parameters
    ----------
    confidence
        Lower values prune more.
    min_samples_leaf
        A test needs at least two branches with this much weight.
    subtree_raising
        Whether pruning may replace a subtree by its heaviest branch.
    laplace
        Whether leaves add 1 to each class's count.
    """

    allowed: ClassVar[dict[str, Allowed]] = _LIMITS | {
        "confidence": number(1e-12, 0.5),
        "prune": FLAG,
        "subtree_raising": FLAG,
        "laplace": FLAG,
    }

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        prune: bool = True,
        subtree_raising: bool = True,
        laplace: bool = False,
        max_depth: int | None = None,
        min_samples_leaf: int = 2,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.confidence = confidence
        self.prune = prune
        self.subtree_raising = subtree_raising
        self.laplace = laplace
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def settings(self, data: Dataset) -> Settings:
        return quinlan.c45_settings(self.max_depth, self.min_samples_leaf)

    def learn(self, data: Dataset) -> Learned:
        settings = self.settings(data)
        confidence = self.confidence if self.prune else None
        tree = quinlan.c45_tree(
            data, settings, confidence=confidence, raising=bool(self.subtree_raising), n_jobs=self.n_jobs
        )
        return as_learned(tree, data.schema, ENTROPY, laplace=self.laplace)


class _CART(HasLeaves):
    allowed: ClassVar[dict[str, Allowed]] = (
        _LIMITS
        | _LEAF_SHARE
        | {
            "min_samples_split": whole(2),
            "prune": FLAG,
            "ccp_alpha": number(0) | NONE,
            "n_folds": whole(2, 1000),
            "standard_errors": number(0),
        }
    )

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        prune: bool = True,
        ccp_alpha: float | None = None,
        n_folds: int = 10,
        standard_errors: float = 0.0,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.prune = prune
        self.ccp_alpha = ccp_alpha
        self.n_folds = n_folds
        self.standard_errors = standard_errors
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def settings(self, data: Dataset) -> Settings:
        criterion = _CRITERIA[self.criterion]
        return settings_for(CART, criterion, self.max_depth, _least_leaf(self, data), self.min_samples_split)

    def pruning(self) -> cart.Validation | float | None:
        # A class weight is no count of copies: spreading such a row over the folds would test on training rows.
        counts = getattr(self, "class_weight", None) is None
        plan = cart.Validation(self.n_folds, self.standard_errors, seed_of(self.random_state), counts)
        return (plan if self.ccp_alpha is None else float(self.ccp_alpha)) if self.prune else None

    def learn(self, data: Dataset) -> Learned:
        return cart.learn_cart(data, self.settings(data), self.pruning(), self.n_jobs)

    @property
    def ccp_alpha_(self) -> float:
        """The price of a leaf at which the tree was pruned."""
        return float(self._recorded("alpha")[0])

    @property
    def pruning_path_(self) -> Any:
        """A frame of the nested subtrees that cross-validation compared."""
        alpha, leaves, error, standard_error = self._recorded("pruning_path").T
        return self._frame(
            {"alpha": alpha, "leaves": leaves.astype(int), "error": error, "standard_error": standard_error}
        )


class CARTClassifier(_CART, Classifier):
    """Breiman's CART: two-way splits on cuts and subsets of levels, with a learned side for missing values.

    Parameters
    ----------
    prune
        False keeps the full tree.
    ccp_alpha
        The price of a leaf, in training error rate. None chooses it by cross-validation in ``n_folds`` folds.
    standard_errors
        Take the smallest tree within this many standard errors of the best; 1 is Breiman's rule.
    """

    allowed: ClassVar[dict[str, Allowed]] = _CART.allowed | {"criterion": one_of("gini", "entropy")}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        prune: bool = True,
        ccp_alpha: float | None = None,
        n_folds: int = 10,
        standard_errors: float = 0.0,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            criterion=criterion,
            prune=prune,
            ccp_alpha=ccp_alpha,
            n_folds=n_folds,
            standard_errors=standard_errors,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            categorical_features=categorical_features,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight
        self.costs = costs


class CARTRegressor(_CART, Regressor):
    """CART for a numeric target. The parameters are those of ``CARTClassifier``, with squared error as the error."""

    allowed: ClassVar[dict[str, Allowed]] = _CART.allowed | {"criterion": one_of("squared_error")}
