"""Estimators to and from model files: the model itself, and the parameters that made it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import rulewood
from rulewood.estimators.base import Estimator
from rulewood.models.beliefs import Beliefs
from rulewood.models.file import read_file, write_file
from rulewood.models.model import Model
from rulewood.runtime.errors import ExportError, ModelFileError
from rulewood.runtime.files import PathLike


def save(estimator: Estimator, model: Model, path: PathLike) -> None:
    write_file(path, model, _plain(estimator))


def load(path: PathLike) -> Any:
    """Read a file written by ``save`` as a fitted estimator or a network. It runs no code from the file."""
    model, settings = read_file(path)
    if isinstance(model.shape, Beliefs):
        return rulewood.BayesianNetwork.of_model(model)
    try:
        estimator = _restored(settings)
        if not isinstance(estimator, Estimator) or estimator.is_regressor != model.schema.is_regression:
            raise ValueError("they name no suitable estimator")
        estimator.check_parameters()
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{os.fspath(path)} has damaged settings ({error}). Save the model again.") from error
    estimator.model_ = model
    return estimator


def _plain(value: Any) -> Any:
    """A parameter as JSON, tagged so that tuples and the keys of dicts keep their types."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Estimator):
        known: Any = next(kind for kind in type(value).__mro__ if kind.__module__.startswith("rulewood."))
        parameters = {name: _plain(getattr(value, name)) for name in known._get_param_names()}
        return {"estimator": known.__name__, "parameters": parameters}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # Its draws are spent.
    if isinstance(value, Mapping):
        return {"dict": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, Iterable) and not hasattr(value, "fit"):
        return {"tuple" if isinstance(value, tuple) else "list": [_plain(item) for item in value]}
    raise ExportError(
        f"A model file cannot hold a {type(value).__name__}: it stores data only, so that loading runs no code. "
        "Use rulewood's own learners, or pickle this model."
    )


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        kind = getattr(rulewood, value["estimator"])
        if not (isinstance(kind, type) and issubclass(kind, Estimator)):
            raise ValueError(f"{value['estimator']!r} is not an estimator")
        return kind(**{name: _restored(item) for name, item in value["parameters"].items()})
    if "dict" in value:
        return {_restored(key): _restored(item) for key, item in value["dict"]}
    return tuple(map(_restored, value["tuple"])) if "tuple" in value else list(map(_restored, value["list"]))
