"""Every learner's command-line name. Importing this loads no learner."""

from typing import TYPE_CHECKING, NamedTuple

import rulewood
from rulewood.runtime.errors import ParameterError, suggestion

if TYPE_CHECKING:
    from rulewood.estimators.base import Estimator


class Entry(NamedTuple):
    family: str
    classifier: str
    regressor: str | None = None


LEARNERS = {
    "tree": Entry("trees", "TreeClassifier"),
    "id3": Entry("trees", "ID3Classifier"),
    "c45": Entry("trees", "C45Classifier"),
    "cart": Entry("trees", "CARTClassifier", "CARTRegressor"),
    "rules": Entry("rules", "RuleSetClassifier"),
    "c45-rules": Entry("rules", "C45RulesClassifier"),
    "ripper": Entry("rules", "RipperClassifier"),
    "part": Entry("rules", "PARTClassifier"),
    "cn2": Entry("rules", "CN2Classifier"),
    "oner": Entry("rules", "OneRClassifier"),
    "naive-bayes": Entry("bayes", "NaiveBayesClassifier"),
    "tan": Entry("bayes", "TANClassifier"),
    "aode": Entry("bayes", "AODEClassifier"),
    "kdb": Entry("bayes", "KDBClassifier"),
    "bayes-net": Entry("bayes", "BayesNetClassifier"),
    "bagging": Entry("ensembles", "BaggingClassifier", "BaggingRegressor"),
    "forest": Entry("ensembles", "RandomForestClassifier", "RandomForestRegressor"),
    "adaboost": Entry("ensembles", "AdaBoostClassifier", "AdaBoostRegressor"),
    "gradient-boosting": Entry("ensembles", "GradientBoostingClassifier", "GradientBoostingRegressor"),
}


def learner_class(name: str, *, regression: bool = False) -> type["Estimator"]:
    if name not in LEARNERS:
        raise ParameterError(f"There is no learner {name!r}. {suggestion(name, list(LEARNERS))}")
    class_name = LEARNERS[name].regressor if regression else LEARNERS[name].classifier
    if class_name is None:
        choices = ", ".join(other for other, entry in LEARNERS.items() if entry.regressor)
        raise ParameterError(f"The learner {name!r} predicts classes only. For numbers use one of: {choices}.")
    return getattr(rulewood, class_name)
