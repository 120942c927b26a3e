"""AdaBoost: M1 (Freund and Schapire, 1997), by weights or as textbooks give it, by resampling; SAMME (Zhu and others,
2009); and R2 for numbers (Drucker, 1997)."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.ensembles.bagging import Learner
from rulewood.learn.ensembles.bin_trees import as_forest
from rulewood.learn.ensembles.depth_first import Grower, TreeRules, rows_for_a_thread
from rulewood.learn.ensembles.draws import draw_by_weight, evenly_spaced, member_seeds
from rulewood.learn.ensembles.folding import fold
from rulewood.learn.ensembles.histograms import cells_of
from rulewood.learn.result import Learned, as_shares
from rulewood.models.decision import decide
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.errors import notice
from rulewood.runtime.instructions import add_in_any_order
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint, thread_count
from rulewood.table.binning import binned
from rulewood.table.dataset import Dataset

MOST_DRAWS = 10
LIGHTEST = 1e-30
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

    def goes_on(self, n_kept: int, n_failed: int) -> bool:
        return n_kept < self.n_rounds and n_failed < (MOST_DRAWS if self.algorithm == "textbook" else 1)

    def vote(self, error: float, class_totals: Floats, total: float) -> float | None:
        """A member's vote, or None if it is no better than chance."""
        n_rivals = max(1, int(np.count_nonzero(class_totals)) - 1) if self.algorithm == "samme" else 1
        if error >= n_rivals / (n_rivals + 1) - _ROUNDING:
            return None
        odds = (1 - error) / error if error else 2 * total  # Without errors, as if half a row were wrong.
        return self.learning_rate * math.log(n_rivals * odds)


class Round(NamedTuple):
    weights: Floats
    """Each row's weight before the round. They add up to the table's own total."""
    sample: Floats | None
    """How many times each row was drawn, where the algorithm resamples."""
    member: Learned
    predictions: NDArray[Any]
    losses: NDArray[Any]
    """For each row, whether the member gets it wrong; for numbers, a loss from 0 to 1."""
    error: float
    vote: float
    """0 for a member that is no better than chance, and so is discarded."""
    next_weights: Floats


def rounds(data: Dataset, fit: Fit, plan: Plan, excused: Flags | None = None) -> Iterator[Round]:
    """Each round, discarded ones included. A member without errors ends them, and so does one that is discarded,
    except that the textbook's version draws again, up to ``MOST_DRAWS`` times in a row.

    Rows that are ``excused`` never count as wrong.
    """
    weights, total, n_kept, n_failed = data.weights, data.weights.sum(), 0, 0
    class_totals = data.class_totals if plan.algorithm == "samme" else np.empty(0)
    while plan.goes_on(n_kept, n_failed):
        checkpoint()
        seed = member_seeds([plan.seed, n_kept, n_failed], 1)[0]
        sample = draw_by_weight(weights, seed) if plan.resamples else None
        member, predictions = fit(weights if sample is None else sample, seed)
        losses = predictions != data.y if data.n_classes else _numeric_losses(predictions - data.y, plan.algorithm)
        if excused is not None:
            losses[excused] = False
        error = _weighted_sum(weights, losses) / total
        if (vote := plan.vote(error, class_totals, total)) is None:
            yield Round(weights, sample, member, predictions, losses, error, 0.0, weights)
            n_failed += 1
            continue
        next_weights = _reweighted(weights, losses, error, vote) if error else weights
        yield Round(weights, sample, member, predictions, losses, error, vote, next_weights)
        if not error:
            return
        weights, n_kept, n_failed = next_weights, n_kept + 1, 0


def outvoted_rows(data: Dataset, n_jobs: int | None) -> Flags:
    """The rows that share every bin with at least as much weight of another class. Of tied classes, the first wins.

    No tree gets both sides right. With K > 2 classes SAMME would pass nearly all the weight back and forth between
    them, at an error of 1/K, and give a vote of 2 ln(K - 1) to each member, however badly it did on the other rows.
    """
    codes = np.zeros((data.n_rows, len(data.usable_columns) + 1), dtype=np.uint8)  # Never of no width.
    codes[:, 1:] = binned(data, n_jobs).codes[data.usable_columns].T
    _, group_of = np.unique(codes.view(f"V{codes.shape[1]}").ravel(), return_inverse=True)
    sides, side_of = np.unique(group_of * data.n_classes + data.y, return_inverse=True)
    groups = sides // data.n_classes
    ranked = np.lexsort((-np.bincount(side_of, data.weights), groups))
    winners = ranked[np.flatnonzero(np.diff(groups, prepend=-1))]
    return np.asarray(side_of != winners[group_of])


def _numeric_losses(residuals: Floats, loss: str) -> Floats:
    sizes = np.abs(residuals)
    sizes /= sizes.max() or 1.0
    return sizes if loss == "linear" else sizes**2 if loss == "square" else -np.expm1(-sizes)


def _reweighted(weights: Floats, losses: NDArray[Any], error: float, vote: float) -> Floats:
    """Rows shrink as far as the member got them right. Learners read weights as row counts, so the total is kept."""
    if losses.dtype == np.bool_:
        scale = 1 / (error + (1 - error) * math.exp(-vote))
        _scale_by_outcome(weights, losses, scale * math.exp(-vote), scale, scaled := np.empty(len(weights)))
        return scaled
    scaled = weights * np.exp(vote * (losses - losses.max()))
    return np.maximum(scaled * (weights.sum() / scaled.sum()), LIGHTEST)


@kernel
def _scale_by_outcome(weights: Floats, is_wrong: Flags, if_right: float, if_wrong: float, out: Floats) -> None:
    for row in range(weights.size):
        out[row] = max(weights[row] * (if_wrong if is_wrong[row] else if_right), LIGHTEST)


@kernel
def _weighted_sum(weights: Floats, losses: NDArray[Any]) -> float:
    total = 0.0
    for row in range(weights.size):
        total = add_in_any_order(total, weights[row] * losses[row])
    return total


def learn_adaboost(data: Dataset, steps: Iterable[Round], n_rounds: int) -> Learned:
    """The vote of the members that were kept, or their median. A lone member gives its own outputs."""
    members, errors, votes, best_failure = [], [], [], None
    watched, training_errors = evenly_spaced(data.n_rows), []
    tallies = np.zeros((len(watched), data.n_classes))
    with progress.task("Boosting", n_rounds) as advance:
        for step in steps:
            if not step.vote:
                best_failure = step if best_failure is None or step.error < best_failure.error else best_failure
                continue
            members.append(step.member)
            errors.append(step.error)
            votes.append(step.vote)
            if data.n_classes:
                tallies[np.arange(len(watched)), step.predictions[watched]] += step.vote
                is_wrong = decide(tallies, None) != data.y[watched]
                training_errors.append(_weighted_sum(data.weights[watched], is_wrong) / data.weights[watched].sum())
            advance(1)
    if not members and best_failure is not None:
        notice(
            f"AdaBoost stopped at once: its first model has an error of {best_failure.error:.3g}, too high to boost. "
            "That model is kept alone. Use deeper trees or a stronger base learner."
        )
        members, errors, votes = [best_failure.member], [best_failure.error], [1.0]
    combine: Any = "mean" if len(members) == 1 else "vote" if data.n_classes else "median"
    shape, record = fold(members, np.array(votes), combine)
    if training_errors:
        record["training_errors"] = np.array(training_errors)
    return Learned(shape, record | {"estimator_errors": np.array(errors), "votes": np.array(votes)})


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
        tree, gains = grower.grow(weights, seed)
        if grower.n_enrolled < data.n_rows:
            grower.leaves(tree, np.flatnonzero(weights == 0).astype(np.int32))
        answers = decide(tree.values, None).astype(data.y.dtype) if data.n_classes else tree.values.ravel()
        _look_up(answers, grower.leaf_of, predictions := np.empty(data.n_rows, dtype=answers.dtype))
        return Learned(as_forest([tree], bins, 1.0, 1), {"importances": as_shares(gains)}), predictions

    return fit


@kernel
def _look_up(answers: NDArray[Any], leaf_of: Ints, out: NDArray[Any]) -> None:
    for row in range(out.size):
        out[row] = answers[leaf_of[row]] if leaf_of[row] >= 0 else ~leaf_of[row]
