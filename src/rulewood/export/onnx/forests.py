"""Trees in ONNX: its own operator where a row reaches one leaf, and products of gates where it can spread."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto

from rulewood.export.onnx.graph import INT64, ML, Graph
from rulewood.export.trees import Trees
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Longs

_AT_MOST, _AMONG = 0, 6  # TreeEnsemble's modes.


def forest_scores(graph: Graph, forest: Forest) -> str:
    return reduce(
        lambda left, right: graph.op("Add", left, right),
        _terms(graph, Trees(forest, graph.schema)),
        graph.repeated(forest.bias),
    )


def _terms(graph: Graph, trees: Trees) -> Iterator[str]:
    forest, tables, plain = trees.forest, [], []
    n_scores, width = len(forest.bias), forest.values.shape[1]
    weights = np.zeros(len(forest.split))

    def padded(values: Floats, offset: int) -> Floats:
        return np.pad(values, ((0, 0), (offset, n_scores - width - offset)))

    for tree, offset in enumerate(forest.first_score.tolist()):
        nodes = slice(trees.bounds[tree], trees.bounds[tree + 1])
        if trees.spreads(tree):
            for masses, values in _masses(graph, trees, tree):
                yield graph.op("MatMul", masses, padded(values, offset))
            continue
        plain.append(tree)
        numbers, values = trees.distinct_values(tree)
        if width == 1:
            weights[nodes] = values[numbers, 0]
        else:  # A leaf of this operator holds one number, so that is the place of its values in a table.
            weights[nodes] = numbers
            tables.append(padded(values, offset))
    if tables:
        places = graph.op("Cast", _ensemble(graph, forest, plain, range(len(plain)), len(plain), weights), to=INT64)
        yield from (graph.op("Gather", table, graph.pick(places, tree)) for tree, table in enumerate(tables))
    elif plain:
        yield _ensemble(graph, forest, plain, forest.first_score[plain], n_scores, weights)


def _masses(graph: Graph, trees: Trees, tree: int) -> Iterator[tuple[str, Floats]]:
    """At each depth, each row's share in each leaf, and the leaves' values."""
    nodes, masses = [trees.bounds[tree]], graph.repeated([1.0])
    while inner := [(place, node) for place, node in enumerate(nodes) if trees.split[node] != LEAF]:
        conditions = [condition for _, node in inner for condition in trees.conditions(trees.split[node])]
        shares = [share for _, node in inner for share in trees.shares(node)]
        parents = [place for place, node in inner for _ in trees.children(node)]
        gaps = {place: trees.gap(node) if trees.spreads_at(node) else None for place, node in inner}
        gates = graph.gates(conditions, shares, [gaps[parent] for parent in parents])
        masses = graph.op("Mul", graph.pick(masses, parents), gates)
        nodes = [child for _, node in inner for child in trees.children(node)]
        if leaves := [place for place, node in enumerate(nodes) if trees.split[node] == LEAF]:
            yield graph.pick(masses, leaves), np.array([trees.value(nodes[place]) for place in leaves])


def _ensemble(graph: Graph, forest: Forest, trees: list[int], targets: Any, n_targets: int, weights: Floats) -> str:
    """One TreeEnsemble, in which each of ``trees`` adds its leaf's weight to its target. ``weights`` are by node.

    The operator's nodes have two branches, so a wider split is a chain of them. A tree of one leaf needs a node too.
    """
    splits, target_of = forest.splits, np.full(forest.n_trees, -1)
    target_of[trees] = targets
    target_of = np.repeat(target_of, np.diff(forest.roots, append=len(forest.split)))
    is_leaf, roots, links = forest.split == LEAF, forest.roots[trees], _Links.of(splits)
    leaves, inner = (np.flatnonzero((target_of >= 0) & kind) for kind in (is_leaf, ~is_leaf))
    sizes, lone = np.diff(links.start)[forest.split[inner]], roots[is_leaf[roots]]
    number = np.zeros(len(is_leaf), np.int64)
    number[leaves], number[inner] = np.arange(len(leaves)), np.cumsum(sizes) - sizes
    node = np.repeat(inner, sizes)
    split, place = forest.split[node], np.arange(len(node))
    link = links.start[split] + place - number[node]
    goes_on, on_levels = link + 1 < links.start[split + 1], np.isnan(splits.threshold[split])
    passed, failed = forest.child[node] + links.branch[link], forest.child[node] + links.rest[split]
    slots = np.zeros(len(graph.schema.columns), np.int64)
    slots[list(graph.slots)] = list(graph.slots.values())
    fields = {  # The operator's nodes for the splits, and those for the lone leaves.
        "featureids": (slots[splits.column[split]], 0),
        "modes": (np.where(on_levels, _AMONG, _AT_MOST), _AT_MOST),
        "splits": (np.where(on_levels, 0, splits.threshold[split]), 0),
        "missing_value_tracks_true": (splits.missing[split] == links.branch[link], 0),
        "trueleafs": (is_leaf[passed], 1),
        "truenodeids": (number[passed], number[lone]),
        "falseleafs": (is_leaf[failed] & ~goes_on, 1),
        "falsenodeids": (np.where(goes_on, place + 1, number[failed]), number[lone]),
    }
    lists: dict[str, Any] = {
        f"nodes_{name}": np.append(own, np.zeros(len(lone), np.int64) + more) for name, (own, more) in fields.items()
    }
    number[lone] = len(node) + np.arange(len(lone))
    lists |= {"tree_roots": number[roots], "leaf_targetids": target_of[leaves]}
    tensors = {"nodes_modes": lists.pop("nodes_modes").astype(np.uint8), "nodes_splits": lists.pop("nodes_splits")}
    if on_levels.any():
        tensors["membership_values"] = np.concatenate([links.levels[at] for at in link[on_levels].tolist()])
    output = graph.op(
        "TreeEnsemble", graph.matrix, domain=ML, n_targets=n_targets, leaf_weights=weights[leaves], **tensors
    )
    for name, numbers in lists.items():  # The helper would look at the type of each number.
        graph.nodes[-1].attribute.add(name=name, type=AttributeProto.INTS, ints=numbers.tolist())
    return output


class _Links(NamedTuple):
    """Each split as a chain of tests, each for one branch. A row that passes none takes the split's ``rest``."""

    start: Longs
    branch: Longs
    levels: dict[int, Floats]
    """For a link that tests a category, the codes that pass and then NaN."""
    rest: Longs

    @classmethod
    def of(cls, splits: Splits) -> "_Links":
        on_levels, sizes = np.isnan(splits.threshold), np.ones(len(splits.column), np.int64)
        chains = {}
        for split in np.flatnonzero(on_levels).tolist():
            listed = slice(*splits.level_start[split : split + 2])
            codes, branches = splits.level_code[listed], splits.level_branch[listed]
            order = np.argsort(branches, kind="stable")
            present, firsts = np.unique(branches[order], return_index=True)
            groups = zip(present.tolist(), np.split(codes[order], firsts[1:]), strict=False)
            rest = splits.missing[split]
            chains[split] = [(branch, own) for branch, own in groups if branch != rest] or [
                (rest, np.zeros(1, np.int32))
            ]
            sizes[split] = len(chains[split])
        start = np.append(0, np.cumsum(sizes))
        links = cls(start, np.zeros(start[-1], np.int64), {}, np.where(on_levels, splits.missing, 1))
        for split, chain in chains.items():
            for link, (branch, codes) in enumerate(chain, start[split]):
                links.branch[link], links.levels[link] = branch, np.append(codes, np.nan)
        return links
