"""An ensemble as text: how it decides, what it relies on, and its members for as long as they fit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from rulewood.explain.tree_text import tree_lines
from rulewood.explain.wording import counted, level_label, name_text
from rulewood.models.committee import Committee
from rulewood.models.foreign import Foreign
from rulewood.models.forest import Forest
from rulewood.models.members import tree_at
from rulewood.models.model import Model

_LINES_BY_DEFAULT = 500
_MOST_COLUMNS = 10
_FEWEST_LINES_FOR_A_MEMBER = 4
_COMBINING = {
    "mean": "The answer is the mean of the members' answers.",
    "vote": "Each member votes for one class. The probabilities are shares of the vote.",
    "median": "The answer is the median of the members' predictions, weighted by their votes.",
}

ShapeLines = Callable[[Model, int | None], Iterable[str]]


def ensemble_lines(model: Model, shape: Forest | Committee, max_lines: int | None, lines_of: ShapeLines) -> list[str]:
    """``lines_of`` gives the text of a member. All of a big ensemble is unreadable, so there is always a limit."""
    n_members = shape.n_trees if isinstance(shape, Forest) else len(shape.members)
    amount, unit = shape.size()
    sizes = [counted(n_members, "tree" if isinstance(shape, Forest) else "member")]
    sizes += [f"{amount:,} {unit}"] * (unit in ("leaves", "conditions") and amount > 1)
    sizes.append(counted(model.totals.sum(), "training row"))
    lines = [f"{model.learner} for {name_text(model.schema.target)}: {', '.join(sizes)}", _combining(model, shape)]
    lines += [*_measurements(model), *_importances(model)]
    room, n_shown = (_LINES_BY_DEFAULT if max_lines is None else max_lines) - len(lines), 0
    notes: dict[str, None] = {}
    while n_shown < n_members and room >= _FEWEST_LINES_FOR_A_MEMBER:
        if isinstance(shape, Forest):
            title, text = _tree_text(model, shape, n_shown, room - 2)
        else:
            title, text = _member_text(model, shape, n_shown, room - 2, lines_of)
        body = list(takewhile(bool, text))
        notes |= dict.fromkeys(text)  # A tree's footnotes, which are said once for all.
        lines += ["", title + _round_text(model, n_shown, n_members), *(f"  {line}" for line in body)]
        room, n_shown = room - len(body) - 2, n_shown + 1
    if n_shown < n_members:
        notes[f"Cut to fit: {n_members - n_shown:,} of {counted(n_members, 'member')} are not shown."] = None
    return [*lines, "", *notes] if notes else lines


def _is_boosted(model: Model, forest: Forest) -> bool:
    """Whether its trees are steps from a starting score, and not answers in themselves."""
    return forest.link != "identity" or bool(forest.bias.any()) or "training_losses" in model.record


def _combining(model: Model, shape: Forest | Committee) -> str:
    if isinstance(shape, Committee):
        return _COMBINING[shape.combine]
    if not _is_boosted(model, shape):
        return _COMBINING["vote" if "votes" in model.record else "mean"].replace("member", "tree")
    names = [level_label(name) for name in model.schema.class_names]
    if shape.link == "softmax":
        starts = ", ".join(f"{name} {bias:.6g}" for name, bias in zip(names, shape.bias, strict=True))
        return f"Each class's score is its start ({starts}) plus a leaf of each of its trees. A softmax follows."
    subject = f"The log odds of {names[1]} are" if shape.link == "logistic" else "The prediction is"
    return f"{subject} {shape.bias[0]:.6g} plus a leaf of each tree."


def _measurements(model: Model) -> Iterator[str]:
    record, regression = model.record, model.schema.is_regression
    for score in record.get("oob_score", np.zeros(0)).ravel()[:1]:
        yield f"Out-of-bag {'R squared' if regression else 'accuracy'}: {score:.4f}"
    if (losses := record.get("validation_losses", np.zeros(0))).size:
        yield f"Least held-out loss: {losses.min():.4g}, in round {losses.argmin() + 1:,} of {losses.size:,} tried"


def _importances(model: Model) -> Iterator[str]:
    shares = model.record.get("importances", np.zeros(0))
    ranked = [column for column in np.argsort(-shares, kind="stable")[:_MOST_COLUMNS] if shares[column] > 0]
    if ranked:
        yield ""
        yield "Columns by share of the gain:"
        yield from (f"  {shares[column]:6.1%}  {name_text(model.schema.names[column])}" for column in ranked)


def _round_text(model: Model, member: int, n_members: int) -> str:
    errors, votes = (model.record.get(name, np.zeros(0)) for name in ("estimator_errors", "votes"))
    recorded = errors.shape == votes.shape == (n_members,)
    return f" (error {errors[member]:.4g}, vote {votes[member]:.4g})" if recorded else ""


def _tree_text(model: Model, forest: Forest, position: int, room: int) -> tuple[str, Iterator[str]]:
    tree, title, schema = tree_at(forest, position), f"Tree {position + 1:,}", model.schema
    if _is_boosted(model, forest) or tree.values.shape[1] != schema.n_outputs:
        if forest.link == "softmax":
            title += f", for {level_label(schema.class_names[forest.first_score[position]])}"
        model = replace(model, schema=replace(schema, classes=()))
    elif schema.is_regression:
        tree = replace(tree, values=tree.values * forest.n_trees)
    return title, islice(tree_lines(replace(model, costs=None), tree, room), 2, None)


def _member_text(
    model: Model, committee: Committee, position: int, room: int, lines_of: ShapeLines
) -> tuple[str, Iterator[str]]:
    member, title = committee.members[position], f"Member {position + 1:,}"
    if isinstance(member, Foreign):
        return title, iter([" ".join(repr(member.estimator).split())])
    text = iter(lines_of(replace(model, shape=member, costs=None, record={}), room))
    if isinstance(member, Forest) and member.is_single_tree:
        return title, islice(text, 2, None)
    return title, filter(None, islice(text, 1, None))
