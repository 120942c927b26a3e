"""Classifiers that people can read, on the tables that they really have."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs nothing.
_MODULES = {
    "runtime.errors": "DataError ExportError ModelFileError ParameterError RuleSyntaxError RulewoodError"
    " RulewoodWarning",
    "table.reading": "read_table",
    "estimators.storage": "load",
    "estimators.trees": "C45Classifier CARTClassifier CARTRegressor ID3Classifier",
    "estimators.one_page": "RuleSetClassifier TreeClassifier",
    "estimators.rules": "C45RulesClassifier CN2Classifier OneRClassifier PARTClassifier RipperClassifier",
    "estimators.written_rules": "WrittenRules load_rules parse_rules",
    "estimators.naive_bayes": "NaiveBayesClassifier",
    "estimators.bayes": "AODEClassifier BayesNetClassifier KDBClassifier TANClassifier",
    "estimators.bayesian_network": "BayesianNetwork",
    "estimators.discretiser": "MDLDiscretizer",
    "estimators.bagging": "BaggingClassifier BaggingRegressor RandomForestClassifier RandomForestRegressor",
    "estimators.adaboost": "AdaBoostClassifier AdaBoostRegressor",
    "estimators.gradient_boosting": "GradientBoostingClassifier GradientBoostingRegressor",
    "assess.checking": "check",
    "assess.comparison": "compare",
    "assess.report": "report",
    "assess.steps": "steps",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulewood' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"rulewood.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
