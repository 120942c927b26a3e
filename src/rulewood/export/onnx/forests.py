"""Trees in ONNX: its own operator where a row reaches one leaf, and products of gates where it can spread."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from rulewood.export.onnx.graph import INT64, ML, Graph
from rulewood.export.trees import Trees
from rulewood.models.condition import Condition
from rulewood.models.forest import Forest
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats

_AT_MOST, _AMONG = 0, 6  # TreeEnsemble's modes.
_Branch = tuple[bool, int]
"""Whether it leads to a leaf, and that leaf's or node's number."""


def forest_scores(graph: Graph, forest: Forest) -> str:
    return reduce(
        lambda left, right: graph.op("Add", left, right),
        _terms(graph, Trees(forest, graph.schema)),
        graph.repeated(forest.bias),
    )


def _terms(graph: Graph, trees: Trees) -> Iterator[str]:
    forest, ensemble = trees.forest, _Ensemble(graph, trees)
    tables: list[Floats] = []
    n_scores, width = len(forest.bias), forest.values.shape[1]

    def padded(values: Floats, offset: int) -> Floats:
        return np.pad(values, ((0, 0), (offset, n_scores - width - offset)))

    for tree, offset in enumerate(forest.first_score.tolist()):
        if trees.spreads(tree):
            for masses, values in _masses(graph, trees, tree):
                yield graph.op("MatMul", masses, padded(values, offset))
        elif width == 1:
            ensemble.add(tree, offset, lambda leaf: trees.value(leaf)[0])
        else:  # A leaf of this operator holds one number, so that is the place of its values in a table.
            numbers, values = trees.distinct_values(tree)
            ensemble.add(tree, len(tables), {leaf: number - 1 for leaf, number in numbers.items()}.__getitem__)
            tables.append(padded(values, offset))
    if tables:
        places = graph.op("Cast", ensemble.outputs(len(tables)), to=INT64)
        yield from (graph.op("Gather", table, graph.pick(places, tree)) for tree, table in enumerate(tables))
    elif ensemble.lists:
        yield ensemble.outputs(n_scores)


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


class _Ensemble:
    """The attributes of one TreeEnsemble. Its nodes have two branches, so a wider split is a chain of them."""

    def __init__(self, graph: Graph, trees: Trees) -> None:
        self.graph, self.trees = graph, trees
        self.lists: dict[str, list[Any]] = defaultdict(list)

    def add(self, tree: int, target: int, weight_of: Callable[[int], float]) -> None:
        trees, built = self.trees, {}
        for node in reversed(trees.nodes(tree)):
            if (split := trees.split[node]) == LEAF:
                built[node] = True, len(self.lists["leaf_weights"])
                self.lists["leaf_weights"].append(weight_of(node))
                self.lists["leaf_targetids"].append(target)
                continue
            branches = list(zip(trees.conditions(split), map(built.pop, trees.children(node)), strict=True))
            _, rest = branches.pop(1 if branches[0][0].levels is None else trees.missing[split])
            for condition, branch in reversed(branches):
                rest = rest if condition.levels == () else self._node(condition, branch, rest)
            built[node] = rest
        if (root := built[trees.bounds[tree]])[0]:
            root = self._node(Condition(next(iter(self.graph.slots)), at_most=0.0), root, root)
        self.lists["tree_roots"].append(root[1])

    def _node(self, condition: Condition, passed: _Branch, failed: _Branch) -> _Branch:
        fields = {
            "featureids": self.graph.slots[condition.column],
            "modes": _AT_MOST if condition.levels is None else _AMONG,
            "splits": condition.at_most or 0.0,
            "missing_value_tracks_true": int(condition.or_missing),
            "trueleafs": int(passed[0]),
            "truenodeids": passed[1],
            "falseleafs": int(failed[0]),
            "falsenodeids": failed[1],
        }
        for name, value in fields.items():
            self.lists[f"nodes_{name}"].append(value)
        if condition.levels is not None:
            self.lists["membership_values"] += [*condition.levels, math.nan]
        return False, len(self.lists["nodes_modes"]) - 1

    def outputs(self, n_targets: int) -> str:
        kinds = {"nodes_modes": np.uint8} | dict.fromkeys(("nodes_splits", "leaf_weights", "membership_values"), float)
        lists: dict[str, Any] = {
            name: np.array(items, kinds[name]) if name in kinds else items for name, items in self.lists.items()
        }
        return self.graph.op("TreeEnsemble", self.graph.matrix, domain=ML, n_targets=n_targets, **lists)
