"""Naive Bayes, and the Bayes classifiers for columns that depend on each other."""

from typing import Any, ClassVar

from rulewood.estimators.base import Classifier
from rulewood.estimators.checks import Allowed, number, one_of
from rulewood.learn.bayes.naive import learn_naive_bayes
from rulewood.learn.result import Learned
from rulewood.table.dataset import Dataset


class NaiveBayesClassifier(Classifier):
    """Naive Bayes on categories and numbers together. A missing value is left out, in training and in prediction.

    Parameters
    ----------
    alpha : float
        The Laplace correction, added to every count but the classes' own. With 0, a row that rules out every class
        gets the prior.
    numeric : {"binned", "gaussian", "kernel"}
        Numbers and dates are binned by Fayyad and Irani's rule, or get a normal or a kernel density in each class.
    """

    allowed: ClassVar[dict[str, Allowed]] = {
        "alpha": number(0, 1e100),
        "numeric": one_of("binned", "gaussian", "kernel"),
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        numeric: str = "binned",
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.numeric = numeric
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn(self, data: Dataset) -> Learned:
        return learn_naive_bayes(data, alpha=self.alpha, numeric=self.numeric, n_jobs=self.n_jobs)
