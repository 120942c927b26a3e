"""The scikit-learn contract, for every estimator."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import rulewood as rw
from tests.catalog import CLASSIFIERS, REGRESSORS, each, quick
from tests.support import mixed_table

_DRAWS_ROWS = {"check_sample_weight_equivalence_on_dense_data": "it draws rows at random, and copies draw differently"}
EXPECTED_FAILURES = {
    "Bagging": _DRAWS_ROWS,
    "RandomForest": _DRAWS_ROWS,
    "GradientBoosting": _DRAWS_ROWS,
    "AdaBoostRegressor": _DRAWS_ROWS,
    "Ripper": _DRAWS_ROWS,
}


def expected_failures(estimator):
    name = type(estimator).__name__
    return EXPECTED_FAILURES.get(name) or EXPECTED_FAILURES.get(
        name.removesuffix("Classifier").removesuffix("Regressor"), {}
    )


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@parametrize_with_checks([quick(name) for name in CLASSIFIERS + REGRESSORS], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@each(CLASSIFIERS)
def test_cross_validation_on_a_frame_with_text(name):
    X, y = mixed_table(0, n_classes=2)
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.drop(columns="day")), quick(name))
    assert cross_val_score(pipeline, X.to_pandas(), y, cv=3, scoring="roc_auc", error_score="raise").mean() > 0.6


def test_grid_search_on_a_polars_frame():
    X, y = mixed_table(0, n_classes=2)
    search = GridSearchCV(rw.C45Classifier(), {"max_depth": [0, 4]}, error_score="raise").fit(X, y)
    assert search.best_params_ == {"max_depth": 4}
    assert np.mean(search.predict(X) == y) > 0.7
