"""Any model as a picture."""

from typing import Any

import numpy as np

from rulewood.explain.one_row import one_row
from rulewood.explain.pictures.drawing import Direction
from rulewood.explain.pictures.ensemble import ensemble_picture, evidence_picture
from rulewood.explain.pictures.network import beliefs_picture, network_picture
from rulewood.explain.pictures.picture import Picture
from rulewood.explain.pictures.rules import rules_picture
from rulewood.explain.pictures.tree import tree_picture
from rulewood.explain.reasons.reasoner import Reasoner
from rulewood.explain.reasons.sentences import Rows, gaps_of
from rulewood.models.beliefs import Beliefs
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Ints
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.limits import MAX_PICTURE_ITEMS

_LEAVES, _RULES, _COLUMNS, _VARIABLES = 20, 25, 12, 60
_LEAVES_OF_A_WHOLE_TREE = 32


def plot(
    model: Model,
    row: Any = None,
    max_depth: int | None = None,
    max_items: int | None = None,
    direction: Direction | None = None,
    given: Ints | None = None,
) -> Picture:
    """``given`` is the evidence for a ``Beliefs``: the states of one case."""
    _check_options(max_depth, max_items, direction)
    shape, values, reason = model.shape, None, None
    is_tree = isinstance(shape, Forest) and shape.is_single_tree
    if row is not None:
        scoring = one_row(model, row)
        values, outputs = scoring.values, model.outputs(scoring.values)
        if not (is_tree or isinstance(shape, RuleSet)):
            return evidence_picture(model, Rows(values, gaps_of(scoring, model.schema), outputs), max_items or _COLUMNS)
        reason = Reasoner(model)(scoring, outputs)[0]
    if isinstance(shape, Forest) and is_tree:
        is_bounded = max_depth is not None or shape.n_leaves <= _LEAVES_OF_A_WHOLE_TREE
        max_leaves = max_items or (MAX_PICTURE_ITEMS if is_bounded else _LEAVES)
        return tree_picture(model, shape, max_depth, max_leaves, direction, values, reason)
    if isinstance(shape, RuleSet):
        return rules_picture(model, shape, max_items or _RULES, values, reason)
    if isinstance(shape, Network):
        return network_picture(model, shape, max_items or _COLUMNS, direction)
    if isinstance(shape, Beliefs):
        return beliefs_picture(model, shape, given, max_items or _VARIABLES, direction)
    if isinstance(shape, Forest | Committee):
        return ensemble_picture(model, shape, max_items or _COLUMNS)
    raise TypeError(f"No picture for a {type(shape).__name__}")


def _check_options(max_depth: Any, max_items: Any, direction: Any) -> None:
    for name, value, low, high in (("max_depth", max_depth, 0, 2**31), ("max_items", max_items, 1, MAX_PICTURE_ITEMS)):
        if value is not None and not (isinstance(value, int | np.integer) and low <= value <= high):
            raise ParameterError(f"{name} is {value!r}. Give a whole number from {low} to {high:,}, or None.")
    if direction not in (None, "down", "right"):
        raise ParameterError(f"direction is {direction!r}. Give 'down', 'right' or None.")
