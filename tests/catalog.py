"""Every estimator, for the suites that run over all of them."""

import pytest

import rulewood as rw
from rulewood.estimators.catalog import LEARNERS

CLASSIFIERS = [entry.classifier for entry in LEARNERS.values()]
REGRESSORS = [entry.regressor for entry in LEARNERS.values() if entry.regressor]
ESTIMATORS = CLASSIFIERS + REGRESSORS
COVERING = [
    rw.RipperClassifier(),
    rw.PARTClassifier(),
    rw.CN2Classifier(),
    rw.CN2Classifier(ordered=False),
    rw.CN2Classifier(criterion="entropy"),
    rw.CN2Classifier(criterion="m-estimate", max_conditions=None),
    rw.C45RulesClassifier(),
    rw.C45RulesClassifier(ordered=True),
]


def family(*names):
    return [entry.classifier for entry in LEARNERS.values() if entry.family in names]


def quick(name, **settings):
    """An estimator with its defaults, but for a short ensemble."""
    model = getattr(rw, name)()
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=20)
    return model.set_params(**settings)


def each(names):
    return pytest.mark.parametrize("name", names)
