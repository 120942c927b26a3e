"""ID3, C4.5 and CART: how each chooses a test, the growth, and the pruning."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from rulewood.assess.blocks import Block, Heading, Table
from rulewood.assess.steps.growth import Growth, branches
from rulewood.assess.steps.lesson import Lesson, count_text, exact, figure
from rulewood.explain.wording import counted
from rulewood.learn.trees import pessimistic
from rulewood.learn.trees.cart import collapse_points
from rulewood.learn.trees.tree import Tree
from rulewood.models.walk import LEAF

_GAIN = (
    "Info(D) is the entropy of the classes in bits, and Info(a, b) that of a branch with those class counts. "
    "Info_A(D) is its mean over the branches of attribute A, and gain = Info(D) - Info_A(D)."
)
_GAPS = "Where values are missing, the gain is worked out on the known rows and multiplied by their share."
_OUTCOMES = {"leaf": "prune to a leaf", "raised": "raise the heaviest branch", "kept": "keep"}


def id3_steps(lesson: Lesson) -> Iterator[Block]:
    yield f"{_GAIN} The attribute of most gain wins."
    yield from _gaps(lesson)
    yield from Growth(lesson).blocks()
    yield from lesson.result()


def c45_steps(lesson: Lesson) -> Iterator[Block]:
    yield (
        f"{_GAIN} Split info is the entropy of the branches' sizes, and gain ratio = gain / split info. "
        "Of the attributes with at least the mean gain, the one of best ratio wins. "
        f"A test needs two branches of {counted(lesson.estimator.min_samples_leaf, 'row')} or more."
    )
    if not lesson.data.schema.n_levels.all():
        yield "A cut of a number pays a price out of its gain: log2(the number of possible cuts) / rows."
    yield from _gaps(lesson)
    growth = Growth(lesson)
    yield from growth.blocks()
    yield Heading("Pruning")
    tree = pessimistic.collapsed(growth.tree)
    if (n_leaves := _n_leaves(tree)) < _n_leaves(growth.tree):
        yield (
            "A subtree that gets no more training rows right than a leaf would is collapsed first. "
            f"That leaves {n_leaves:,} of the {_n_leaves(growth.tree):,} leaves."
        )
    if not lesson.estimator.prune or n_leaves == 1:
        yield "There is nothing to prune." if lesson.estimator.prune else "Pruning is off."
    else:
        yield from _pessimistic_pruning(lesson, tree)
    yield from lesson.result()


def cart_steps(lesson: Lesson) -> Iterator[Block]:
    growth = Growth(lesson)
    name = growth.measure
    yield (
        f"Each test has two sides. {name}(a, b) is the impurity of a side with those class counts, {name}_A(D) is the "
        f"mean over both sides, and drop = {name}(D) - {name}_A(D). The largest drop wins. "
        "For a number, or a category of many levels, only its best split is listed."
    )
    yield from growth.blocks()
    yield Heading("Pruning")
    if not lesson.estimator.prune or len(growth.tree.split) == 1:
        yield "There is nothing to prune." if lesson.estimator.prune else "Pruning is off."
    else:
        yield from _weakest_links(lesson, growth.tree)
    yield from lesson.result()


def _gaps(lesson: Lesson) -> list[str]:
    return [_GAPS] * any(column.has_gaps for column in lesson.data.schema.columns)


def _n_leaves(tree: Tree) -> int:
    return int(np.count_nonzero(tree.split == LEAF))


def _place(lesson: Lesson, tree: Tree, path: list[tuple[int, int]]) -> str:
    return lesson.where(branches(tree, split, lesson.data)[branch] for split, branch in path)


def _pessimistic_pruning(lesson: Lesson, tree: Tree) -> Iterator[Block]:
    confidence, raising = lesson.estimator.confidence, bool(lesson.estimator.subtree_raising)
    yield (
        f"A leaf's estimated errors are the upper confidence limit on its errors, at confidence {confidence:g}. "
        "From the bottom up, each subtree's estimate is compared with that of a leaf in its place"
        f"{', and with that of its heaviest branch in its place' * raising}. "
        f"The simpler choice wins unless it is worse by more than {pessimistic.ALLOWANCE:g}."
    )
    decisions, rows = pessimistic.decisions(tree, lesson.data, confidence, raising=raising), []
    for path, totals, as_leaf, as_subtree, as_branch, outcome in islice(decisions, lesson.max_steps):
        has_lost = math.isfinite(as_branch) and as_branch > as_subtree + pessimistic.ALLOWANCE
        counts = count_text(totals.sum()), count_text(totals.sum() - totals.max())
        estimates = figure(as_leaf), figure(as_subtree), "worse" if has_lost else figure(as_branch)
        rows.append([*counts, *estimates, _OUTCOMES[outcome], _place(lesson, tree, path)])
    yield Table(["rows", "errors", "as a leaf", "as a subtree", "as its branch", "decision", "node"], rows, left=(5, 6))
    if next(decisions, None):
        yield from lesson.cut_short(len(rows), None, "decisions")


def _weakest_links(lesson: Lesson, tree: Tree) -> Iterator[Block]:
    yield (
        "Alpha is the price of a leaf, in training error rate. A subtree becomes a leaf once alpha reaches "
        "(its errors as a leaf - its errors as a subtree) / (rows x (its leaves - 1)). The weakest links go first."
    )
    limits, chosen = collapse_points(tree, regression=False), lesson.estimator.ccp_alpha_
    is_link = (tree.split != LEAF) & ((limits < limits[tree.parent]) | (np.arange(len(limits)) == 0))
    links = sorted(np.flatnonzero(is_link).tolist(), key=lambda node: limits[node])
    errors, rows = tree.leaf_errors(regression=False), []
    for node in links[: lesson.max_steps]:
        leaves = _leaves_below(tree, node, limits)
        counts = count_text(errors[node]), count_text(errors[leaves].sum()), f"{len(leaves):,}"
        decision = _OUTCOMES["leaf" if limits[node] <= chosen else "kept"]
        rows.append([*counts, figure(limits[node]), decision, _place(lesson, tree, _path_to(tree, node))])
    yield Table(["errors as a leaf", "as a subtree", "leaves", "alpha", "decision", "node"], rows, left=(4, 5))
    yield from lesson.cut_short(len(rows), len(links), "links")
    if "pruning_path" not in lesson.model.record:
        yield f"Alpha is set to {chosen:g}."
        return
    path = lesson.model.record["pruning_path"]
    yield f"Cross-validation in {lesson.estimator.n_folds} folds chooses alpha = {figure(chosen)}:"
    best = int(np.flatnonzero(path[:, 0] == chosen)[0])
    shown = path[(first := max(0, best - (lesson.max_lines or len(path)) + 1)) :][: lesson.max_lines]
    rows = [[figure(alpha), f"{leaves:,.0f}", exact(error), figure(spread)] for alpha, leaves, error, spread in shown]
    yield Table(["alpha", "leaves", "held-out error", "standard error"], rows, left=(), marked=best - first)
    if len(shown) < len(path):
        yield f"These are {len(shown):,} of the {len(path):,} sizes."


def _leaves_below(tree: Tree, top: int, limits: np.ndarray) -> list[int]:
    """A subtree's leaves just before it goes, when the weaker links below it have gone already."""
    leaves, waiting = [], [top]
    while waiting:
        node = waiting.pop()
        if tree.split[node] == LEAF or limits[node] < limits[top]:
            leaves.append(node)
        else:
            waiting += [tree.child[node], tree.child[node] + 1]
    return leaves


def _path_to(tree: Tree, node: int) -> list[tuple[int, int]]:
    path = []
    while node:
        node, child = tree.parent[node], node
        path.append((int(tree.split[node]), int(child - tree.child[node])))
    return path[::-1]
