"""AdaBoost: M1 (Freund and Schapire, 1997), by weights or as textbooks give it, by resampling; SAMME (Zhu and others,
2009); and R2 for numbers (Drucker, 1997)."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.ensembles.bagging import Learner
from rulewood.learn.ensembles.bin_trees import BinTrees, as_forest
from rulewood.learn.ensembles.depth_first import Grower, GrownTree, TreeRules, rows_for_a_thread
from rulewood.learn.ensembles.draws import draw_by_weight, evenly_spaced, member_seeds
from rulewood.learn.ensembles.folding import fold
from rulewood.learn.ensembles.histograms import cells_of
from rulewood.learn.result import Learned, as_shares
from rulewood.models.decision import decide
from rulewood.runtime import progress
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs
from rulewood.runtime.errors import notice
from rulewood.runtime.hashing import row_keys
from rulewood.runtime.instructions import add_in_any_order
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint, thread_count
from rulewood.table.binning import Bins, binned
from rulewood.table.dataset import Dataset

MOST_DRAWS = 10
_LIGHTEST = 1e-30
_ROUNDING = 1e-12

Fit: TypeAlias = Callable[[Floats, int], tuple[Learned, NDArray[Any]]]
"""From row weights and a seed to a member, with its class position or number for every training row."""


class Plan(NamedTuple):
    algorithm: str
    """``samme``, ``m1`` or ``textbook``; or for numbers R2's loss: ``linear``, ``square`` or ``exponential``."""
    n_rounds: int
    learning_rate: float = 1.0
    seed: int = 0

    @property
    def resamples(self) -> bool:
        return self.algorithm not in ("samme", "m1")

    def vote(self, error: float, class_totals: Floats, total: float) -> float | None:
        """A member's vote, or None if it is no better than chance."""
        n_rivals = max(1, int(np.count_nonzero(class_totals)) - 1) if self.algorithm == "samme" else 1
        if error >= n_rivals / (n_rivals + 1) - _ROUNDING:
            return None
        odds = (1 - error) / error if error else 2 * total  # Without errors, as if half a row were wrong.
        return self.learning_rate * math.log(n_rivals * odds)


class Rows(Protocol):
    """Where the rows are, with their weights so far: in memory, or on a cluster."""

    class_totals: Floats
    """Empty for numbers."""
    total: float
    training_errors: list[float]
    """The vote's error on some of the rows, after each member that was accepted."""

    def attempt(self, seed: int) -> tuple[Learned, float]:
        """Fit a member under the present weights. Returns it with its error."""

    def accept(self, error: float, vote: float) -> None:
        """Add the last member to the vote, and weight up the rows that it got wrong."""


class Outcome(NamedTuple):
    member: Learned
    error: float
    vote: float
    """0 for a member that is no better than chance, and so is discarded."""


def outcomes(rows: Rows, plan: Plan) -> Iterator[Outcome]:
    """Each round, discarded ones included. A member without errors ends them, and so does one that is discarded,
    except that the textbook's version draws again, up to ``MOST_DRAWS`` times in a row.
    """
    n_kept = n_failed = 0
    while n_kept < plan.n_rounds and n_failed < (MOST_DRAWS if plan.algorithm == "textbook" else 1):
        checkpoint()
        member, error = rows.attempt(member_seeds([plan.seed, n_kept, n_failed], 1)[0])
        if (vote := plan.vote(error, rows.class_totals, rows.total)) is None:
            n_failed += 1
        else:
            rows.accept(error, vote)
            n_kept, n_failed = n_kept + 1, 0
        yield Outcome(member, error, vote or 0.0)
        if not error:
            return


def learn_adaboost(rows: Rows, plan: Plan) -> Learned:
    """The vote of the members that were kept, or their median. A lone member gives its own outputs."""
    kept, best_failure = [], None
    with progress.task("Boosting", plan.n_rounds) as advance:
        for outcome in outcomes(rows, plan):
            if outcome.vote:
                kept.append(outcome)
                advance(1)
            elif best_failure is None or outcome.error < best_failure.error:
                best_failure = outcome
    if not kept and best_failure is not None:
        notice(
            f"AdaBoost stopped at once: its first model has an error of {best_failure.error:.3g}, too high to boost. "
            "That model is kept alone. Use deeper trees or a stronger base learner."
        )
        kept = [best_failure._replace(vote=1.0)]
    members, errors, votes = zip(*kept, strict=True)
    combine: Any = "mean" if len(members) == 1 else "vote" if len(rows.class_totals) else "median"
    shape, record = fold(members, np.array(votes), combine)
    if rows.training_errors:
        record["training_errors"] = np.array(rows.training_errors)
    return Learned(shape, record | {"estimator_errors": np.array(errors), "votes": np.array(votes)})


class Round(NamedTuple):
    """An outcome with its working, row by row."""

    weights: Floats
    """Each row's weight before the round. They add up to the table's own total."""
    sample: Floats | None
    """How many times each row was drawn, where the algorithm resamples."""
    predictions: NDArray[Any]
    losses: NDArray[Any]
    """For each row, whether the member gets it wrong; for numbers, a loss from 0 to 1."""
    member: Learned
    error: float
    vote: float
    next_weights: Floats


class RowsInMemory:
    """Those that are ``excused`` never count as wrong."""

    def __init__(self, data: Dataset, fit: Fit, plan: Plan, excused: Flags | None = None) -> None:
        self.data, self.fit, self.plan, self.excused = data, fit, plan, excused
        self.weights, self.total = data.weights, float(data.weights.sum())
        self.class_totals = data.class_totals if data.n_classes else np.empty(0)
        self.watched = evenly_spaced(data.n_rows)
        self.ballots = np.zeros((len(self.watched), data.n_classes))
        self.training_errors: list[float] = []

    def attempt(self, seed: int) -> tuple[Learned, float]:
        self.sample = draw_by_weight(self.weights, seed) if self.plan.resamples else None
        member, self.predictions = self.fit(self.weights if self.sample is None else self.sample, seed)
        if self.data.n_classes:
            self.losses: NDArray[Any] = mistakes(self.predictions, self.data.y, self.excused)
        else:
            misses = np.abs(self.predictions - self.data.y)
            self.losses = numeric_losses(misses / (misses.max() or 1.0), self.plan.algorithm)
        return member, weighted_sum(self.weights, self.losses) / self.total

    def accept(self, error: float, vote: float) -> None:
        data, watched = self.data, self.watched
        if data.n_classes:
            is_wrong = cast_votes(self.ballots, self.predictions[watched], vote) != data.y[watched]
            self.training_errors.append(weighted_sum(data.weights[watched], is_wrong) / data.weights[watched].sum())
        if error and data.n_classes:
            self.weights = reweighted(self.weights, self.losses, error, vote)
        elif error:
            lighter = shrunk(self.weights, self.losses, self.losses.max(), vote)
            self.weights = rescaled(lighter, self.weights.sum() / lighter.sum())

    def rounds(self) -> Iterator[Round]:
        before = self.weights
        for outcome in outcomes(self, self.plan):
            yield Round(before, self.sample, self.predictions, self.losses, *outcome, self.weights)
            before = self.weights


def outvoted_rows(data: Dataset, n_jobs: int | None) -> Flags:
    """The rows that share every bin with at least as much weight of another class.

    No tree gets both sides right. With K > 2 classes SAMME would pass nearly all the weight back and forth between
    them, at an error of 1/K, and give a vote of 2 ln(K - 1) to each member, however badly it did on the other rows.
    """
    return are_outvoted(side_keys(binned(data, n_jobs).codes, data.y, data.n_classes), data.weights, data.n_classes)


def side_keys(codes: Bytes, y: NDArray[Any], n_classes: int) -> Longs:
    """``group * n_classes + class`` for each row, where a group is the rows that share every bin."""
    return (row_keys(codes, len(y)) >> 2).astype(np.int64) // n_classes * n_classes + y.astype(np.int64)


def are_outvoted(keys: Longs, weights: Floats, n_classes: int) -> Flags:
    """By ``side_keys``. The heaviest class wins a group; of tied classes, the first."""
    sides, side_of = np.unique(keys, return_inverse=True)
    groups = sides // n_classes
    ranked = np.lexsort((-np.bincount(side_of, weights), groups))
    has_lost = np.ones(len(sides), dtype=np.bool_)
    has_lost[ranked[np.flatnonzero(np.diff(groups, prepend=-1))]] = False
    return has_lost[side_of]


def mistakes(predictions: NDArray[Any], y: NDArray[Any], excused: Flags | None) -> Flags:
    return predictions != y if excused is None else (predictions != y) & ~excused


def numeric_losses(misses: Floats, loss: str) -> Floats:
    """From each row's miss as a share of the largest."""
    return misses if loss == "linear" else misses**2 if loss == "square" else -np.expm1(-misses)


def cast_votes(ballots: Floats, predictions: NDArray[Any], vote: float) -> Ints:
    """Add one member's votes to each row's, and return the class that then leads."""
    ballots[np.arange(len(ballots)), predictions] += vote
    return decide(ballots, None)


def reweighted(weights: Floats, is_wrong: Flags, error: float, vote: float) -> Floats:
    """Rows that the member got right shrink. Learners read weights as row counts, so the table's total is kept."""
    scale = 1 / (error + (1 - error) * math.exp(-vote))
    _scale_by_outcome(weights, is_wrong, scale * math.exp(-vote), scale, scaled := np.empty(len(weights)))
    return scaled


def shrunk(weights: Floats, losses: Floats, worst: float, vote: float) -> Floats:
    """For numbers, rows shrink as far as their loss is below the worst."""
    return weights * np.exp(vote * (losses - worst))


def rescaled(weights: Floats, scale: float) -> Floats:
    return np.maximum(weights * scale, _LIGHTEST)


@kernel
def _scale_by_outcome(weights: Floats, is_wrong: Flags, if_right: float, if_wrong: float, out: Floats) -> None:
    for row in range(weights.size):
        out[row] = max(weights[row] * (if_wrong if is_wrong[row] else if_right), _LIGHTEST)


@kernel
def weighted_sum(weights: Floats, losses: NDArray[Any]) -> float:
    total = 0.0
    for row in range(weights.size):
        total = add_in_any_order(total, weights[row] * losses[row])
    return total


def fit_by(learner: Learner, data: Dataset, n_jobs: int | None) -> Fit:
    def fit(weights: Floats, seed: int) -> tuple[Learned, NDArray[Any]]:
        member = learner(data.reweighted(weights), seed)
        outputs = member.shape.outputs(data.values, n_jobs)
        return member, decide(outputs, None) if data.n_classes else outputs[:, 0]

    return fit


def shared_grower(rules: TreeRules, data: Dataset, n_jobs: int | None) -> Grower:
    """Each round waits for the last, so the threads share each tree."""
    cells_of(data, n_jobs)
    worthwhile = data.n_rows // (2 * rows_for_a_thread(data.n_classes))
    return Grower(data, rules, max(1, min(thread_count(n_jobs), worthwhile)))


def fit_over_bins(grower: Grower) -> Fit:
    data, bins = grower.data, binned(grower.data, 1).bins

    def fit(weights: Floats, seed: int) -> tuple[Learned, NDArray[Any]]:
        grown = grower.grow(weights, seed)
        if grower.n_enrolled < data.n_rows:
            grower.leaves(grown.tree, np.flatnonzero(weights == 0).astype(np.int32))
        return as_member(grown, bins), predictions_at(grown.tree, grower.leaf_of, classifies=data.n_classes > 0)

    return fit


def as_member(grown: GrownTree, bins: Bins) -> Learned:
    return Learned(as_forest([grown.tree], bins, 1.0, 1), {"importances": as_shares(grown.gains)})


def predictions_at(tree: BinTrees, leaf_of: Ints, *, classifies: bool) -> NDArray[Any]:
    """Each row's class or number, from the ``child`` of its leaf."""
    answers = decide(tree.values, None).astype(np.int32) if classifies else tree.values.flatten()
    _look_up(answers, leaf_of, predictions := np.empty(len(leaf_of), dtype=answers.dtype))
    return predictions


@kernel
def _look_up(answers: NDArray[Any], leaf_of: Ints, out: NDArray[Any]) -> None:
    for row in range(out.size):
        out[row] = answers[leaf_of[row]] if leaf_of[row] >= 0 else ~leaf_of[row]
