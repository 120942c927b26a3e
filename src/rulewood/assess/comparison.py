"""Every family of learner on the same folds, and the smallest model that is as good as the best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from rulewood.assess import statistics
from rulewood.assess.checking import Check, screened
from rulewood.assess.folds import plan_folds
from rulewood.assess.metrics import METRICS
from rulewood.assess.text import json_ready, number_text, paragraphs, records, table_text
from rulewood.assess.validation import FoldMap, Trial, Validation
from rulewood.estimators.base import Estimator
from rulewood.estimators.catalog import LEARNERS, learner_class
from rulewood.estimators.checks import COMMON, one_of, seed_of
from rulewood.explain.wording import counted, name_text
from rulewood.models.decision import cost_matrix
from rulewood.runtime.errors import DataError, ParameterError
from rulewood.table.frames import is_dask, result_frame

USUAL_LEARNERS = (
    *("tree", "c45", "cart"),
    *("rules", "ripper", "oner"),
    *("naive-bayes", "tan"),
    *("bagging", "forest", "adaboost", "gradient-boosting"),
)
_READABLE_SIZE = 100


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    trial: Trial
    """The rows, labels, folds and costs."""
    results: dict[str, Validation]
    """Learners and baselines, the best first."""
    failures: dict[str, str]
    metric: str
    check: Check
    left_out: tuple[str, ...]
    estimators: dict[str, Estimator]
    """The learners as they were tried, unfitted."""

    @property
    def best(self) -> str:
        return next(iter(self.results))

    def p_value(self, first: str, second: str) -> float:
        """Of the corrected resampled t-test that two learners are equally good by ``metric``."""
        return self.trial.p_value(self.results[first], self.results[second], self.metric)

    @cached_property
    def recommended(self) -> str:
        """The smallest model that is not measurably worse than the best, which is a baseline if nothing beats it."""
        close = [name for name in self.results if self.p_value(name, self.best) >= statistics.LEVEL]
        return min(close, key=lambda name: (not self.results[name].is_baseline, self.results[name].size))

    @property
    def recommendation(self) -> str:
        chosen, best, metric = self.results[self.recommended], self.results[self.best], METRICS[self.metric]
        ours, theirs = (metric.text(result.scores.metrics[self.metric]) for result in (chosen, best))
        if chosen.is_baseline:
            opening = f"No learner is measurably better than the {chosen.name} baseline, which uses no column."
        else:
            opening = f"Recommended: {chosen.name} ({chosen.size_text})."
        if chosen is best:
            smaller = any(result.size < best.size for result in self.results.values())
            closing = ", and each smaller model is measurably worse" if smaller else ""
            return f"{opening} It has the best {metric.title}, {ours}{closing}."
        gap = abs(chosen.scores.metrics[self.metric] - best.scores.metrics[self.metric])
        half = statistics.margin(chosen.by_fold[self.metric] - best.by_fold[self.metric], self.trial.folds.test_ratio)
        return (
            f"{opening} Its {metric.title} is {ours}, against {theirs} for the best, {best.name} ({best.size_text}).\n"
            f"It gives up {metric.gap_text(gap)}, and perhaps as much as {metric.gap_text(gap + half)}; "
            f"these folds cannot tell that from chance (p = {self.p_value(chosen.name, best.name):.2f})."
        )

    @property
    def small_alternative(self) -> str:
        """Where the recommended model is too large to read, what the best readable one gives up."""
        chosen, metric = self.results[self.recommended], METRICS[self.metric]
        small = next(result for result in self.results.values() if result.size <= _READABLE_SIZE)
        if chosen.size <= _READABLE_SIZE or small.is_baseline:
            return ""
        gap = metric.gap_text(abs(small.scores.metrics[self.metric] - chosen.scores.metrics[self.metric]))
        return f"The best model small enough to read is {small.name} ({small.size_text}), {gap} behind it."

    @property
    def baseline(self) -> str:
        """The better of the baselines."""
        return next(name for name, result in self.results.items() if result.is_baseline)

    def _columns(self) -> dict[str, list[Any]]:
        results = self.results.values()
        columns: dict[str, list[Any]] = {"learner": list(self.results)}
        for name in self.results[self.best].scores.metrics:
            columns[name] = [result.scores.metrics[name] for result in results]
            for side, suffix in enumerate(("low", "high")):
                columns[f"{name}_{suffix}"] = [result.scores.intervals[name][side] for result in results]
        for name in ("size", "size_unit", "seconds"):
            columns[name] = [getattr(result, name) for result in results]
        return columns | {
            "p_vs_best": [self.p_value(name, self.best) for name in self.results],
            "p_vs_baseline": [self.p_value(name, self.baseline) for name in self.results],
            "recommended": [name == self.recommended for name in self.results],
        }

    def to_frame(self) -> Any:
        """A row for each learner and baseline."""
        return result_frame(self._columns(), pandas=self.trial.examples.from_pandas)

    def to_dict(self) -> dict[str, Any]:
        rows = zip(records(self._columns()), self.results.values(), strict=True)
        return json_ready(
            {
                "leaks": self.check.leaks,
                "left_out": self.left_out,
                "target": self.check.target,
                "rows": self.check.n_rows,
                "folds": len(self.trial.folds),
                "fold_kind": self.trial.folds.kind,
                "metric": self.metric,
                "best": self.best,
                "recommended": self.recommended,
                "recommendation": self.recommendation,
                "results": [row | {"by_fold": result.by_fold} for row, result in rows],
                "failures": self.failures,
            }
        )

    def table_rows(self) -> list[list[str]]:
        """The heading, and a row of text for each learner."""
        others = [name for name in self.results[self.best].scores.metrics if name != self.metric]
        titles = [METRICS[name].title for name in others]
        rows = [["learner", f"{METRICS[self.metric].title} (95% interval)", "p", *titles, "size", "seconds"]]
        for name, result in self.results.items():
            rows.append(
                [
                    name + (" (baseline)" if result.is_baseline else "") + (" *" if name == self.recommended else ""),
                    result.scores.metric_text(self.metric),
                    "best" if name == self.best else number_text(self.p_value(name, self.best), ".3f"),
                    *(METRICS[other].text(result.scores.metrics[other]) for other in others),
                    result.size_text,
                    "-" if result.is_baseline else f"{result.seconds:.3f}",
                ]
            )
        return rows

    def __repr__(self) -> str:
        return paragraphs(
            self.check.leak_text(),
            f"{name_text(self.check.target)}: {counted(self.check.n_rows, 'row')}, {self.trial.folds}",
            table_text(self.table_rows(), left=(0, 1)),
            "Where p is under 0.05, a learner is measurably worse than the best. Size and seconds are for one fit.",
            "\n".join(f"{name} failed: {message}" for name, message in self.failures.items()),
            self.recommendation,
            self.small_alternative,
        )


def compare(
    X: Any,
    y: Any,
    *,
    learners: Any = None,
    metric: str | None = None,
    costs: Any = None,
    sample_weight: Any = None,
    regression: bool = False,
    folds: Any = None,
    groups: Any = None,
    order: Any = None,
    use: Sequence[str] = (),
    random_state: Any = None,
    n_jobs: int | None = None,
    fold_map: FoldMap | None = None,
) -> Comparison:
    """Cross-validate learners on the same folds, beside baselines, and recommend one.

    ``learners`` is a list of command-line names or estimators, a dict of them by title, or "all". ``folds`` is a
    number, or each row's fold. ``groups`` keeps rows together and ``order`` tests only on later rows; each is a column
    name or has a value for each row. Identifiers are left out unless ``use`` names them. ``fold_map`` runs the fits.
    With a Dask DataFrame, its workers keep the rows and run the fits.
    """
    for name, value in (("random_state", random_state), ("n_jobs", n_jobs)):
        COMMON[name].check(name, value)
    if regression and costs is not None:
        raise ParameterError("costs prices errors between classes, so it does not apply to regression. Leave it out.")
    metric, estimators = _metric(metric, regression, costs), _estimators(learners, regression, costs, n_jobs)

    def set_up(X: Any, y: Any, sample_weight: Any) -> SetUp:
        splitter = folds if isinstance(folds, str) else groups
        examples, report, left_out = screened(X, y, sample_weight, regression=regression, use=use, groups=splitter)
        plan = plan_folds(examples, folds, groups=groups, order=order, seed=seed_of(random_state))
        return SetUp(Trial(examples, plan, cost_matrix(costs, examples.classes)), report, tuple(left_out))

    if is_dask(X):
        from rulewood.cluster import comparing

        comparing.require_names(folds=folds, groups=groups, order=order)
        return comparing.compare(X, y, sample_weight, set_up, estimators, metric)
    ready = set_up(X, y, sample_weight)
    return concluded(ready, ready.trial.run(estimators, fold_map, n_jobs), estimators, metric)


class SetUp(NamedTuple):
    trial: Trial
    check: Check
    left_out: tuple[str, ...]


def concluded(
    ready: SetUp, outcomes: dict[str, Validation | str], estimators: dict[str, Estimator], metric: str
) -> Comparison:
    trial, report, left_out = ready
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    results = trial.baselines() | {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, str)}
    if len(failures) == len(outcomes):
        raise DataError("Every learner failed. {}: {}".format(*next(iter(failures.items()))))
    return Comparison(trial, _best_first(results, metric), failures, metric, report, left_out, estimators)


def _metric(metric: str | None, regression: bool, costs: Any) -> str:
    choices = ["rmse", "mae", "r2"] if regression else ["accuracy", "balanced_accuracy", "auc", "log_loss"]
    choices = choices if costs is None else ["cost", *choices]
    metric = choices[0] if metric is None else metric.replace("-", "_") if isinstance(metric, str) else metric
    one_of(*choices).check("metric", metric)
    return metric


def usual_learners(*, regression: bool, every: bool = False) -> list[str]:
    return [name for name in (LEARNERS if every else USUAL_LEARNERS) if LEARNERS[name].regressor or not regression]


def _estimators(learners: Any, regression: bool, costs: Any, n_jobs: int | None) -> dict[str, Estimator]:
    """Copies, with the comparison's costs and threads where they have none of their own."""
    if learners is None or (isinstance(learners, str) and learners == "all"):
        learners = usual_learners(regression=regression, every=bool(learners))
    if not isinstance(learners, Mapping):
        learners = _titled(learners if isinstance(learners, list | tuple) else [learners])
    if not learners or {"majority", "cheapest", "mean"}.intersection(learners):
        raise ParameterError("learners must name at least one, and none as a baseline: majority, cheapest or mean.")
    estimators = {}
    for title, learner in learners.items():
        estimator = learner_class(learner, regression=regression)() if isinstance(learner, str) else learner
        if not isinstance(estimator, Estimator) or estimator.is_regressor != regression:
            kind = "regressors" if regression else "classifiers (for regressors, pass regression=True)"
            raise ParameterError(f"learners holds {learner!r}. Give names such as 'cart', or rulewood's {kind}.")
        own = estimator.get_params(deep=False)
        common = {name: value for name, value in (("costs", costs), ("n_jobs", n_jobs)) if own.get(name, 0) is None}
        estimators[str(title)] = clone(estimator).set_params(**common)
    return estimators


def _titled(learners: Iterable[Any]) -> dict[str, Any]:
    return {learner if isinstance(learner, str) else " ".join(repr(learner).split()): learner for learner in learners}


def _best_first(results: dict[str, Validation], metric: str) -> dict[str, Validation]:
    sign = -1 if METRICS[metric].higher_is_better else 1
    if any(np.isnan(result.by_fold[metric]).all() for result in results.values()):
        raise DataError(f"These folds are too small or too uniform to measure {metric}. Use fewer, or another metric.")
    return dict(sorted(results.items(), key=lambda item: (sign * item[1].scores.metrics[metric], item[1].size)))
