"""A Bayesian network as a classifier: the class is one more variable, in a structure that is searched for or given."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from rulewood.learn.bayes.arcs import named_rules, parent_lists
from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.information import relevance
from rulewood.learn.bayes.scores import Scorer
from rulewood.learn.bayes.search import Rules, candidate_pairs, search
from rulewood.learn.bayes.tables import Graph, Node, Smoothing, assemble, count_nodes, estimate
from rulewood.learn.bayes.width import WidthGuard, cells_allowed
from rulewood.learn.result import Learned
from rulewood.models.elimination import check_table_sizes, narrow_order, parents_first, plan, too_wide
from rulewood.models.inference import Needs
from rulewood.models.network import CLASS
from rulewood.models.variables import Variables
from rulewood.runtime.limits import MAX_NETWORK_CELLS, MAX_PARENTS
from rulewood.table.schema import Schema

_SIGNIFICANT = 0.01  # For all the columns together.


def learn_bayes_net(
    rows: Rows,
    variables: Variables,
    schema: Schema,
    *,
    structure: Any,
    rules: Rules,
    smoothing: Smoothing,
    max_cells: int,
    n_jobs: int | None,
) -> Learned:
    """``structure`` and the arcs of ``rules`` hold names. Until the nodes are made, the class is the last variable."""
    source, target, n_states = Source.of(rows, n_jobs), len(variables), rows.n_states.tolist()
    names, kept = [*schema.names, schema.target], [*variables.columns.tolist(), len(schema.columns)]
    rules = named_rules(structure, rules, names, kept)
    parents, order = parent_lists(rules.required, len(kept)), None
    check_table_sizes(parents, [*n_states, rows.n_classes], [names[position] for position in kept])
    if structure is None:
        _checked_order(parents, None, n_states, rows.n_classes)
        parents, order = _searched(rows, source, rules, cells_allowed(source, max_cells), n_jobs)
    linked = _linked_to_last(parents)
    order = _checked_order(
        [own if child in linked else [] for child, own in enumerate(parents)], order, n_states, rows.n_classes
    )
    nodes = [
        Node(
            CLASS if child == target else child,
            tuple(p for p in parents[child] if p != target),
            target in parents[child],
        )
        for child in parents_first(parents, [names[position] for position in kept])
        if child in linked
    ]
    graph = Graph(nodes, [*(variable for variable in order if variable in linked), CLASS])
    return assemble(schema, variables, [graph], estimate(count_nodes(source, nodes), smoothing))


def _families(parents: list[list[int]]) -> list[list[int]]:
    return [[child, *own] for child, own in enumerate(parents)]


def _checked_order(parents: list[list[int]], order: list[int] | None, n_states: list[int], n_classes: int) -> list[int]:
    """An order of summing out, found if none is given, under which the network fits in memory."""
    order = order or narrow_order(_families(parents), range(len(n_states)), n_states, MAX_NETWORK_CELLS)
    if order is None:
        raise too_wide(None)
    n_cells = Needs.of(plan(_families(parents), order, n_states), n_states).n_cells * n_classes
    if n_cells > MAX_NETWORK_CELLS:
        raise too_wide(n_cells)
    return order


def _searched(
    rows: Rows, source: Source, rules: Rules, max_cells: int, n_jobs: int | None
) -> tuple[list[list[int]], list[int]]:
    """Search from naive Bayes, then keep the arcs, best first, that leave every step within ``max_cells``."""
    target, n_states = len(rows.n_states), rows.n_states.tolist()
    pairs = candidate_pairs(source, max_cells)
    with_class = np.vstack([rows.states, rows.labels]), np.append(rows.n_states, np.int32(rows.n_classes))
    scorer = Scorer(
        rows._replace(states=with_class[0], n_states=with_class[1]), rules.criterion, rules.equivalent_rows, n_jobs
    )
    found = search(
        scorer, rules, pairs, np.array([*n_states, 1]), max_cells, [(target, child) for child in range(target)]
    )
    order = narrow_order(_families(found), range(target), n_states, math.inf)
    if order is None:
        order = [child for child in reversed(parents_first(found, ())) if child != target]
    guard, parents = WidthGuard(order, n_states, max_cells), parent_lists(rules.required, target + 1)
    for family in _families(parents):
        guard.admit(family, always=True)
    losses = [
        (round(scorer.gain(child, set(own) - {parent}) - scorer.gain(child, own), 6), child, parent)
        for child, own in enumerate(found)
        for parent in own
        if parent not in parents[child]
    ]
    for _, child, parent in sorted(losses):
        if guard.admit([child, *parents[child], parent]):
            parents[child].append(parent)
    for child in _overlooked(source, float(rows.weights.sum()), parents, rules):
        parents[child].append(target)
    return parents, order


def _overlooked(source: Source, n_rows: float, parents: list[list[int]], rules: Rules) -> list[int]:
    """The variables that the arcs leave apart from the class, though a G test finds that they depend on it.

    Both scores ask far more of each class than chance gives, so with many classes they can drop every arc from it.
    """
    target, linked, forbidden = len(source.n_states), _linked_to_last(parents), set(rules.forbidden)
    # With few rows to a cell, chance gives a G above its degrees of freedom: at worst 2 ln 2 times them.
    inflation = np.minimum(2 * math.log(2), 1 + source.n_states * (source.n_classes / n_rows))
    chances = chdtrc((source.n_states - 1.0) * (source.n_classes - 1), 2 * relevance(source) / inflation)
    most = MAX_PARENTS if rules.max_parents is None else rules.max_parents
    return [
        child
        for child in np.flatnonzero(chances * target < _SIGNIFICANT).tolist()
        if child not in linked and (target, child) not in forbidden and len(parents[child]) < most
    ]


def _linked_to_last(parents: list[list[int]]) -> set[int]:
    """The variables that some chain of arcs joins to the class. The others can tell nothing about it."""
    ends = np.array([(child, other) for child, family in enumerate(_families(parents)) for other in family])
    parts = connected_components(csr_array((np.ones(len(ends)), ends.T)), directed=False)[1]
    return set(np.flatnonzero(parts == parts[-1]).tolist())
