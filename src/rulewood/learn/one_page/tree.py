"""The one-page tree."""

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import COLUMN, SIZE, Draft, Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.sample import Sample, distinct_rows
from rulewood.learn.one_page.search import Search, opened, opening_order
from rulewood.learn.one_page.teacher import enlarged
from rulewood.learn.result import Learned, as_shares
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.binning import Binned, binned
from rulewood.table.cuts import cut_between
from rulewood.table.dataset import Dataset


def priced(goal: Goal, price: float) -> Goal:
    return goal._replace(test_price=price, level_price=P.gamma + P.beta * price)


def best_tree(sample: Sample, n_classes: int, costs: Floats, max_leaves: int | None, least: float) -> Draft:
    search, rows = Search(sample, n_classes), sample.all_rows()
    total = sample.weights.sum()
    goal = priced(Goal(costs, P.smooth, 0.0, 0.0), least)
    _, tree = search.grown(rows, priced(goal, max(least, total / 20000)), criterion=int(P.crit > 0))
    root = draft.leaf_loss(tree.counts[0], goal, np.empty(n_classes))
    doubling = P.lam * total * (root / total / 0.4) ** P.norm
    for _ in range(P.rounds):
        _, scores = opening_order(tree, goal)
        sizes = np.arange(1, len(scores) + 1)
        size = 1 + int(np.argmin(scores + least * sizes + doubling * np.log(sizes + 2)))
        price = least + doubling / (size + 2)
        if max_leaves is not None:
            price = least + doubling / (max_leaves + 2) / 2
            if len(scores) > max_leaves:
                price = max(price, 0.8 * np.max((scores[max_leaves - 1] - scores[max_leaves:]) / sizes[:-max_leaves]))
        goal = priced(goal, float(price))
        _, tree = search.refitted(tree, rows, goal, 2)
        if P.cand:
            tree = search.improved(tree, rows, goal)
        _, tree = search.refitted(tree, rows, goal, 2)
    if max_leaves is not None and tree.n_leaves > max_leaves:
        tree = opened(tree, opening_order(tree, goal)[0][: max_leaves - 1])
        _, tree = search.refitted(tree, rows, priced(goal, least), 3)
    return tree


def learn_tree(data: Dataset, *, max_leaves: int | None, costs: Floats | None, n_jobs: int | None) -> Learned:
    table = binned(data, n_jobs, P.bins)
    real, columns = distinct_rows(data, table)
    sample = enlarged(real, data.n_classes) if len(columns) else real
    least = P.c if sample is real or not P.csyn else P.csyn
    stakes, relative = np.ones(data.n_classes), np.empty((0, 0))
    if costs is not None and data.n_classes > 1:
        regrets = costs - costs.min(axis=1, keepdims=True)
        stakes = regrets.sum(axis=1) / (data.n_classes - 1)
        stakes = np.maximum(stakes, 1e-6 * (stakes.max() or 1))
        relative = regrets / stakes[:, None]
        stakes /= stakes @ data.class_totals / data.class_totals.sum()
        sample = sample._replace(weights=sample.weights * stakes[sample.y])
    tree = best_tree(sample, data.n_classes, relative, max_leaves, least)
    return as_forest(tree._replace(counts=tree.counts / stakes), data, table, columns)


def as_forest(tree: Draft, data: Dataset, table: Binned, columns: Ints) -> Learned:
    queue = [(0, np.arange(data.n_rows), data.class_totals / data.class_totals.sum())]
    split, child, counts, values, tests, codes, branches, starts = [], [], [], [], [], [], [], [0]
    importances = np.zeros(len(data.values))
    for node, rows, above in queue:
        counts.append(np.bincount(data.y[rows], data.weights[rows], minlength=data.n_classes))
        while tree.nodes[node, SIZE] > 1:
            column = columns[tree.nodes[node, COLUMN]]
            side = tree.sides[node, : table.bins.n_bins[column]]
            binned_cells = table.codes[column][rows]
            goes = side[binned_cells].astype(bool)
            children = [node + 1, node + 1 + tree.nodes[node + 1, SIZE]]
            if goes.any() and not goes.all():
                break
            node = children[int(goes[0])]
        shares = (
            above if len(counts) == 1 else (tree.counts[node] + P.shrink * above) / (tree.counts[node].sum() + P.shrink)
        )
        if tree.nodes[node, SIZE] == 1:
            split.append(LEAF)
            child.append(len(values))
            values.append(shares)
            continue
        known = binned_cells > 0
        if goes[known][binned_cells[known].argmin()]:
            side, goes, children = 1 - side, ~goes, children[::-1]
        parts = rows[~goes], rows[goes]
        masses = [data.weights[part].sum() for part in parts]
        missing = int(masses[1] > masses[0]) if known.all() else int(side[0])
        threshold = np.nan
        if table.bins.is_category[column]:
            codes += table.bins.limits[column, 1 : len(side)].tolist()
            branches += side[1:].tolist()
        else:
            cells = data.values[column][rows]
            high = cells[goes & known]
            threshold = cut_between(cells[~goes & known].max(), high.min(), 0.4) if len(high) else np.inf
        purity = [(tree.counts[at] ** 2).sum() / tree.counts[at].sum() for at in (node, *children)]
        importances[column] += max(0, purity[1] + purity[2] - purity[0])
        split.append(len(tests))
        child.append(len(queue))
        tests.append((column, threshold, 2, missing))
        starts.append(len(codes))
        queue += [(below, part, shares) for below, part in zip(children, parts, strict=True)]

    def ints(items: object) -> Ints:
        return np.array(items, dtype=np.int32)

    fields = np.array(tests, dtype=np.float64).reshape(-1, 4).T
    splits = Splits(
        ints(fields[0]), fields[1].copy(), ints(fields[2]), ints(fields[3]), ints(starts), ints(codes), ints(branches)
    )
    totals = np.array(counts)
    forest = Forest(
        ints([0]),
        ints(split),
        ints(child),
        totals.sum(axis=1),
        splits,
        np.array(values),
        ints([0]),
        np.zeros(data.n_classes),
        counts=totals,
    )
    return Learned(forest, {"importances": as_shares(importances)})
