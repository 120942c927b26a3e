"""C4.5's pruning: subtrees give way to a leaf, or to their heaviest branch, where that has fewer estimated errors."""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.trees.gain_splits import SMALL
from rulewood.learn.trees.grower import with_room
from rulewood.learn.trees.partition import SMALLEST_SHARE
from rulewood.learn.trees.tree import Tree
from rulewood.models.splits import branch_of
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint, parallel_map, thread_count
from rulewood.table.dataset import Dataset

ALLOWANCE = 0.1
"""The simpler choice wins unless it is worse by more than this many errors."""

_ROWS_WORTH_A_THREAD = 5_000
_MOST_BRANCHES_TO_SHARE = 128  # Each takes a copy of the rows that spread.

# A frame's task: send rows down and prune below; start a trial of the heaviest branch; go on with it; choose.
_ENTER, _START_TRIAL, _TRIAL, _DECIDE = range(4)
# A node's rows are two stretches of the stack; the second is weighted by ``share``. The stack is free from ``top``.
_FRAME = np.dtype(
    [(name, "i8") for name in ("task", "node", "start", "stop", "also_start", "also_stop", "top")] + [("share", "f8")]
)


class Pessimism(NamedTuple):
    confidence: float
    deviate: float

    @classmethod
    def at(cls, confidence: float) -> "Pessimism":
        return cls(float(confidence), NormalDist().inv_cdf(1 - confidence))


@kernel
def estimated_errors(weight: float, errors: float, pessimism: Pessimism) -> float:
    """The upper confidence limit on a leaf's errors: exact for none, Wilson's from one up, and a blend between."""
    if weight < SMALL:
        return 0.0
    counted, z = max(errors, 1.0), pessimism.deviate
    extra = max(weight - counted, 0.0)
    if counted + 0.5 < weight:
        rate = (counted + 0.5) / weight
        spread = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        extra = weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight) - counted
    if errors < 1:
        flawless = weight * -math.expm1(math.log(pessimism.confidence) / weight)
        extra = flawless + errors * (extra - flawless)
    return errors + extra


def collapsed(tree: Tree) -> Tree:
    """Without the subtrees that get no fewer training rows right than a leaf would."""
    as_leaf = tree.leaf_errors(regression=False)
    as_subtree = np.where(tree.split == LEAF, as_leaf, 0.0)
    _sum_upwards(tree.parent, as_subtree)
    return tree.without(as_subtree >= as_leaf - 1e-3)


@kernel
def _sum_upwards(parent: Ints, amounts: Floats) -> None:
    for node in range(parent.size - 1, 0, -1):
        amounts[parent[node]] += amounts[node]


class _Stack(NamedTuple):
    frames: NDArray[Any]
    rows: Ints
    weights: Floats
    height: Longs
    trial: Floats
    """The errors that the trial in hand has run up, and how many it may."""
    tally: Floats
    part_of: Ints
    cursor: Longs
    part_weight: Floats


class _Pruning(NamedTuple):
    values: Floats
    labels: Ints
    pessimism: Pessimism
    raising: bool
    has_gaps: bool
    estimate: Floats
    """For each node, the estimated errors of its subtree as pruned so far."""


class _Branch(NamedTuple):
    node: int
    rows: Ints
    weights: Floats


def pruned(tree: Tree, data: Dataset, confidence: float, *, raising: bool, n_jobs: int | None) -> Tree:
    """Prune in place, children first, and return what is left. Threads take the subtrees below the top few nodes."""
    job, root = _begin(tree, data, confidence, raising)
    top: list[_Branch] = []
    below = [root]
    while len(top) < 4 * (thread_count(n_jobs) - 1) and len(below[0].rows) > _ROWS_WORTH_A_THREAD:
        split = tree.split[below[0].node]
        if split == LEAF or tree.splits.n_branches[split] > _MOST_BRANCHES_TO_SHARE:
            break
        top.append(below.pop(0))
        below += _open(tree, job, top[-1])
        below.sort(key=lambda branch: -len(branch.rows))
    parallel_map(lambda branch: _finish(tree, job, branch, _ENTER), below, n_jobs)
    for branch in reversed(top):
        _finish(tree, job, branch, _START_TRIAL)
    return tree.without()


class Decision(NamedTuple):
    """What pruning made of one subtree, and the estimated errors that it compared."""

    path: list[tuple[int, int]]
    """The split and the branch at each node above it."""
    totals: Floats
    as_leaf: float
    as_subtree: float
    as_branch: float
    """With its heaviest branch in its place: infinite if not tried, and where it lost, only what it had run up."""
    outcome: Literal["leaf", "raised", "kept"]


def decisions(tree: Tree, data: Dataset, confidence: float, *, raising: bool) -> Iterator[Decision]:
    """Prune in place as ``pruned`` does, but a frame at a time, for those who want to watch."""
    job, root = _begin(tree, data, confidence, raising)
    stack = _new_stack(tree, root, _ENTER)
    while height := stack.height[0]:
        frames = stack.frames[:height]
        if frames["task"][-1] != _DECIDE:
            stack = _advance(tree, job, stack, 1)
            continue
        line = [*frames["node"][frames["task"] == _START_TRIAL].tolist(), node := int(frames["node"][-1])]
        path = [(int(tree.split[above]), below - int(tree.child[above])) for above, below in pairwise(line)]
        split, errors = (
            tree.split[node],
            (job.estimate[node], job.estimate[_children(tree, node)].sum(), stack.trial[0]),
        )
        stack = _advance(tree, job, stack, 1)
        outcome: Any = "leaf" if tree.split[node] == LEAF else "kept" if tree.split[node] == split else "raised"
        yield Decision(path, tree.totals[node].copy(), *errors, outcome)


def _children(tree: Tree, node: int) -> slice:
    return slice(tree.child[node], tree.child[node] + tree.splits.n_branches[tree.split[node]])


def _begin(tree: Tree, data: Dataset, confidence: float, raising: bool) -> tuple[_Pruning, _Branch]:
    has_gaps = any(data.schema.columns[column].has_gaps for column in np.unique(tree.splits.column))
    job = _Pruning(data.values, data.y, Pessimism.at(confidence), raising, has_gaps, np.zeros(len(tree.split)))
    return job, _Branch(0, np.arange(data.n_rows, dtype=np.int32), data.weights)


def _new_stack(tree: Tree, branch: _Branch, task: int) -> _Stack:
    n_rows, n_parts = len(branch.rows), int(tree.splits.n_branches.max(initial=0)) + 2
    frames = np.array([(task, branch.node, 0, n_rows, 0, 0, n_rows, 1.0)], dtype=_FRAME)
    scratch = np.empty(tree.totals.shape[1]), np.empty(n_rows, np.int32), np.empty(n_parts, np.int64), np.empty(n_parts)
    return _Stack(frames, branch.rows, branch.weights, np.ones(1, np.int64), np.zeros(2), *scratch)


def _advance(tree: Tree, job: _Pruning, stack: _Stack, budget: int) -> _Stack:
    height = int(stack.height[0])
    needed = int(stack.frames["top"][height - 1]) + 3 * len(stack.part_of)
    frames = with_room(stack.frames, height + 64 + len(stack.cursor))
    stack = stack._replace(frames=frames, rows=with_room(stack.rows, needed), weights=with_room(stack.weights, needed))
    _prune_some(tree, job, stack, budget)
    return stack


def _finish(tree: Tree, job: _Pruning, branch: _Branch, task: int) -> None:
    stack = _new_stack(tree, branch, task)
    while stack.height[0]:
        checkpoint()
        stack = _advance(tree, job, stack, 5_000_000)


def _open(tree: Tree, job: _Pruning, branch: _Branch) -> Iterator[_Branch]:
    """Enter one node, and give each child its own copy of its rows."""
    stack = _advance(tree, job, _new_stack(tree, branch, _ENTER), 1)
    for _, node, start, stop, also_start, also_stop, _, share in stack.frames[1 : stack.height[0]].tolist():
        own, also = slice(start, stop), slice(also_start, also_stop)
        weights = np.concatenate([stack.weights[own], stack.weights[also] * share])
        yield _Branch(node, np.concatenate([stack.rows[own], stack.rows[also]]), weights)


@kernel
def _prune_some(tree: Tree, job: _Pruning, stack: _Stack, budget: int) -> None:
    """Work through frames until about ``budget`` rows have moved or room runs out."""
    while stack.height[0] and budget > 0:
        frame = stack.frames[stack.height[0] - 1]
        task, node = frame["task"], frame["node"]
        size = frame["stop"] - frame["start"] + frame["also_stop"] - frame["also_start"]
        if stack.height[0] + stack.cursor.size > stack.frames.size or frame["top"] + size > stack.rows.size:
            return
        budget -= size + 1
        if task == _ENTER:
            job.estimate[node] = _errors_as_leaf(job, stack, frame, tree.totals[node], False)
            if tree.split[node] == LEAF:
                stack.height[0] -= 1
            else:
                frame["task"] = _START_TRIAL
                stack.height[0] += 1
                _send_down(tree, job, stack, frame, _ENTER)
        elif task == _START_TRIAL:
            _start_trial(tree, job, stack, frame)
        elif task == _DECIDE:
            _decide(tree, job, stack, frame)
        elif stack.trial[0] > stack.trial[1] or (size == 0 and job.has_gaps):
            stack.height[0] -= 1
        elif tree.split[node] != LEAF and size:
            _send_down(tree, job, stack, frame, _TRIAL)
        else:
            stack.height[0] -= 1
            if job.has_gaps:
                stack.trial[0] += _errors_as_leaf(job, stack, frame, stack.tally, False)
            elif size:
                for label in range(stack.tally.size):
                    stack.tally[label] = tree.totals[node, label]
                stack.trial[0] += _errors_as_leaf(job, stack, frame, stack.tally, True) - job.estimate[node]


@kernel
def _errors_as_leaf(job: _Pruning, stack: _Stack, frame: Any, tally: Floats, adding: bool) -> float:
    for label in range(0 if adding else tally.size):
        tally[label] = 0.0
    for place in range(frame["start"], frame["stop"]):
        tally[job.labels[stack.rows[place]]] += stack.weights[place]
    for place in range(frame["also_start"], frame["also_stop"]):
        tally[job.labels[stack.rows[place]]] += stack.weights[place] * frame["share"]
    weight, most = 0.0, 0.0
    for count in tally:
        weight, most = weight + count, max(most, count)
    return estimated_errors(weight, weight - most, job.pessimism)


@kernel
def _send_down(tree: Tree, job: _Pruning, stack: _Stack, frame: Any, task: int) -> None:
    """Copy a frame's rows to its ``top`` as ``[spread | branch 0 | ...]``, and swap the top frame for the children."""
    split, first_child, top = tree.split[frame["node"]], tree.child[frame["node"]], frame["top"]
    n_branches, cells = tree.splits.n_branches[split], job.values[tree.splits.column[split]]
    start, n_own, share = frame["start"], frame["stop"] - frame["start"], frame["share"]
    also, size = frame["also_start"] - n_own, n_own + frame["also_stop"] - frame["also_start"]
    for part in range(n_branches + 1):
        stack.cursor[part], stack.part_weight[part] = 0, 0.0
    for index in range(size):
        place = start + index if index < n_own else also + index
        stack.part_of[index] = part = branch_of(tree.splits, split, cells[stack.rows[place]]) + 1
        stack.cursor[part] += 1
        stack.part_weight[part] += stack.weights[place] * (1.0 if index < n_own else share)
    first, known, n_spread = top, 0.0, stack.cursor[0]
    for part in range(n_branches + 1):
        first, stack.cursor[part] = first + stack.cursor[part], first
        known += stack.part_weight[part] * (part > 0)
    for index in range(size):
        place, part = start + index if index < n_own else also + index, stack.part_of[index]
        stack.rows[stack.cursor[part]] = stack.rows[place]
        stack.weights[stack.cursor[part]] = stack.weights[place] * (1.0 if index < n_own else share)
        stack.cursor[part] += 1
    for branch in range(n_branches):
        below = stack.frames[stack.height[0] - 1 + branch]
        below["task"], below["node"], below["top"] = task, first_child + branch, top + size
        below["start"], below["stop"] = stack.cursor[branch], stack.cursor[branch + 1]
        below["share"] = stack.part_weight[branch + 1] / known if known > SMALL else 1 / n_branches
        below["also_start"], below["also_stop"] = top, top + n_spread * (below["share"] > SMALLEST_SHARE)
    stack.height[0] += n_branches - 1


@kernel
def _compare_children(tree: Tree, job: _Pruning, node: int) -> tuple[float, int]:
    """The children's estimated errors, and the last of the heaviest of them."""
    errors, heaviest, most = 0.0, 0, 0.0
    for child in range(tree.child[node], tree.child[node] + tree.splits.n_branches[tree.split[node]]):
        errors += job.estimate[child]
        weight = 0.0
        for count in tree.totals[child]:
            weight += count
        if weight > most - SMALL:
            heaviest, most = child, weight
    return errors, heaviest


@kernel
def _start_trial(tree: Tree, job: _Pruning, stack: _Stack, frame: Any) -> None:
    """Stack a trial of the heaviest branch on all of the node's rows. It stops once it has lost."""
    errors, heaviest = _compare_children(tree, job, frame["node"])
    frame["task"], stack.trial[0], stack.trial[1] = _DECIDE, math.inf, errors + ALLOWANCE + SMALL
    if not job.raising or tree.split[heaviest] == LEAF:
        return
    trial, stack.trial[0] = stack.frames[stack.height[0]], 0.0
    stack.frames[stack.height[0]] = frame
    stack.height[0] += 1
    trial["task"], trial["node"] = _TRIAL, heaviest
    if not job.has_gaps:
        # No share can shift, so the branch's own rows stay where they are and only the others need to move.
        split, size = tree.split[frame["node"]], 0
        cells, branch = job.values[tree.splits.column[split]], heaviest - tree.child[frame["node"]]
        for place in range(frame["start"], frame["stop"]):
            stack.rows[frame["top"] + size], stack.weights[frame["top"] + size] = (
                stack.rows[place],
                stack.weights[place],
            )
            size += branch_of(tree.splits, split, cells[stack.rows[place]]) != branch
        trial["start"], trial["stop"], trial["top"] = frame["top"], frame["top"] + size, frame["top"] + size
        stack.trial[0] = job.estimate[heaviest]


@kernel
def _decide(tree: Tree, job: _Pruning, stack: _Stack, frame: Any) -> None:
    node = frame["node"]
    as_subtree, heaviest = _compare_children(tree, job, node)
    if job.estimate[node] <= min(as_subtree, stack.trial[0]) + ALLOWANCE + SMALL:
        tree.split[node] = LEAF
    elif stack.trial[0] <= stack.trial[1]:
        tree.split[node], tree.child[node], frame["task"] = tree.split[heaviest], tree.child[heaviest], _ENTER
        return
    else:
        job.estimate[node] = as_subtree
    stack.height[0] -= 1
