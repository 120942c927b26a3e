"""Giving each test its best form, with the rest of the model held fixed.

For a tree, this is tree alternating optimisation (Carreira-Perpiñán and Tavallali, 2018).
"""

import numpy as np

from rulewood.learn.one_page.draft import Draft, count_leaves
from rulewood.learn.one_page.routing import COLUMN, EXTRA_LEVELS, SIZE, START, STOP, descend, partition
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import AGREEMENT, EFFORT_A_SLICE, Work, best_test, effort
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint


def refit(tree: Draft, sample: Sample, rows: Ints, losses: Floats, level_price: float, work: Work) -> bool:
    """Refit each node from the root down, and say whether any changed. If so, the tree is counted anew."""
    leaves, node, changed = work.spare[0], 0, False
    descend(tree.nodes, tree.sides, 0, sample.cells, rows, leaves, work.block)
    tree.nodes[0, START], tree.nodes[0, STOP] = 0, len(rows)
    while node < len(tree.nodes):
        checkpoint()
        node, changed = _refit_some(tree, sample, rows, losses, level_price, work, node, changed)
    if changed:
        count_leaves(tree.nodes, tree.counts, sample.y, sample.weights, rows, leaves)
    return changed


@kernel
def _refit_some(
    tree: Draft, sample: Sample, rows: Ints, losses: Floats, level_price: float, work: Work, node: int, changed: bool
) -> tuple[int, bool]:
    """Go on from a node. ``work.spare[0]`` holds each row's leaf."""
    nodes, cells, side, spent = tree.nodes, sample.cells, work.sides[0], 0
    leaves, others, spare = work.spare[0], work.spare[1], work.spare[2]
    while node < len(nodes) and spent < EFFORT_A_SLICE:
        if nodes[node, SIZE] > 1:
            start, stop, left, right = nodes[node, START], nodes[node, STOP], node + 1, node + 1 + nodes[node + 1, SIZE]
            here = rows[start:stop]
            n_left = partition(cells, here, int(nodes[node, COLUMN]), tree.sides[node], spare)
            descend(nodes, tree.sides, right, cells, here[:n_left], others, work.block)
            descend(nodes, tree.sides, left, cells, here[n_left:], others, work.block)
            regret, n_asked = level_price * nodes[node, EXTRA_LEVELS], 0
            for place in range(here.size):
                row = here[place]
                gain = (losses[leaves[row], sample.y[row]] - losses[others[row], sample.y[row]]) * sample.weights[row]
                regret += max(gain, 0.0)
                n_asked = ask(row, gain if place < n_left else -gain, n_asked, spare, work)
            column, new_regret, extra = retest(sample, spare[:n_asked], level_price, work, side)
            if new_regret < regret - 1e-6:
                nodes[node, COLUMN], nodes[node, EXTRA_LEVELS], changed = column, extra, True
                for code in range(side.size):
                    tree.sides[node, code] = side[code]
                for place in range(here.size):
                    if side[cells[here[place], column]] != (place >= n_left):
                        leaves[here[place]] = others[here[place]]
                n_left = partition(cells, here, column, side, spare)
            nodes[left, START], nodes[left, STOP] = start, start + n_left
            nodes[right, START], nodes[right, STOP] = start + n_left, stop
            spent += effort(here.size, 2, 64 + sample.n_bins.size)
        node += 1
    return node, changed


@inline
def ask(row: int, lean: float, n_asked: int, asked: Ints, work: Work) -> int:
    """Add a row that gains ``lean`` from branch 1 to the question, if that matters. Returns how many rows it has."""
    asked[n_asked], work.labels[n_asked], work.amounts[n_asked] = row, lean > 0, abs(lean)
    return n_asked + (abs(lean) > 1e-12)


@kernel
def retest(sample: Sample, rows: Ints, level_price: float, work: Work, side: Bytes) -> tuple[int, float, int]:
    """The test that sends most of ``work.amounts`` to the branch in ``work.labels``: its column, regret and levels."""
    column, _, extra = best_test(sample, rows, 2, work.columns, AGREEMENT, level_price, work, side)
    if column < 0:
        return -1, np.inf, 0
    total, astray = 0.0, 0.0
    for place in range(rows.size):
        total += work.amounts[place]
        astray += work.amounts[place] * (side[sample.cells[rows[place], column]] ^ work.labels[place])
    if 2 * astray > total:
        astray = total - astray
        for code in range(side.size):
            side[code] = 1 - side[code]
    return column, astray + level_price * extra, extra
