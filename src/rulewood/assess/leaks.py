"""How well one column alone predicts the target, and when that is too good to be true."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.assess.examples import Examples
from rulewood.runtime.arrays import Flags, Floats, Longs
from rulewood.table.cells import Cells, Coded, take

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS, _FEWEST_IN_CLASS, _MOST_CLASSES = 20, 5, 100
_NEARLY_PERFECT, _NEARLY_A_COPY, _STRONG = 0.95, 0.85, 0.75
_LEAD = 0.25  # A strong column stands alone if it leaves at most this share of the error that the next one leaves.


class Strength(NamedTuple):
    score: float
    """The balanced accuracy, or the share of the variance of the target's ranks that is explained."""
    skill: float
    """From 0 for a guess to 1 for no error."""


class Probe:
    """Predicts each row of a sample from the other rows that have much the same value in one column."""

    def __init__(self, examples: Examples) -> None:
        shuffled = np.random.default_rng(0).permutation(examples.n_rows)
        self.n_classes = 0
        if examples.classes:
            counts = np.bincount(examples.y)
            common = [label for label in np.argsort(-counts)[:_MOST_CLASSES] if counts[label] >= _FEWEST_IN_CLASS]
            order = examples.y[shuffled]
            parts = [shuffled[order == label][: _SAMPLE_ROWS // len(common)] for label in common]
            self.rows = np.concatenate(parts) if len(parts) > 1 else shuffled[:0]
            self.n_classes, self.sizes = len(parts), np.array([len(part) for part in parts], dtype=np.int64)
            self.y: np.ndarray = np.repeat(np.arange(self.n_classes), self.sizes)
        else:
            self.rows = shuffled[:_SAMPLE_ROWS]
            _, places, counts = np.unique(examples.y[self.rows], return_inverse=True, return_counts=True)
            self.y = (counts.cumsum() - counts / 2)[places]
            self.sizes = np.array([len(self.rows)])

    def strength(self, cells: Cells) -> Strength:
        if len(self.rows) < _FEWEST_ROWS:
            return Strength(0.0, 0.0)
        bins = np.unique(self._bins(take(cells, self.rows)), return_inverse=True)[1]
        return self._classifying(bins) if self.n_classes else self._regressing(bins)

    def is_telling(self, cells: Cells) -> bool:
        """Whether the column may say anything about the target. In doubt, it does."""
        if len(self.rows) < _FEWEST_ROWS:
            return True
        return self.strength(cells).skill > 4 * math.sqrt((1 / self.sizes).sum()) / len(self.sizes)

    def _bins(self, cells: Cells) -> Longs:
        """Numbers are cut at each class's own quantiles, so classes that do not overlap never share a bin."""
        if isinstance(cells, Coded):
            return cells.codes
        values, edges = cells.floats(), []
        for part in np.split(values, self.sizes.cumsum()[:-1]):
            known = np.sort(part[~np.isnan(part)])
            n_bins = len(known) // 4 if not self.n_classes else math.isqrt(len(known) // self.n_classes)
            edges.append(known[:: max(1, -(-len(known) // min(max(3, n_bins), 500)))])
        return np.where(np.isnan(values), -1, np.unique(np.concatenate(edges)).searchsorted(values, side="right"))

    def _classifying(self, bins: Longs) -> Strength:
        k = self.n_classes
        counts = np.bincount(bins * k + self.y, minlength=(bins.max() + 1) * k).reshape(-1, k)
        shares = counts / self.sizes
        second, first = np.partition(shares, k - 2, axis=1)[:, -2:].T
        rival = np.where(shares == first[:, None], second[:, None], first[:, None])
        score = float((shares * ((counts - 1) / (self.sizes - 1) > rival)).sum() / k)
        return Strength(score, (score - 1 / k) / (1 - 1 / k))

    def _regressing(self, bins: Longs) -> Strength:
        centred = self.y - self.y.mean()
        others = (np.bincount(bins, centred)[bins] - centred) / (np.bincount(bins)[bins] - 1).clip(1)
        left = float(((centred - others) ** 2).sum() / (centred**2).sum()) if centred.any() else 1.0
        return Strength(1 - left, 1 - math.sqrt(left))


def likely_leaks(skills: Floats, mirrors: Flags) -> list[int]:
    """The columns that are nearly perfect alone, or strong and far ahead: honest strong columns come in company.

    ``mirrors`` marks those with one value for each class, which need only look like an untidy copy of the target.
    """
    order = np.argsort(-skills, kind="stable").tolist()
    is_leak = skills >= np.where(mirrors, _NEARLY_A_COPY, _NEARLY_PERFECT)
    leaks, rest = [at for at in order if is_leak[at]], [at for at in order if not is_leak[at]]
    if rest and skills[rest[0]] >= _STRONG:
        runner_up = max(0.0, skills[rest[1]]) if len(rest) > 1 else 0.0
        if 1 - skills[rest[0]] <= _LEAD * (1 - runner_up):
            leaks.append(rest[0])
    return leaks
