"""Growing a draft greedily."""

from rulewood.learn.one_page.draft import Draft, Goal, leaf_loss, measure
from rulewood.learn.one_page.routing import COLUMN, EXTRA_LEVELS, SIZE, partition
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import EFFORT_A_SLICE, Work, best_test, effort
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint


def grow(
    space: Draft, sample: Sample, rows: Ints, first: Ints, choices: Ints, criterion: int, goal: Goal, work: Work
) -> Draft:
    """The root picks among the columns ``first``, however little they gain; the others take ``choices`` in turn."""
    node, start, depth, work.spare[0, 0] = 0, 0, 1, len(rows)
    while depth:
        checkpoint()
        node, start, depth = _grow_some(space, sample, rows, first, choices, criterion, goal, work, node, start, depth)
    tree = space.part(0, node)
    measure(tree.nodes)
    return tree


@kernel
def _grow_some(
    tree: Draft,
    sample: Sample,
    rows: Ints,
    first: Ints,
    choices: Ints,
    criterion: int,
    goal: Goal,
    work: Work,
    node: int,
    start: int,
    depth: int,
) -> tuple[int, int, int]:
    """Go on from a node, whose rows begin at ``start``. ``work.spare[0]`` holds where those at each depth end."""
    nodes, stops, label_of, spent = tree.nodes, work.spare[0], work.spare[1], 0
    while depth and spent < EFFORT_A_SLICE:
        here, counts = rows[start : stops[depth - 1]], tree.counts[node]
        for label in range(counts.size):
            counts[label] = 0.0
        for place in range(here.size):
            label, weight = sample.y[here[place]], sample.weights[here[place]]
            work.labels[place], work.amounts[place] = label, weight
            counts[label] += weight
        column, gain, extra = -1, 0.0, 0
        if leaf_loss(counts, goal, work.by_label) > goal.test_price and node + depth + 2 <= len(nodes):
            n_labels = _relabel(counts, label_of, work.labels[: here.size]) if counts.size > 2 else 2
            columns = choices[node % len(choices)] if node else first
            column, gain, extra = best_test(
                sample, here, n_labels, columns, criterion, goal.level_price, work, tree.sides[node]
            )
            spent += effort(here.size, n_labels, columns.size)
        if column >= 0 and (node == 0 or gain > 0.4 * goal.test_price):
            stops[depth] = start + partition(sample.cells, here, column, tree.sides[node], work.spare[2])
            nodes[node, COLUMN], nodes[node, SIZE], nodes[node, EXTRA_LEVELS] = column, 3, extra
            depth += 1
        else:
            nodes[node, COLUMN], nodes[node, SIZE], nodes[node, EXTRA_LEVELS] = 0, 1, 0
            depth -= 1
            start = int(stops[depth])
        node += 1
    return node, start, depth


@inline
def _relabel(counts: Floats, label_of: Ints, labels: Ints) -> int:
    """Number the classes that are present, the heavier ones first."""
    n_labels, mean, n_present = 0, 0.0, 0
    for label in range(counts.size):
        mean, n_present = mean + counts[label], n_present + (counts[label] > 0)
    n_light = 0
    for label in range(counts.size):
        if counts[label] * n_present >= mean:
            label_of[label] = n_labels
            n_labels += 1
        elif counts[label] > 0:
            n_light += 1
            label_of[label] = n_present - n_light
    for place in range(labels.size):
        labels[place] = label_of[labels[place]]
    return n_present
