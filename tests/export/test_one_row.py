from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import rulewood as rw
from tests.export.models import VARIANTS, variant
from tests.support import split_pair


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("name", VARIANTS)
def test_one_row_scores_as_in_a_table(name):
    estimator, rows = variant(name)
    rows = rows[::3]
    found = [estimator.predict_one(row) for row in rows.to_dicts()]
    assert found == (
        pytest.approx(estimator.predict(rows)) if estimator.is_regressor else list(estimator.predict(rows))
    )
    if not estimator.is_regressor:
        shares = [list(estimator.predict_proba_one(row).values()) for row in rows.to_dicts()]
        np.testing.assert_allclose(shares, estimator.predict_proba(rows), atol=1e-12)


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("name", ["c45", "c45-rules", "tan", "gradient-boosting"])
def test_threads_can_share_a_model(name):
    estimator, rows = variant(name)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(estimator.predict_one, rows.to_dicts() * 4)) == list(estimator.predict(rows)) * 4


def test_keys_match_as_column_names_do():
    tree = rw.C45Classifier().fit(*split_pair(1.0, 2.0))
    assert tree.predict_one({"X": "2", "other": object()}) == "b"
    with pytest.raises(rw.DataError, match="lacks 'x'"):
        tree.predict_one({"z": 1})
    with pytest.raises(rw.DataError, match="holds 'many'"):
        tree.predict_one({"x": "many"})
    with pytest.raises(rw.DataError, match="not a list"):
        tree.predict_one([1.0])


def test_an_unseen_level_gives_a_warning():
    with pytest.warns(rw.RulewoodWarning, match="column 'x'"):
        assert rw.C45Classifier().fit(*split_pair("p", "q", 40, 80)).predict_one({"x": "new"}) == "b"


def test_a_refit_is_seen():
    tree = rw.C45Classifier()
    with pytest.raises(NotFittedError):
        tree.predict_one({"x": 1})
    assert tree.fit(*split_pair(1, 2)).predict_one({"x": 1}) == "a"
    assert tree.fit(*split_pair("q", "p")).predict_one({"x": "p"}) == "b"
