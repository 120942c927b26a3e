"""Our own learners: the most accuracy that fits on a page."""

from typing import Any, ClassVar

from rulewood.estimators.base import Classifier, HasLeaves
from rulewood.estimators.checks import NONE, Allowed, whole
from rulewood.learn.one_page.tree import learn_tree
from rulewood.learn.result import Learned
from rulewood.table.dataset import Dataset


class TreeClassifier(Classifier, HasLeaves):
    """A small tree, found by search. Each row reaches one leaf, and each test reads one column."""

    allowed: ClassVar[dict[str, Allowed]] = {"max_leaves": whole(1) | NONE}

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
        return learn_tree(data, max_leaves=self.max_leaves, costs=self.cost_matrix(data.schema), n_jobs=self.n_jobs)
