"""Which rows each fit of a cross-validation trains and is tested on."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from rulewood.assess.examples import Examples
from rulewood.runtime.arrays import Ints, Longs
from rulewood.runtime.errors import DataError, ParameterError
from rulewood.table.cells import Coded, as_coded
from rulewood.table.dataset import Dataset

_ROWS_FOR_FEWER_FOLDS = 100_000


@dataclass(frozen=True, eq=False)
class Folds:
    kind: str
    """stratified, grouped, time-ordered or given."""
    of_row: Ints
    """The fold that tests each row; -1 for the earliest rows in time order, which only train."""

    def __len__(self) -> int:
        return int(self.of_row.max()) + 1

    def test_rows(self, fold: int) -> Longs:
        return np.flatnonzero(self.of_row == fold)

    def training_rows(self, fold: int) -> Longs:
        return np.flatnonzero(self.of_row < fold if self.kind == "time-ordered" else self.of_row != fold)

    @cached_property
    def test_ratio(self) -> float:
        """Test rows for each training row, by which the corrected t-test widens its variance."""
        n_training = sum(len(self.training_rows(fold)) for fold in range(len(self)))
        return np.count_nonzero(self.of_row >= 0) / n_training

    def __str__(self) -> str:
        return f"{len(self)} {self.kind} folds"


def plan_folds(examples: Examples, folds: Any = None, *, groups: Any = None, order: Any = None, seed: int = 0) -> Folds:
    """``folds`` is the most to make: too few rows, groups or moments give fewer. Or it gives each row's fold.

    What is given for each row may also be the name of a column.
    """
    is_given = isinstance(folds, str) or np.ndim(folds) > 0
    if is_given + (groups is not None) + (order is not None) > 1:
        raise ParameterError("Folds can be given, or keep groups together, or follow time order. Choose one of these.")
    if is_given:
        return _checked(Folds("given", _ranks_of(examples, folds, "folds")), "two folds")
    if folds is None:
        folds = 10 if examples.n_rows <= _ROWS_FOR_FEWER_FOLDS else 5
    if not isinstance(folds, Integral) or folds < 2:
        raise ParameterError(f"folds is {folds!r}. It must be a whole number, 2 or more.")
    n_folds = min(int(folds), examples.n_rows)
    if groups is not None:
        of_row = _grouped(examples, _ranks_of(examples, groups, "groups"), n_folds, seed)
        return _checked(Folds("grouped", of_row), "two groups")
    if order is not None:
        return _checked(Folds("time-ordered", _in_order(_ranks_of(examples, order, "order"), n_folds)), "three times")
    data = Dataset(examples.outcome, np.empty((0, examples.n_rows)), examples.y, examples.weights)
    return _checked(Folds("stratified", data.folds(n_folds, seed)), "two rows")


def _checked(folds: Folds, least: str) -> Folds:
    if len(folds) < 2:
        raise DataError(f"Cross-validation needs at least {least}, and this table has fewer. Add rows.")
    return folds


def _ranks_of(examples: Examples, given: Any, role: str) -> Ints:
    """Each row's place among the distinct values."""
    cells, name = examples.cells_for(given, role), f"Column {given!r}" if isinstance(given, str) else role
    if role == "order" and isinstance(cells, Coded):
        raise DataError(f"{name} holds categories, but time order needs dates, times or numbers. Convert it.")
    # As plain numbers, moments need not each be spelled out.
    codes = as_coded(cells if isinstance(cells, Coded) else cells._replace(kind="number")).codes
    if gaps := np.count_nonzero(codes < 0):
        raise DataError(
            f"{name} decides the folds, but is missing in {gaps:,} of {len(codes):,} rows. Fill it in, or drop them."
        )
    return _ranks(codes)


def _ranks(keys: np.ndarray) -> Ints:
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def _grouped(examples: Examples, codes: Ints, n_folds: int, seed: int) -> Ints:
    """Largest group first, each goes to the fold that has least of the class of its first row."""
    _, first_rows, sizes = np.unique(codes, return_index=True, return_counts=True)
    strata = examples.y[first_rows] if examples.classes else np.zeros(len(sizes), dtype=np.int32)
    loads, totals = np.zeros((examples.outcome.n_outputs, n_folds)), np.zeros(n_folds)
    fold_of = np.empty(len(sizes), dtype=np.int32)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        fold_of[group] = fold = (loads[strata[group]] + totals).argmin()
        loads[strata[group], fold] += sizes[group]
        totals[fold] += sizes[group] / examples.n_rows  # Under one row in all, so it only settles ties.
    return fold_of[codes]


def _in_order(moments: Ints, n_folds: int) -> Ints:
    """Equal stretches of time order, each tested on a model of those before it. A moment is never cut in two."""
    counts = np.bincount(moments)
    stretches = (counts.cumsum() - counts / 2) * (n_folds + 1) // len(moments)
    return _ranks(stretches)[moments] - 1
