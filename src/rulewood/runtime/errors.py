"""The errors and the warning that users see."""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class RulewoodError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class DataError(RulewoodError):
    """A table, label or weight that cannot be used."""


class ParameterError(RulewoodError):
    """A setting outside its allowed values."""


class ModelFileError(RulewoodError):
    """A model file that is damaged, altered or too new."""


class RuleSyntaxError(RulewoodError):
    """Written rules that cannot be read. The message names the line."""


class ExportError(RulewoodError):
    """A model that the requested format cannot express exactly."""


class RulewoodWarning(UserWarning):
    """Something that the user should know, though the result stands."""


def notice(message: str) -> None:
    warnings.warn(message, RulewoodWarning, stacklevel=3)


def listing(items: Sequence[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that follows "no such name": the likeliest one, or else the choices."""
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"The choices are {listing(known, 20)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RulewoodError(
            f'This needs {module}, which is not installed. In the rulewood checkout, run: pip install ".[{extra}]"'
        ) from error
