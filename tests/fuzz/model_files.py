"""Damaged model files. Most get a valid checksum, so that only the checks of their contents guard the kernels."""

import contextlib
import copy
import json
from functools import cache

import numpy as np

import rulewood as rw
from tests.bayes.oracles import random_network
from tests.golden.test_released_files import FILES
from tests.models.test_file import repack, unpack

_VALUES = [None, -1, 0, 1, 2, 10**6, 2**63, 1e300, True, "", "x", "date", "time", "number", "category", "boolean"]
_VALUES += ["datetime", "integer", [], {}, [[]], {"array": 0}, {"array": 3}, {"float": "nan"}, {"float": "inf"}]
_USES = [
    lambda model, rows: model.explain(rows),
    lambda model, rows: model.contributions(rows),
    lambda model, rows: model.predict_one(rows[0]),
    lambda model, rows: [getattr(model, name, None) for name in dir(model) if name.endswith("_") and name[0] != "_"],
    lambda model, rows: model.rules() if hasattr(model, "rules") else None,
    lambda model, rows: list(model.staged_predict(rows)) if hasattr(model, "staged_predict") else None,
    lambda model, rows: (
        [model.at_size(size).predict(rows) for size in model.size_curve().to_series()]
        if hasattr(model, "at_size")
        else None
    ),
    lambda model, rows: model.partial_fit(rows, model.predict(rows)) if hasattr(model, "partial_fit") else None,
    lambda model, rows: model.to_sql("sqlite"),
    lambda model, rows: model.to_python(),
    lambda model, rows: model.to_pmml(),
    lambda model, rows: model.to_onnx(),
]


@cache
def _originals(folder):
    random_network(1, 4)[0].save(folder / "network.rwm")
    return [unpack(path) for path in [*FILES, folder / "network.rwm"]]


@cache
def _rows():
    return json.loads(FILES[0].with_suffix(".json").read_text())["rows"]


def _places(item):
    for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
        yield item, key
        yield from _places(item[key])


def _edit_document(document, rng):
    places = [(holder, key) for holder, key in _places(document) if holder is not document]
    (holder, key), (other, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(other[other_key] if rng.random() < 0.3 else rng.choice(_VALUES))


def _edit_array(array, rng):
    if rng.random() < 0.25 or not array.size or not array.ndim:
        array = np.atleast_1d(array)
        shapes = [array[1:], array[::-1], array.ravel(), array[None], array[:0], array.T, array.ravel()[:1].sum()]
        return np.array(rng.choice([*shapes, np.concatenate([array] * 2), array.astype(np.float32)]), order="C")
    array = array.copy()
    values = (
        [np.nan, np.inf, -np.inf, -1, 0, 1e-320, 1e308] if array.dtype.kind == "f" else [-2, -1, 0, 1, 2, 7, 2**31 - 1]
    )
    place = slice(None) if rng.random() < 0.1 else rng.randrange(array.size)
    array.reshape(-1)[place] = np.array(rng.choice([*values, array.flat[rng.randrange(array.size)]])).astype(
        array.dtype
    )
    return array


def _write_damaged(path, rng):
    document, arrays = rng.choice(_originals(path.parent))
    document, arrays = copy.deepcopy(document), list(arrays)
    for _ in range(n_edits := rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 4])):
        if rng.random() < 0.5:
            _edit_document(document, rng)
        else:
            position = rng.randrange(len(arrays))
            arrays[position] = _edit_array(arrays[position], rng)
    repack(path, document, arrays, signed=True)
    if not n_edits:
        content = bytearray(path.read_bytes())
        start = rng.randrange(len(content))
        content[start : start + rng.choice([1, 1, 4, 10**6])] = rng.choice([rng.randbytes(1), b"\xff" * 4, b""])
        path.write_bytes(content)


def model(rng, folder):
    _write_damaged(folder / "a.rwm", rng)
    loaded = rw.load(folder / "a.rwm")
    assert loaded.describe()
    with contextlib.suppress(rw.DataError, rw.ExportError):  # A column may have a new name, or a new type.
        if isinstance(loaded, rw.BayesianNetwork):
            assert loaded.query(loaded.variables[-1]) and loaded.to_bif() and len(loaded.sample(3)) == 3
        else:
            assert len(loaded.predict(_rows())) == len(_rows())
            rng.choice(_USES)(loaded, _rows())
        if rng.random() < 0.01:
            loaded.plot().save(folder / "a.svg")
