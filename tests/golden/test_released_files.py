"""Model files that released code wrote. Every later release must open them and give the same answers."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import rulewood as rw
from rulewood.models.file import FORMAT_VERSION
from tests.golden.write import MODELS

FILES = sorted(Path(__file__).parent.glob("*.rwm"))


def test_the_current_format_has_its_files():
    assert {f"v{FORMAT_VERSION}-{name}" for name in MODELS} <= {path.stem for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_file_opens_whole(path):
    model, stored = rw.load(path), json.loads(path.with_suffix(".json").read_text())
    rows, expected = stored["rows"], stored["expected"]
    if model.is_regressor:
        assert_allclose(model.predict(rows), expected["predict"], rtol=1e-12)
    else:
        assert model.predict(rows).tolist() == expected["predict"]
        assert_allclose(model.predict_proba(rows), expected["predict_proba"], atol=1e-12)
    assert model.describe()
    assert len(model.explain(rows)) == len(rows)
