"""Any model as text."""

from collections.abc import Iterable

import numpy as np

from rulewood.explain.ensemble_text import ensemble_lines
from rulewood.explain.network_text import belief_lines, network_lines
from rulewood.explain.rule_text import rule_lines
from rulewood.explain.tree_text import tree_lines
from rulewood.explain.wording import level_label, number_text
from rulewood.models.beliefs import Beliefs
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet


def describe(model: Model, max_lines: int | None = None) -> str:
    """With ``max_lines``, the body is cut to about that many lines, and the text says so."""
    return "\n".join([*_shape_lines(model, max_lines), *_cost_lines(model)])


def _shape_lines(model: Model, max_lines: int | None) -> Iterable[str]:
    shape = model.shape
    if isinstance(shape, Forest) and shape.is_single_tree:
        return tree_lines(model, shape, max_lines)
    if isinstance(shape, Forest | Committee):
        return ensemble_lines(model, shape, max_lines, _shape_lines)
    if isinstance(shape, RuleSet):
        return rule_lines(model, shape, max_lines)
    if isinstance(shape, Network):
        return network_lines(model, shape, max_lines)
    if isinstance(shape, Beliefs):
        return belief_lines(model, shape, max_lines)
    raise TypeError(f"No text for a {type(shape).__name__}")


def _cost_lines(model: Model) -> Iterable[str]:
    if model.costs is not None:
        names = [level_label(name) for name in model.schema.class_names]
        for actual, predicted in np.argwhere(model.costs != 1 - np.eye(len(names))):
            cost = model.costs[actual, predicted]
            yield f"Cost of predicting {names[predicted]} when it is {names[actual]}: {number_text(cost)}"
