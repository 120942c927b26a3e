"""AdaBoost."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rulewood.estimators.base import Classifier, Regressor
from rulewood.estimators.checks import Allowed, number, one_of, seed_of
from rulewood.estimators.members import ESTIMATOR, N_ESTIMATORS, base_learner, check_base
from rulewood.estimators.staged import Staged, StagedClassifier
from rulewood.estimators.trees import CARTClassifier, CARTRegressor
from rulewood.learn.ensembles import adaboost
from rulewood.learn.ensembles.depth_first import Grower, TreeRules, columns_to_try
from rulewood.learn.result import Learned
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.members import running_outputs, running_scores
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset

_SHALLOW = 8
_ROUNDING = 1e-6


class _AdaBoost(Staged):
    allowed: ClassVar[dict[str, Allowed]] = {
        "estimator": ESTIMATOR,
        "n_estimators": N_ESTIMATORS,
        "learning_rate": number(1e-9, 10),
    }
    estimator: Any
    n_estimators: int
    learning_rate: float
    random_state: Any

    def check_parameters(self) -> None:
        super().check_parameters()
        check_base(self, self.estimator)

    def tree_rules(self, n_columns: int) -> TreeRules | None:
        """How to grow the members over bins, or None if they are to be fitted by the base learner itself."""
        base = self.estimator
        if base is None:
            n_tried = columns_to_try(0.5 if self.is_regressor else "sqrt", n_columns)
            return TreeRules(n_tried, min_weight=2, guards_subsets=True)
        if type(base) not in (CARTClassifier, CARTRegressor) or not base.max_depth:
            return None
        if base.prune and (base.ccp_alpha is not None or base.max_depth > _SHALLOW):
            return None
        return TreeRules(
            max_depth=base.max_depth,
            min_weight=base.min_samples_leaf - _ROUNDING,
            min_split_weight=base.min_samples_split - _ROUNDING,
            entropy=base.criterion == "entropy",
        )

    def plan(self) -> adaboost.Plan:
        algorithm = getattr(self, "loss" if self.is_regressor else "algorithm").lower()
        return adaboost.Plan(algorithm, self.n_estimators, self.learning_rate, seed_of(self.random_state))

    def rounds(self, data: Dataset) -> Iterator[adaboost.Round]:
        """The rounds of a fit to an encoded table, each with its row weights, member, error and vote."""
        return self._rows(data, self._grower(data)).rounds()

    def excuses_outvoted_rows(self, n_classes: int) -> bool:
        return self.estimator is None and self.plan().algorithm == "samme" and n_classes > 2

    def _grower(self, data: Dataset) -> Grower | None:
        rules = self.tree_rules(len(data.usable_columns))
        return adaboost.shared_grower(rules, data, self.n_jobs) if rules else None

    def _rows(self, data: Dataset, grower: Grower | None) -> adaboost.RowsInMemory:
        if grower:
            fit = adaboost.fit_over_bins(grower)
        else:
            fit = adaboost.fit_by(base_learner(self.estimator, data, self.n_jobs), data, self.n_jobs)
        excused = adaboost.outvoted_rows(data, self.n_jobs) if self.excuses_outvoted_rows(data.n_classes) else None
        return adaboost.RowsInMemory(data, fit, self.plan(), excused)

    def learn(self, data: Dataset) -> Learned:
        rows = self._rows(data, grower := self._grower(data))
        boost = partial(adaboost.learn_adaboost, rows, rows.plan)
        return grower.with_helpers(boost) if grower else boost()

    def stages(self, values: Floats) -> Iterator[Floats]:
        shape, votes = self._fitted().shape, self.model_.record.get("votes", np.ones(1))
        if isinstance(shape, Committee):
            return running_outputs(shape, values, self.n_jobs)
        if isinstance(shape, Forest) and len(votes) > 1:
            return map(np.divide, running_scores(shape, values, 1, self.n_jobs), votes.cumsum() / votes.sum())
        return iter([shape.outputs(values, self.n_jobs)])

    @property
    def estimator_errors_(self) -> Floats:
        """Each member's error on the training rows, under the weights of its round."""
        return self._recorded("estimator_errors")

    @property
    def estimator_weights_(self) -> Floats:
        """Each member's vote."""
        return self._recorded("votes")

    @property
    def n_estimators_(self) -> int:
        """The rounds that were kept."""
        return len(self._recorded("votes"))


class AdaBoostClassifier(_AdaBoost, StagedClassifier, Classifier):
    """AdaBoost: each round weights up the rows that the last member got wrong. Probabilities are shares of the vote.

    Parameters
    ----------
    estimator
        Any rulewood or scikit-learn classifier. None is a deep tree that tries a random few columns in each node. A
        ``CARTClassifier`` with ``max_depth`` up to 8 is grown over bins, and that limit takes the place of pruning.
    algorithm
        ``samme`` needs members only better than guessing among the classes; ``m1`` needs errors below a half. Both
        pass weights to the learner. ``textbook`` is M1 by resampling, and draws again after a poor member.
    learning_rate
        Multiplies each vote.
    """

    allowed: ClassVar[dict[str, Allowed]] = _AdaBoost.allowed | {
        "algorithm": one_of("samme", "m1", "textbook", "SAMME", "M1")
    }

    def __init__(
        self,
        *,
        estimator: Any = None,
        n_estimators: int = 100,
        learning_rate: float = 1.0,
        algorithm: str = "samme",
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs


class AdaBoostRegressor(_AdaBoost, Regressor):
    """Drucker's AdaBoost.R2: resample by weight, and predict the members' weighted median.

    Parameters
    ----------
    loss
        How a residual, as a share of the largest, becomes a loss: ``linear``, ``square`` or ``exponential``.
    """

    allowed: ClassVar[dict[str, Allowed]] = _AdaBoost.allowed | {"loss": one_of("linear", "square", "exponential")}

    def __init__(
        self,
        *,
        estimator: Any = None,
        n_estimators: int = 100,
        learning_rate: float = 1.0,
        loss: str = "linear",
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs
