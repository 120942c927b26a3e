"""TAN (Friedman, Geiger and Goldszmidt, 1997) and AODE (Webb, Boughton and Wang, 2005): one parent beside the class."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from rulewood.learn.bayes.counting import Source
from rulewood.learn.bayes.information import relevance
from rulewood.learn.bayes.pairs import pair_information
from rulewood.learn.bayes.tables import PRIOR, Graph, Node, Smoothing, assemble, count_nodes, estimate
from rulewood.learn.bayes.width import CELL_BUDGET, cells_allowed
from rulewood.learn.result import Learned, as_shares
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.table.schema import Schema

_MOST_TABLES = 20_000
_LEADING_PAIRS = 32  # For each variable.


def learn_tan(source: Source, variables: Variables, schema: Schema, *, smoothing: Smoothing, max_cells: int) -> Learned:
    """Three passes: single variables, pairs, and the chosen tables."""
    ranking = np.argsort(-relevance(source), kind="stable")
    pairs = pair_information(source, ranking, cells_allowed(source, max_cells))
    graph = Graph([PRIOR, *_rooted(_best_forest(pairs.ends, pairs.beyond_chance, len(ranking)), ranking)])
    return assemble(schema, variables, [graph], estimate(count_nodes(source, graph.nodes), smoothing))


def _best_forest(ends: Ints, merits: Floats, n_variables: int) -> Ints:
    """The best pairs that form no cycle. Few need sorting, since the leading ones join most of the variables."""
    chosen = ends[:0]
    while len(ends):
        n_left = max(0, len(ends) - _LEADING_PAIRS * n_variables)
        leads = merits >= np.partition(merits, n_left)[n_left]
        best_first = np.vstack([chosen, ends[leads][np.argsort(-merits[leads], kind="stable")]])
        places = best_first.T.astype(np.int32)  # SciPy 1.16 takes no wider ones.
        ranks = csr_array((np.arange(1.0, len(best_first) + 1), places), shape=(n_variables,) * 2)
        forest = minimum_spanning_tree(ranks)
        chosen = best_first[np.sort(forest.data).astype(np.intp) - 1]
        if leads.all() or len(chosen) == n_variables - 1:
            break
        tree = connected_components(forest, directed=False)[1]
        joins = tree[ends[:, 0]] != tree[ends[:, 1]]
        ends, merits = ends[joins], merits[joins]
    return chosen


def _rooted(pairs: Ints, ranking: Longs) -> list[Node]:
    """Each tree's root is its first variable in ``ranking``."""
    neighbours: list[list[int]] = [[] for _ in ranking]
    for one, other in sorted(pairs.tolist()):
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
