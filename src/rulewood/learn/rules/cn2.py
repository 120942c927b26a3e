"""CN2: P. Clark and T. Niblett, 1989, with the Laplace estimate and unordered rules of Clark and Boswell, 1991."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from rulewood.learn.result import Learned
from rulewood.learn.rules import specialising
from rulewood.learn.rules.covering import Found, cover, trimmed
from rulewood.learn.rules.finish import counted_rules, shortened, smoothed, with_importances, with_way_to_majority
from rulewood.learn.rules.histogram import Buckets, Histogram, make_buckets
from rulewood.learn.rules.row_sets import RowSets, n_rows_in
from rulewood.learn.rules.specialising import HOPE, MAJORITY, N_CELLS, PARENT, WORTH, Judge, Room
from rulewood.models.ruleset import Rule
from rulewood.runtime.arrays import Words
from rulewood.runtime.threads import checkpoint
from rulewood.table.dataset import Dataset

_N_STRETCHES = 256


class CN2Settings(NamedTuple):
    ordered: bool = True
    beam_width: int = 5
    by_entropy: bool = False
    m: float | None = None
    alpha: float = 0.01
    min_weight: float = 2
    max_rules: int | None = None
    max_conditions: int | None = 5


def learn_cn2(data: Dataset, settings: CN2Settings, n_jobs: int | None) -> Learned:
    sets, buckets = RowSets(data), make_buckets(data, _N_STRETCHES, n_jobs)
    if settings.ordered:
        beam = _Beam(sets, Histogram.empty(buckets, data.y, sets.weights, data.n_classes), MAJORITY, settings)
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
        self.room = Room.for_histogram(empty)
        n_labels = 2 if target != MAJORITY else np.count_nonzero(sets.data.class_totals)
        self.critical_ratio = float(chdtri(max(1, n_labels - 1), settings.alpha))

    def find(self, waiting: Words) -> Found | None:
        """The best significant rule that the search meets."""
        if not len(self.root.buckets.columns):
            return None
        self.root = self.root.of(waiting)
        judge, width, most = self._judge(), self.settings.beam_width, self.settings.max_conditions
        beam: list[tuple[Rule, Histogram]] = [((), self.root)]
        best, found = np.full(N_CELLS, -np.inf), None
        while beam:
            best[PARENT] = -1
            ranked = np.full((width + 1, N_CELLS), -np.inf)
            for parent, (_, histogram) in enumerate(beam):
                checkpoint()
                specialising.specialise(histogram, parent, judge, self.room, ranked, best)
            if best[PARENT] >= 0:
                found = self._narrowed(beam, best.tolist())
            if len(beam[0][0]) + 1 == most:
                break
            hopeful = [entry for entry in ranked[:width].tolist() if entry[HOPE] > best[WORTH]]
            steps = [(self._narrowed(beam, entry), beam[int(entry[PARENT])][1]) for entry in hopeful]
            beam = [(step.rule, self._histogram(step.rows, parent)) for step, parent in steps]
        return found

    def _histogram(self, rows: Words, parent: Histogram) -> Histogram:
        """Few rows are left uncounted: it is quicker to count them a column at a time, in room that stays cached."""
        if n_rows_in(rows) * len(parent.buckets.columns) > parent.counts.size > 0:
            return parent.of(rows)
        return replace(parent, rows=rows, counts=parent.counts[:0])

    def _judge(self) -> Judge:
        settings, totals = self.settings, self.root.counts[: self.root.buckets.first[1]].sum(axis=0)
        shares = totals / totals.sum()
        imagined = np.ones(len(totals)) if settings.m is None else settings.m * shares
        limits = self.critical_ratio, float(settings.min_weight)
        return Judge(self.target, bool(settings.by_entropy), imagined, float(imagined.sum()), shares, *limits)

    def _narrowed(self, beam: list[tuple[Rule, Histogram]], candidate: list[float]) -> Found:
        parent, slot, test, place = map(int, candidate[PARENT:])
        rule, histogram = beam[parent]
        condition = histogram.condition(self.sets.data.values, slot, test, place)
        return Found((*rule, condition), self.sets.passing(condition, histogram.rows))
