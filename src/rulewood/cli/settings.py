"""From ``--learner``, ``--set`` and ``--cost`` to an estimator."""

import ast
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rulewood.estimators.catalog import learner_class
from rulewood.runtime.errors import ParameterError, listing, suggestion

if TYPE_CHECKING:
    from rulewood.estimators.base import Estimator
    from rulewood.table.schema import Label

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def pairs(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    """Split each KEY=VALUE at its first equals sign."""
    found: dict[str, str] = {}
    for text in texts or ():
        key, sign, value = (part.strip() for part in text.partition("="))
        if not (key and sign):
            raise ParameterError(f"{option} {text!r} lacks a name or an equals sign. Write {option} NAME=VALUE.")
        if found.setdefault(key, value) != value:
            raise ParameterError(f"{option} gives {key!r} two values. Keep one.")
    return found


def named_values(texts: Sequence[str], names: Sequence[str], option: str) -> dict[str, str]:
    """Split each COL=VALUE. The known names settle where, since a name or a value may hold an equals sign."""
    found: dict[str, str] = {}
    for text in texts:
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        name, value = pairs([text], option).popitem() if name is None else (name, text[len(name) + 1 :])
        if found.setdefault(name, value) != value:
            raise ParameterError(f"{option} gives {name!r} two values. Keep one.")
    return found


def _value(text: str) -> Any:
    """A number, list or dict as Python writes it; anything else is text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def make_estimator(learner: str, settings: Sequence[str] | None = None, *, regression: bool = False) -> "Estimator":
    estimator = learner_class(learner, regression=regression)()
    # A base learner is chosen before its own parameters are set.
    for key, text in sorted(pairs(settings, "--set").items(), key=lambda pair: pair[0].count("__")):
        name, known = key.replace("-", "_"), estimator.get_params()
        owner = name.rpartition("__")[0]
        if name not in known:
            if owner.endswith("estimator") and known.get(owner, "") is None:
                raise ParameterError(f"--set {key} needs a base learner. Add, for example, --set {owner}=cart.")
            raise ParameterError(f"The learner {learner!r} has no parameter {key!r}. {suggestion(name, list(known))}")
        value = _value(text)
        if name.rpartition("__")[2] == "estimator" and value is not None:
            value = learner_class(text, regression=regression)()
        estimator.set_params(**{name: value})
    estimator.check_parameters()
    return estimator


def parse_costs(texts: Sequence[str] | None, classes: "tuple[Label, ...]") -> "dict[tuple[Label, Label], float] | None":
    """Read each ACTUAL:PREDICTED=N. The classes settle where to split, since their names may hold either sign."""
    from rulewood.table.targets import class_position

    if not texts:
        return None
    if not classes:
        raise ParameterError("--cost prices errors between classes, so it does not apply to regression. Leave it out.")
    costs = {}
    for text in texts:
        pair, _, amount = text.rpartition("=")
        cost = _value(amount.strip())
        if ":" not in pair or type(cost) not in (int, float) or not 0 <= cost < math.inf:
            raise ParameterError(f"--cost {text!r} is not ACTUAL:PREDICTED=N, with N a number of 0 or more.")
        for colon in (place for place, sign in enumerate(pair) if sign == ":"):
            actual, predicted = (class_position(name, classes) for name in (pair[:colon], pair[colon + 1 :]))
            if actual is not None and predicted is not None:
                costs[classes[actual], classes[predicted]] = cost
                break
        else:
            raise ParameterError(f"--cost {text!r} does not name two classes. They are {listing(classes)}.")
    return costs
