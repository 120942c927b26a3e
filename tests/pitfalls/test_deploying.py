"""Cases 38 and 39: exports and saved files."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rulewood as rw
from benchmarks.agreement import is_supported
from tests.catalog import CLASSIFIERS, ESTIMATORS, each, quick
from tests.export.models import DEPENDENT, VARIANTS, answers, assert_agrees, variant
from tests.pitfalls.common import column, deep_tree, outputs
from tests.support import mixed_table, reloaded, split_pair

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")


@pytest.mark.parametrize("name", VARIANTS)
def test_38_every_export_agrees_on_thresholds_nulls_and_unseen_levels(name, target):
    estimator, rows = variant(name)
    if target == "pmml" and name in DEPENDENT and not is_supported(estimator.model_, target):
        with pytest.raises(rw.ExportError, match="Export this model to SQL, ONNX or Python"):
            estimator.to_pmml()
    else:
        assert_agrees(estimator, target, rows)


def test_38_a_null_and_an_unseen_level_spread(target):
    tree = rw.C45Classifier().fit(*split_pair("p", "q", 40, 80))
    found = answers(tree, target, pl.DataFrame({"x": [None, "new", "P", "p ", "p"]}))
    assert list(found.predictions) == ["b", "b", "b", "b", "a"]
    assert_allclose(found.probabilities, [[1 / 3, 2 / 3]] * 4 + [[1, 0]], atol=1e-12)


def test_39_a_tree_1499_deep_runs_in_every_engine(target):
    assert_agrees(deep_tree()[0], target, pl.DataFrame({"x": [*np.arange(0.0, 1500, 37), 1499, None]}))


@each(ESTIMATORS)
def test_39_a_model_is_the_same_saved_pickled_cloned_and_on_one_thread(name, tmp_path):
    X, y = mixed_table(3)
    y = np.unique(y, return_inverse=True)[1]
    model = quick(name).fit(X, y)
    expected = outputs(model, X)
    for twin in (
        reloaded(model, tmp_path),
        pickle.loads(pickle.dumps(model)),
        clone(model).set_params(n_jobs=1).fit(X, y),
    ):
        assert_array_equal(outputs(twin, X), expected)
        assert twin.describe() == model.describe()
    if name in CLASSIFIERS:
        assert_allclose(expected.sum(axis=1), 1)
        assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert len(model.predict(X[:0])) == 0


@each(ESTIMATORS)
def test_39_a_truncated_or_newer_file_gets_a_clear_error(name, tmp_path, monkeypatch):
    model, path = quick(name).fit(column(1, 2, 3, 4), [0, 0, 1, 1]), tmp_path / "model.rwm"
    model.save(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(rw.ModelFileError, match=r"model\.rwm.*truncated"):
        rw.load(path)
    with monkeypatch.context() as later_release:
        later_release.setattr("rulewood.models.file.FORMAT_VERSION", 99)
        model.save(path)
    with pytest.raises(rw.ModelFileError, match=r"version 99.*Upgrade"):
        rw.load(path)
