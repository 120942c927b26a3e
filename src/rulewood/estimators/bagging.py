"""Bagging and random forests."""

from numbers import Integral
from typing import Any, ClassVar

from rulewood.estimators.base import Classifier, Estimator, Regressor
from rulewood.estimators.checks import FLAG, NONE, Allowed, number, one_of, seed_of, whole
from rulewood.estimators.members import ESTIMATOR, MAX_FEATURES, N_ESTIMATORS, base_learner, check_base
from rulewood.learn.ensembles.bagging import learn_bagging
from rulewood.learn.ensembles.depth_first import TreeRules, columns_to_try
from rulewood.learn.ensembles.draws import Sampling
from rulewood.learn.ensembles.random_forest import learn_forest
from rulewood.learn.result import Learned
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ParameterError
from rulewood.table.dataset import Dataset


class _Bagged(Estimator):
    allowed: ClassVar[dict[str, Allowed]] = {
        "n_estimators": N_ESTIMATORS,
        "max_samples": whole(1) | number(0, 1, above=True) | NONE,
        "bootstrap": FLAG,
        "oob_score": FLAG,
    }
    n_estimators: int
    max_samples: float
    bootstrap: bool
    oob_score: bool
    random_state: Any

    def sampling(self, n_rows: int) -> Sampling:
        """How the members draw from a table of this size."""
        size = n_rows if self.max_samples is None else self.max_samples
        size = size if isinstance(size, Integral) else max(1, round(size * n_rows))
        if not self.bootstrap and size >= n_rows and (self.oob_score or getattr(self, "permutation_importance", False)):
            raise ParameterError("No row is ever out of bag here. Set bootstrap=True, or max_samples below 1.0.")
        return Sampling(self.n_estimators, int(size), bool(self.bootstrap), seed_of(self.random_state))

    @property
    def oob_score_(self) -> float:
        """Accuracy, or R squared, of each training row's prediction by the members that did not draw it."""
        return float(self._recorded("oob_score")[0])

    @property
    def oob_errors_(self) -> Floats:
        """The out-of-bag error rate, or mean squared error, as each member is added."""
        return self._recorded("oob_errors")


class _Bagging(_Bagged):
    allowed: ClassVar[dict[str, Allowed]] = _Bagged.allowed | {"estimator": ESTIMATOR}
    estimator: Any

    def check_parameters(self) -> None:
        super().check_parameters()
        check_base(self, self.estimator)

    def learn(self, data: Dataset) -> Learned:
        sampling, vote = self.sampling(data.n_rows), getattr(self, "voting", "soft") == "hard"
        if self.estimator is None:
            return learn_forest(data, TreeRules(), sampling, vote=vote, out_of_bag=self.oob_score, n_jobs=self.n_jobs)
        learner = base_learner(self.estimator, data, self.n_jobs)
        return learn_bagging(data, learner, sampling, vote=vote, out_of_bag=self.oob_score, n_jobs=self.n_jobs)


class BaggingClassifier(_Bagging, Classifier):
    """Breiman's bagging: fit a learner to each of many bootstrap samples, and combine their answers.

    Parameters
    ----------
    estimator
        Any rulewood or scikit-learn classifier. None is a full Gini tree, grown over bins.
    voting
        ``soft`` averages the members' probabilities; ``hard`` is the majority vote, and gives shares of the votes.
    max_samples
        The draws for each member: a whole number, or a float for a share of the rows.
    bootstrap
        Whether a row can be drawn more than once.
    oob_score
        Whether to work out ``oob_score_`` and ``oob_errors_``.
    """

    allowed: ClassVar[dict[str, Allowed]] = _Bagging.allowed | {"voting": one_of("soft", "hard")}

    def __init__(
        self,
        *,
        estimator: Any = None,
        n_estimators: int = 50,
        max_samples: float = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        voting: str = "soft",
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.voting = voting
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs


class BaggingRegressor(_Bagging, Regressor):
    """The mean of a regressor's fits to many bootstrap samples. The parameters are those of ``BaggingClassifier``."""

    def __init__(
        self,
        *,
        estimator: Any = None,
        n_estimators: int = 50,
        max_samples: float = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs


class _Forest(_Bagged):
    allowed: ClassVar[dict[str, Allowed]] = _Bagged.allowed | {
        "max_features": MAX_FEATURES,
        "max_depth": whole(1) | NONE,
        "min_samples_leaf": whole(1),
        "permutation_importance": FLAG,
    }
    max_features: float | str | None
    max_depth: int | None
    min_samples_leaf: int
    permutation_importance: bool

    def tree_rules(self, n_columns: int) -> TreeRules:
        entropy = getattr(self, "criterion", "gini") == "entropy"
        n_tried = columns_to_try(self.max_features, n_columns)
        return TreeRules(n_tried, self.max_depth, self.min_samples_leaf, entropy=entropy, guards_subsets=True)

    def learn(self, data: Dataset) -> Learned:
        rules, sampling = self.tree_rules(len(data.usable_columns)), self.sampling(data.n_rows)
        return learn_forest(
            data, rules, sampling, out_of_bag=self.oob_score, permute=self.permutation_importance, n_jobs=self.n_jobs
        )

    @property
    def permutation_importances_(self) -> Floats:
        """For each column, the mean rise in a tree's out-of-bag error when that column is shuffled."""
        return self._recorded("permutation_importances")


class RandomForestClassifier(_Forest, Classifier):
    """Breiman's random forest: the mean of full trees, each grown on a bootstrap sample and a few columns a node.

    Parameters
    ----------
    max_features
        The columns tried in each node: ``sqrt``, ``log2``, a whole number, a float for a share, or None for all.
    min_samples_leaf
        The fewest distinct rows in a leaf.
    max_samples, bootstrap, oob_score
        As in ``BaggingClassifier``.
    permutation_importance
        Whether to work out ``permutation_importances_``, on the rows that each tree did not draw.
    """

    allowed: ClassVar[dict[str, Allowed]] = _Forest.allowed | {"criterion": one_of("gini", "entropy")}

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: float | str | None = "sqrt",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_samples: float = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        permutation_importance: bool = False,
        criterion: str = "gini",
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.permutation_importance = permutation_importance
        self.criterion = criterion
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs


class RandomForestRegressor(_Forest, Regressor):
    """A random forest for a numeric target. The parameters are those of ``RandomForestClassifier``."""

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: float | str | None = 0.5,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_samples: float = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        permutation_importance: bool = False,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.permutation_importance = permutation_importance
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
