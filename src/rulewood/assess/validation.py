"""Cross-validation. Each fold is an ordinary ``fit`` on its own rows, so nothing of the test rows reaches it."""

import math
import re
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone

from rulewood.assess import statistics
from rulewood.assess.examples import Examples
from rulewood.assess.folds import Folds
from rulewood.assess.metrics import METRICS, Scores
from rulewood.assess.tallies import baseline_rules, new_tally
from rulewood.assess.text import json_ready
from rulewood.explain.wording import counted
from rulewood.models.decision import decide
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import RulewoodError, RulewoodWarning, notice
from rulewood.runtime.threads import parallel_map
from rulewood.table.schema import Label
from rulewood.table.targets import class_position

if TYPE_CHECKING:
    from rulewood.estimators.base import Estimator

FoldMap: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like the built-in ``map``: applies a function to each job and gives the results in order. All three pickle."""

_CELLS_FOR_ONE_FIT_AT_A_TIME = 20_000_000  # Past this, memory counts for more, and one fit fills the cores.


def sized_text(size: float, unit: str) -> str:
    one = {"leaves": "leaf"}.get(unit) or re.sub("ies$", "y", unit).removesuffix("s")
    return counted(round(size), one, unit)


class Tested(NamedTuple):
    """One fit, and what it made of its test rows."""

    outputs: Floats
    choices: Ints
    size: int = 0
    size_unit: str = ""
    seconds: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """One learner's results on rows that it had not seen."""

    name: str
    scores: Scores
    by_fold: dict[str, Floats]
    """Each metric on each fold."""
    outputs: Floats
    """For each row, its out-of-fold probabilities or predicted number; NaN in a row that no fold tests."""
    choices: Ints
    """For each row, the position of the predicted class, or -1."""
    size: float
    """The mean over the folds; 0 for a baseline."""
    size_unit: str
    seconds: float
    """The median time of one fit."""

    @property
    def is_baseline(self) -> bool:
        return not self.size_unit

    @property
    def size_text(self) -> str:
        return "-" if self.is_baseline else sized_text(self.size, self.size_unit)

    def to_dict(self) -> dict[str, Any]:
        about = {"size": self.size, "size_unit": self.size_unit, "seconds": self.seconds, "by_fold": self.by_fold}
        return {"learner": self.name, **self.scores.to_dict(), **json_ready(about)}

    def __repr__(self) -> str:
        return f"{self.name}: {self.size_text}\n\n{self.scores}"


def _for_classes(estimator: "Estimator", present: tuple[Label, ...], classes: tuple[Label, ...]) -> "Estimator":
    """A copy whose costs and class weights do not name the rare classes that a fold lacks."""
    absent = set(classes) - set(present)

    def lacking(label: object) -> bool:
        return (position := class_position(label, classes)) is not None and classes[position] in absent

    copy = clone(estimator)
    for name, setting in copy.get_params().items() if absent else ():
        if name.endswith(("costs", "class_weight")) and isinstance(setting, Mapping):
            kept = {
                key: value
                for key, value in setting.items()
                if not any(map(lacking, key if isinstance(key, tuple) else (key,)))
            }
            copy.set_params(**{name: kept or None})
    return copy


def fold_jobs(learners: "Mapping[str, Estimator]", n_folds: int) -> "list[tuple[Estimator, int]]":
    return [(estimator, fold) for estimator in learners.values() for fold in range(n_folds)]


def fit_fold(examples: Examples, folds: Folds, job: "tuple[Estimator, int]") -> Tested | str:
    """Fit on one fold's training rows and score its test rows. A failure comes back as its message."""
    estimator, fold = job
    training, test = folds.training_rows(fold), folds.test_rows(fold)
    places = np.unique(examples.y[training]) if examples.classes else np.zeros(1, dtype=np.int32)
    try:
        present = tuple(examples.classes[place] for place in places) if examples.classes else ()
        estimator = _for_classes(estimator, present, examples.classes)
        began = time.perf_counter()
        with progress.without_tasks():
            estimator.fit(examples.frame(training), examples.labels(training), examples.weights[training])
        seconds, model = time.perf_counter() - began, estimator.model_
        own = model.outputs(model.encode(examples.frame(test), estimator.n_jobs).values, estimator.n_jobs)
    except Exception as error:
        return str(error) if isinstance(error, RulewoodError) else f"{type(error).__name__}: {error}"
    outputs = np.zeros((len(test), examples.outcome.n_outputs))
    if examples.classes:  # A class weight of zero removes a class too.
        position = {label: place for place, label in enumerate(examples.classes)}
        places = np.array([position[label] for label in model.schema.classes])
    outputs[:, places] = own
    return Tested(outputs, places[model.decide(own)], *model.shape.size(), seconds)


@dataclass(frozen=True, eq=False)
class Trial:
    """The table, folds and costs on which learners are judged alike."""

    examples: Examples
    folds: Folds
    costs: Floats | None = None

    def run(
        self, learners: "Mapping[str, Estimator]", fold_map: FoldMap | None = None, n_jobs: int | None = None
    ) -> dict[str, Validation | str]:
        """Each learner's validation, or the message with which it failed."""
        jobs, fit = fold_jobs(learners, len(self.folds)), partial(fit_fold, self.examples, self.folds)
        # Every fold would repeat the notices, and a level that only its test rows have is no news.
        quiet = warnings.catch_warnings(action="ignore", category=RulewoodWarning)
        with quiet, progress.task("Cross-validating", len(jobs)) as advance:

            def reported(result: Tested | str) -> Tested | str:
                advance(1)
                return result

            if fold_map is None:
                is_large = self.examples.n_rows * len(self.examples.names) > _CELLS_FOR_ONE_FIT_AT_A_TIME
                fits = parallel_map(lambda job: reported(fit(job)), jobs, 1 if is_large else n_jobs)
            else:
                fits = list(map(reported, fold_map(fit, jobs)))
        return self.outcomes(learners, fits)

    def outcomes(self, names: Iterable[str], fits: Sequence[Tested | str]) -> dict[str, Validation | str]:
        """From the results of ``fold_jobs``."""
        results: dict[str, Validation | str] = {}
        n_folds = len(self.folds)
        for name in names:
            own, fits = fits[:n_folds], fits[n_folds:]
            tested = [result for result in own if isinstance(result, Tested)]
            failure = next((result for result in own if isinstance(result, str)), None)
            results[name] = self._summary(name, tested) if failure is None else failure
        return results

    def baselines(self) -> dict[str, Validation]:
        """What ignoring every column achieves."""
        rules = baseline_rules(bool(self.examples.classes), self.costs)
        return {
            name: self._summary(name, [self._constant(fold, costs) for fold in range(len(self.folds))])
            for name, costs in rules.items()
        }

    def p_value(self, first: Validation, second: Validation, metric: str) -> float:
        """Of the corrected resampled t-test that two learners are equally good."""
        return statistics.p_value(first.by_fold[metric] - second.by_fold[metric], self.folds.test_ratio)

    def _constant(self, fold: int, costs: Floats | None) -> Tested:
        rows, n_test = self.folds.training_rows(fold), len(self.folds.test_rows(fold))
        y, weights, n_classes = self.examples.y[rows], self.examples.weights[rows], len(self.examples.classes)
        totals = np.bincount(y, weights, n_classes) if n_classes else np.array([(y * weights).sum()])
        output = totals[None] / weights.sum()
        return Tested(output.repeat(n_test, axis=0), decide(output, costs).repeat(n_test))

    def _scores(self, rows: np.ndarray, outputs: Floats, choices: Ints) -> Scores:
        tally = new_tally(self.examples.outcome.class_names, self.costs)
        tally.add(self.examples.y[rows], outputs, choices, self.examples.weights[rows])
        return tally.scores()

    def _summary(self, name: str, fits: list[Tested]) -> Validation:
        outputs = np.full((self.examples.n_rows, self.examples.outcome.n_outputs), np.nan)
        choices, parts = np.full(self.examples.n_rows, -1, dtype=np.int32), []
        for fold, fit in enumerate(fits):
            rows = self.folds.test_rows(fold)
            outputs[rows], choices[rows] = fit.outputs, fit.choices
            parts.append(self._scores(rows, fit.outputs, fit.choices).metrics)
        rows = np.flatnonzero(self.folds.of_row >= 0)
        by_fold = {metric: np.array([part[metric] for part in parts]) for metric in parts[0]}
        scores = _with_fold_intervals(self._scores(rows, outputs[rows], choices[rows]), by_fold, self.folds.test_ratio)
        size, seconds = np.mean([fit.size for fit in fits]), np.median([fit.seconds for fit in fits])
        return Validation(name, scores, by_fold, outputs, choices, float(size), fits[0].size_unit, float(seconds))


def _with_fold_intervals(pooled: Scores, by_fold: dict[str, Floats], test_ratio: float) -> Scores:
    metrics, intervals = dict(pooled.metrics), {}
    if "auc" in by_fold:  # Each fold's model has its own scale, so pooled scores would rank rows by their fold.
        areas = by_fold["auc"][~np.isnan(by_fold["auc"])]
        metrics["auc"] = float(areas.mean()) if areas.size else math.nan
    for name, value in metrics.items():
        half = statistics.margin(by_fold[name], test_ratio)
        low, high = np.clip([value - half, value + half], METRICS[name].least, METRICS[name].most)
        # Folds that happen to agree do not make few rows certain.
        least_low, least_high = pooled.intervals.get(name, (low, high))
        intervals[name] = float(np.fmin(low, least_low)), float(np.fmax(high, least_high))
    return replace(pooled, metrics=metrics, intervals=intervals)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """One learner beside the baselines."""

    trial: Trial
    result: Validation
    baselines: dict[str, Scores]

    def to_dict(self) -> dict[str, Any]:
        folds = {"folds": len(self.trial.folds), "fold_kind": self.trial.folds.kind}
        baselines = {title: scores.to_dict() for title, scores in self.baselines.items()}
        return folds | self.result.to_dict() | {"baselines": baselines}

    def __repr__(self) -> str:
        return f"Cross-validated on {self.trial.folds}\n\n{self.result.scores.text_beside(self.baselines)}"


def cross_validate(trial: Trial, name: str, estimator: "Estimator") -> CrossValidation | None:
    """None, with a notice, if a fold fails: the model of all the rows still stands."""
    result = trial.run({name: estimator}, n_jobs=estimator.n_jobs)[name]
    if isinstance(result, str):
        notice(f"The cross-validation failed: {result}")
        return None
    return CrossValidation(trial, result, {title: baseline.scores for title, baseline in trial.baselines().items()})
