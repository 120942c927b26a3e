"""TAN (Friedman, Geiger and Goldszmidt, 1997) and AODE (Webb, Boughton and Wang, 2005): one parent beside the class."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from rulewood.learn.bayes.counting import Source
from rulewood.learn.bayes.information import pair_information, relevance
from rulewood.learn.bayes.tables import PRIOR, Graph, Node, Smoothing, assemble, count_nodes, estimate
from rulewood.learn.bayes.width import CELL_BUDGET, cells_allowed
from rulewood.learn.result import Learned, as_shares
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Ints, Longs
from rulewood.table.schema import Schema

_MOST_TABLES = 20_000


def learn_tan(source: Source, variables: Variables, schema: Schema, *, smoothing: Smoothing, max_cells: int) -> Learned:
    """Three passes: single variables, pairs, and the chosen tables."""
    ranking = np.argsort(-relevance(source), kind="stable")
    pairs = pair_information(source, ranking, cells_allowed(source, max_cells))
    graph = Graph([PRIOR, *_spanning_forest(pairs.ends[np.argsort(-pairs.beyond_chance, kind="stable")], ranking)])
    return assemble(schema, variables, [graph], estimate(count_nodes(source, graph.nodes), smoothing))


def _spanning_forest(best_first: Ints, ranking: Longs) -> list[Node]:
    """The best pairs that form no cycle. Each tree's root is its first variable in ``ranking``."""
    neighbours: list[list[int]] = [[] for _ in ranking]
    if len(best_first):
        ranks = csr_array((np.arange(1.0, len(best_first) + 1), best_first.T), shape=(len(ranking),) * 2)
        for one, other in np.transpose(minimum_spanning_tree(ranks).nonzero()).tolist():
            neighbours[one].append(other)
            neighbours[other].append(one)
    nodes: dict[int, Node] = {}
    for root in ranking.tolist():
        pending = [] if root in nodes else [Node(root)]
        while pending:
            node = pending.pop()
            nodes[node.child] = node
            pending += [Node(other, (node.child,)) for other in neighbours[node.child] if other not in nodes]
    return list(nodes.values())


def learn_aode(
    source: Source, variables: Variables, schema: Schema, *, smoothing: Smoothing, max_cells: int, weighted: bool
) -> Learned:
    """Two passes. Each variable is the parent in one member; past the budget, only the most telling ones are."""
    information, n_states = relevance(source), source.n_states.astype(np.int64)
    graphs: dict[int, Graph] = {}
    n_cells, limit = 0, cells_allowed(source, max_cells)
    for parent in np.argsort(-information, kind="stable")[: max(1, _MOST_TABLES // max(1, len(n_states)))].tolist():
        paired = n_states * n_states[parent] <= limit
        paired[parent] = False
        size = np.where(paired, n_states * n_states[parent], n_states).sum() * source.n_classes
        if paired.any() and (not graphs or n_cells + size <= CELL_BUDGET):
            children = [
                Node(child, (parent,) * linked) for child, linked in enumerate(paired.tolist()) if child != parent
            ]
            graphs[parent], n_cells = Graph([PRIOR, Node(parent), *children]), n_cells + size
    parents = sorted(graphs)
    members = [graphs[parent] for parent in parents] or [Graph([PRIOR, *map(Node, range(len(n_states)))])]
    weights = as_shares(information[parents]) if weighted and information[parents].any() else None
    counts = count_nodes(source, (node for graph in members for node in graph.nodes))
    return assemble(schema, variables, members, estimate(counts, smoothing), weights)
