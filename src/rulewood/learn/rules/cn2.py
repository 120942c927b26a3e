"""CN2: P. Clark and T. Niblett, 1989, with the Laplace estimate and unordered rules of Clark and Boswell, 1991."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from rulewood.learn.result import Learned
from rulewood.learn.rules.covering import Found, cover, trimmed
from rulewood.learn.rules.finish import counted_rules, shortened, smoothed, with_importances, with_way_to_majority
from rulewood.learn.rules.histogram import ABOVE, AT_MOST, DIFFERS, EQUALS, IS_MISSING, Buckets, Histogram, make_buckets
from rulewood.learn.rules.row_sets import RowSets
from rulewood.models.ruleset import Rule
from rulewood.runtime.arrays import Floats, Words
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.dataset import Dataset

_N_STRETCHES = 256
_MAJORITY = -1
_WORTH, _HOPE, _WEIGHT, _PARENT, _SLOT, _TEST, _PLACE = range(7)
"""The cells of a candidate. Its hope is the most that a narrower rule could be worth."""


class CN2Settings(NamedTuple):
    ordered: bool = True
    beam_width: int = 5
    by_entropy: bool = False
    m: float | None = None
    alpha: float = 0.01
    min_weight: float = 2
    max_rules: int | None = None
    max_conditions: int | None = 5


class _Judge(NamedTuple):
    """How rules are valued and tested."""

    target: int
    """The label that a rule must predict, or ``_MAJORITY``."""
    by_entropy: bool
    imagined: Floats
    """The weight added to each class to estimate accuracy: 1 for Laplace's estimate."""
    imagined_total: float
    shares: Floats
    """Each class's share of the rows that are waiting."""
    critical_ratio: float
    min_weight: float


def learn_cn2(data: Dataset, settings: CN2Settings, n_jobs: int | None) -> Learned:
    sets, buckets = RowSets(data), make_buckets(data, _N_STRETCHES, n_jobs)
    if settings.ordered:
        beam = _Beam(sets, Histogram.empty(buckets, data.y, sets.weights, data.n_classes), _MAJORITY, settings)
        rules = trimmed(sets, [step.rule for step in cover(sets.everything, beam.find)], settings.max_rules)
        return with_importances(with_way_to_majority(counted_rules(data, rules, n_jobs), data), data)
    accuracies: dict[Rule, float] = {}
    for label, positive in enumerate(sets.classes):
        for step in _rules_for_class(sets, buckets, label, settings):
            right, wrong = sets.weigh(sets.matching(step.rule), positive)
            accuracies[step.rule] = (right + 1) / (right + wrong + 2)
    rules = trimmed(sets, sorted(accuracies, key=lambda rule: -accuracies[rule]), settings.max_rules)
    shape = counted_rules(data, rules, n_jobs, np.ones(len(rules)))
    votes = np.array([float(f"{weight:.4g}") for weight in shape.counts.sum(axis=1).clip(1e-6)])
    # The training rows that no rule covers are those that were hard to cover: they say little about new ones.
    shape.probabilities[-1] = shortened(smoothed(data.class_totals[None, :]))
    return with_importances(replace(shape, votes=votes), data)


def _rules_for_class(sets: RowSets, buckets: Buckets, label: int, settings: CN2Settings) -> list[Found]:
    """Only the class's own rows are set aside once covered, so that each rule stands alone."""
    beam = _Beam(sets, Histogram.empty(buckets, (sets.data.y == label).astype(np.int32), sets.weights, 2), 1, settings)
    negative = sets.everything & ~sets.classes[label]
    return cover(sets.classes[label], lambda waiting: beam.find(waiting | negative))


class _Beam:
    def __init__(self, sets: RowSets, empty: Histogram, target: int, settings: CN2Settings) -> None:
        self.sets, self.root, self.target, self.settings = sets, empty, target, settings
        self.room = np.empty((4, empty.counts.shape[1]))
        n_labels = 2 if target != _MAJORITY else np.count_nonzero(sets.data.class_totals)
        self.critical_ratio = float(chdtri(max(1, n_labels - 1), settings.alpha))

    def find(self, waiting: Words) -> Found | None:
        """The best significant rule that the search meets."""
        if not len(self.root.buckets.columns):
            return None
        self.root = self.root.of(waiting)
        judge, width, most = self._judge(), self.settings.beam_width, self.settings.max_conditions
        beam: list[tuple[Rule, Histogram]] = [((), self.root)]
        best, found = np.full(7, -np.inf), None
        while beam:
            best[_PARENT] = -1
            ranked = np.full((width + 1, 7), -np.inf)
            for parent, (_, histogram) in enumerate(beam):
                _specialise(histogram.buckets, histogram.counts, parent, judge, self.room, ranked, best)
            if best[_PARENT] >= 0:
                found = self._narrowed(beam, best.tolist())
            if len(beam[0][0]) + 1 == most:
                break
            hopeful = [entry for entry in ranked[:width].tolist() if entry[_HOPE] > best[_WORTH]]
            steps = [(self._narrowed(beam, entry), beam[int(entry[_PARENT])][1]) for entry in hopeful]
            beam = [(step.rule, parent.of(step.rows)) for step, parent in steps]
        return found

    def _judge(self) -> _Judge:
        settings, totals = self.settings, self.root.counts[: self.root.buckets.first[1]].sum(axis=0)
        shares = totals / totals.sum()
        imagined = np.ones(len(totals)) if settings.m is None else settings.m * shares
        limits = self.critical_ratio, float(settings.min_weight)
        return _Judge(self.target, bool(settings.by_entropy), imagined, float(imagined.sum()), shares, *limits)

    def _narrowed(self, beam: list[tuple[Rule, Histogram]], candidate: list[float]) -> Found:
        parent, slot, test, place = map(int, candidate[_PARENT:])
        rule, histogram = beam[parent]
        condition = histogram.condition(self.sets.data.values, slot, test, place)
        return Found((*rule, condition), self.sets.passing(condition, histogram.rows))


@kernel
def likelihood_ratio(counts: Floats, shares: Floats) -> float:
    """The statistic for the hypothesis that these class counts were drawn with these shares."""
    total, ratio = 0.0, 0.0
    for label in range(counts.size):
        total += counts[label]
    for label in range(counts.size):
        if counts[label] > 0:
            ratio += 2 * counts[label] * math.log(counts[label] / (total * shares[label]))
    return ratio


@inline
def _value(counts: Floats, weight: float, judge: _Judge) -> tuple[float, float]:
    """The worth and hope of a rule that covers these counts, which add up to ``weight``."""
    if judge.by_entropy and judge.target == _MAJORITY:
        worth = 0.0
        for label in range(counts.size):
            worth += counts[label] / weight * math.log2(counts[label] / weight) if counts[label] > 0 else 0.0
        bonus = 1e-9 * weight / (weight + 1e3)  # Of equally pure rules, the wider is better.
        return worth + bonus, bonus
    top, right = 0.0, 0.0
    if judge.target == _MAJORITY:
        for label in range(counts.size):
            if counts[label] + judge.imagined[label] > top:
                top, right = counts[label] + judge.imagined[label], counts[label]
    else:
        top, right = counts[judge.target] + judge.imagined[judge.target], counts[judge.target]
    return top / (weight + judge.imagined_total), top / (right + judge.imagined_total)


@kernel
def _specialise(
    buckets: Buckets, counts: Floats, parent: int, judge: _Judge, room: Floats, ranked: Floats, best: Floats
) -> None:
    """Try each further condition on one rule. ``ranked`` gets the best few, and ``best`` the best significant one.

    A column enters ``ranked`` at most once with each test, so that near copies of one cut do not fill the beam.
    """
    totals, below, side = room[0], room[1], room[2]
    n_labels, whole = counts.shape[1], 0.0
    for label in range(n_labels):
        totals[label] = 0
        for bucket in range(buckets.first[1]):
            totals[label] += counts[bucket, label]
        whole += totals[label]
    for slot in range(buckets.columns.size):
        missing, is_category = buckets.first[slot], buckets.sorted_slot[slot] < 0
        known, n_below = whole, 0.0
        for label in range(n_labels):
            below[label], known = 0, known - counts[missing, label]
        _consider(counts[missing], whole - known, whole, (parent, slot, IS_MISSING, 0), judge, ranked, best)
        for bucket in range(missing + 1, buckets.first[slot + 1]):
            here = 0.0
            for label in range(n_labels):
                here += counts[bucket, label]
            if here == 0:
                continue
            n_below = here if is_category else n_below + here
            for label in range(n_labels):
                below[label] = counts[bucket, label] + (0.0 if is_category else below[label])
                side[label] = totals[label] - counts[missing, label] - below[label]
            place = int(bucket - missing - 1 if is_category else buckets.end[bucket])
            near, far = (EQUALS, DIFFERS) if is_category else (AT_MOST, ABOVE)
            _consider(below, n_below, whole, (parent, slot, near, place), judge, ranked, best)
            if not is_category or buckets.first[slot + 1] - missing > 3:  # With two levels, "not one" is the other.
                _consider(side, known - n_below, whole, (parent, slot, far, place), judge, ranked, best)


@inline
def _consider(
    counts: Floats, weight: float, whole: float, name: tuple[int, ...], judge: _Judge, ranked: Floats, best: Floats
) -> None:
    if judge.min_weight <= weight < whole and (judge.target == _MAJORITY or counts[judge.target] >= judge.min_weight):
        worth, hope = _value(counts, weight, judge)
        if worth > best[_WORTH] or (hope > best[_WORTH] and worth > ranked[ranked.shape[0] - 2, _WORTH]):
            _enter(counts, (worth, hope, weight), name, judge, ranked, best)


@kernel
def _enter(
    counts: Floats, merits: tuple[float, ...], name: tuple[int, ...], judge: _Judge, ranked: Floats, best: Floats
) -> None:
    """The last row of ``ranked`` is room for the new candidate."""
    width, (worth, hope, weight) = ranked.shape[0] - 1, merits
    entry = ranked[width]
    entry[_WORTH], entry[_HOPE], entry[_WEIGHT] = merits
    entry[_PARENT], entry[_SLOT], entry[_TEST], entry[_PLACE] = name
    is_apt = judge.target == _MAJORITY or counts[judge.target] > weight * max(0.5, judge.shares[judge.target])
    if worth > best[_WORTH] and is_apt and likelihood_ratio(counts, judge.shares) > judge.critical_ratio:
        for cell in range(7):
            best[cell] = entry[cell]
    rank = width - 1
    for other in range(width):
        if ranked[other, _WORTH] == worth and ranked[other, _WEIGHT] == weight and ranked[other, _PARENT] != name[0]:
            return  # Most likely the same rows, by conditions in another order.
        if ranked[other, _PARENT] == name[0] and ranked[other, _SLOT] == name[1] and ranked[other, _TEST] == name[2]:
            rank = other
    if hope <= best[_WORTH] or worth <= ranked[rank, _WORTH]:
        return
    while rank and ranked[rank - 1, _WORTH] < worth:
        for cell in range(7):
            ranked[rank, cell] = ranked[rank - 1, cell]
        rank -= 1
    for cell in range(7):
        ranked[rank, cell] = entry[cell]
