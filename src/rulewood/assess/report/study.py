"""What a report is made from: a model, the check of its table, and its measurements."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from rulewood.assess.checking import Check, check_examples, screened
from rulewood.assess.comparison import Comparison
from rulewood.assess.evaluation import Batch, Evaluation, evaluate_batches
from rulewood.assess.examples import Examples, examples_of
from rulewood.assess.folds import plan_folds
from rulewood.assess.metrics import Scores
from rulewood.assess.tallies import ClassTally, Ranking
from rulewood.assess.validation import CrossValidation, Trial, Validation, cross_validate, sized_text
from rulewood.estimators.base import Estimator
from rulewood.estimators.one_page import HasSizeCurve
from rulewood.explain.wording import counted
from rulewood.models.model import Model
from rulewood.runtime.errors import DataError, RulewoodError, RulewoodWarning
from rulewood.table import targets
from rulewood.table.frames import as_frame
from rulewood.table.schema import match_names

_BUDGETS = {
    "max_leaves": (2, 4, 8, 16),
    "max_rules": (2, 4, 8, 16),
    "n_estimators": (1, 3, 10, 30),
    "max_depth": (1, 2, 3, 5),
}
_MOST_CELLS_TO_REFIT = 1_000_000


class Sized(NamedTuple):
    name: str
    size: float
    size_text: str
    scores: Scores
    is_chosen: bool = False


@dataclass(frozen=True)
class Study:
    target: str
    model: Model | None
    check: Check | None
    method: str
    """How the scores were measured, in a sentence."""
    scores: Scores | None = None
    baselines: dict[str, Scores] = field(default_factory=dict)
    rankings: dict[int, Ranking] = field(default_factory=dict)
    sizes: list[Sized] = field(default_factory=list)
    left_out: tuple[str, ...] = ()
    comparison: Comparison | None = None
    check_note: str = ""
    is_cross_validated: bool = False

    @property
    def metric(self) -> str:
        """The one that decides."""
        if self.comparison:
            return self.comparison.metric
        assert self.scores is not None
        return self.scores.main_metric


def size_text(model: Model) -> str:
    return sized_text(*model.shape.size())


def study_learner(estimator: Estimator, X: Any, y: Any, sample_weight: Any) -> Study:
    examples, check, left_out = screened(X, y, sample_weight, regression=estimator.is_regressor)
    model = _fitted(estimator, examples)
    trial = Trial(examples, plan_folds(examples), model.costs)
    return study_training(estimator, model, check, left_out, cross_validate(trial, "this model", estimator))


def study_training(
    estimator: Estimator, model: Model, check: Check, left_out: Iterable[str], validation: CrossValidation | None
) -> Study:
    method = "The model was not cross-validated, so nothing here says how well it does on new cases."
    study = Study(model.schema.target, model, check, method, left_out=tuple(left_out))
    if validation is None:
        return study
    trial, result = validation.trial, validation.result
    smaller = [_sized(other) for other in _smaller_fits(estimator, trial, result)]
    sizes = [*smaller, _sized(replace(result, name="this model"), is_chosen=True)] if smaller else []
    return replace(_validated(study, trial, result), baselines=validation.baselines, sizes=sizes)


def study_comparison(comparison: Comparison) -> Study:
    name, results, examples = comparison.recommended, comparison.results, comparison.trial.examples
    can_fit = examples.n_rows and not results[name].is_baseline  # The rows of a Dask frame stay on its workers.
    model = _fitted(comparison.estimators[name], examples) if can_fit else None
    study = Study(
        comparison.check.target,
        model,
        comparison.check,
        "",
        baselines={title: results[title].scores for title in reversed(results) if results[title].is_baseline},
        sizes=[_sized(result, title == name) for title, result in results.items() if not result.is_baseline],
        left_out=comparison.left_out,
        comparison=comparison,
    )
    return _validated(study, comparison.trial, results[name])


def study_fitted(estimator: Estimator, X: Any, y: Any, sample_weight: Any) -> Study:
    n_rows = as_frame(X).n_rows
    targets.target_cells(y, n_rows)
    batch = Batch(X, y, None if sample_weight is None else targets.checked_weights(sample_weight, n_rows))
    return study_evaluation(evaluate_batches(estimator.model_, [batch]), batch, estimator)


def study_evaluation(evaluation: Evaluation, batch: Batch, estimator: Estimator | None = None) -> Study:
    """``batch`` is the first of the rows, or all of them. Only it is checked, and tried at other sizes."""
    model, scores = evaluation.model, evaluation.scores
    method = (
        f"The model was measured on {counted(scores.n_rows, 'labelled row')}. "
        "If it learned from any of them, these figures flatter it."
    )
    check, sizes = None, []
    with suppress(DataError):  # A model of one leaf reads no column.
        examples = examples_of(*batch, regression=model.schema.is_regression)
        known = match_names(examples.names, model.schema.names) if model.schema.named else range(len(examples.names))
        strangers = [name for name, place in zip(examples.names, known, strict=True) if place is None]
        check = check_examples(examples.without(strangers))
    if isinstance(estimator, HasSizeCurve):
        sizes = _along_curve(estimator, evaluation, batch)
    is_partial = len(batch.y) < scores.n_rows
    note = f"The check, and any comparison of sizes, covers the first {counted(len(batch.y), 'row')}." * is_partial
    measured = scores, evaluation.baselines, evaluation.rankings
    return Study(model.schema.target, model, check, method, *measured, sizes, check_note=note)


def _fitted(estimator: Estimator, examples: Examples) -> Model:
    rows = np.arange(examples.n_rows)
    model = clone(estimator).fit(examples.frame(rows), examples.labels(), examples.weights).model_
    return replace(model, schema=replace(model.schema, target=examples.target))


def _validated(study: Study, trial: Trial, result: Validation) -> Study:
    examples, rows, rankings = trial.examples, np.flatnonzero(trial.folds.of_row >= 0), {}
    if examples.classes and examples.n_rows:
        tally = ClassTally(examples.outcome.class_names)
        tally.add(examples.y[rows], result.outputs[rows], result.choices[rows], examples.weights[rows])
        rankings = tally.rankings()
    method = (
        f"Each of {counted(result.scores.n_rows, 'row')} was predicted by a model trained without it "
        f"(cross-validation in {trial.folds}). The figures hold for new cases that resemble these."
    )
    return replace(study, method=method, scores=result.scores, rankings=rankings, is_cross_validated=True)


def _sized(result: Validation, is_chosen: bool = False) -> Sized:
    return Sized(result.name, result.size, result.size_text, result.scores, is_chosen)


def _smaller_fits(estimator: Estimator, trial: Trial, result: Validation) -> list[Validation]:
    """The same learner under tighter budgets, on the same folds."""
    settings = estimator.get_params(deep=False)
    name = next((name for name in _BUDGETS if name in settings), None)
    if name is None or trial.examples.n_rows * len(trial.examples.names) > _MOST_CELLS_TO_REFIT:
        return []
    limit = min(settings[name] or np.inf, result.size)
    variants = {f"{name}={n}": clone(estimator).set_params(**{name: n}) for n in _BUDGETS[name] if n < limit}
    fits = trial.run(variants, n_jobs=estimator.n_jobs).values() if variants else ()
    return [fit for fit in fits if isinstance(fit, Validation) and fit.size < result.size]


def _along_curve(estimator: HasSizeCurve, evaluation: Evaluation, batch: Batch) -> list[Sized]:
    """The models of other sizes that training kept, measured on the batch."""
    points: dict[int, Sized] = {}
    with warnings.catch_warnings(action="ignore", category=RulewoodWarning):
        for budget in (None, *_BUDGETS["max_leaves"], 32):
            with suppress(RulewoodError):  # The table may lack a column that only another size reads.
                other = evaluation.model if budget is None else estimator.at_size(budget).model_
                size, scores = other.shape.size()[0], evaluate_batches(other, [batch], evaluation.costs).scores
                name = "this model" if budget is None else f"at_size({budget})"
                points.setdefault(size, Sized(name, size, size_text(other), scores, budget is None))
    return list(points.values()) if len(points) > 1 else []
