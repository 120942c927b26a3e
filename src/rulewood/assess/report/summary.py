"""The first screen: what the model does and how far to trust it, in plain words."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulewood.assess.metrics import METRICS, Scores
from rulewood.assess.report.study import Study, size_text
from rulewood.explain.wording import counted
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet

_MOST_NAMED = 3


class Card(NamedTuple):
    figure: str
    meaning: str


class Summary(NamedTuple):
    cards: list[Card]
    warnings: list[str]
    sentences: list[str]


def summarise(study: Study) -> Summary:
    leaks = [finding.message for finding in study.check.found("leak")] if study.check else []
    verdict = study.scores.verdict(study.baselines) if study.scores and study.model else ""
    sentences = [*_choice(study), *_quality(study), *_about_model(study.model), study.method]
    return Summary(list(_cards(study)), [*leaks, *filter(None, [verdict])], sentences)


def _cards(study: Study) -> Iterator[Card]:
    if scores := study.scores:
        plain = _best_guess(study).metrics
        if "cost" in scores.metrics:
            yield Card(_amount(scores.metrics["cost"]), "cost of its errors, per case")
            yield Card(_amount(plain["cost"]), "by always giving the cheapest answer")
        if scores.classes:
            yield Card(f"{scores.metrics['accuracy']:.1%}", "of its answers are right")
            if "cost" not in scores.metrics:
                yield Card(f"{plain['accuracy']:.1%}", "by always giving the commonest answer")
        else:
            yield Card(_amount(scores.metrics["rmse"]), "typical error (RMSE)")
            yield Card(_amount(plain["rmse"]), "by always predicting the mean")
    if study.model:
        size, _, unit = size_text(study.model).partition(" ")
        yield Card(size, f"{unit} in the model")
    if n_rows := study.scores.n_rows if study.scores else study.check and study.check.n_rows:
        yield Card(f"{n_rows:,}", "rows tested" if study.scores else "rows learned from")


def _best_guess(study: Study) -> Scores:
    return list(study.baselines.values())[-1]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _choice(study: Study) -> Iterator[str]:
    if not (comparison := study.comparison):
        return
    chosen, best = comparison.results[comparison.recommended], comparison.results[comparison.best]
    opening = f"Of {counted(len(study.sizes), 'kind')} of model tried,"
    if chosen.is_baseline:
        yield f"{opening} none does measurably better than always giving the same answer."
    elif chosen is best:
        yield f"{opening} we recommend “{chosen.name}”, which does best by {METRICS[comparison.metric].title}."
    else:
        yield (
            f"{opening} we recommend “{chosen.name}”. It is the smallest that is not measurably worse than the best, "
            f"“{best.name}” ({best.size_text})."
        )


def _quality(study: Study) -> Iterator[str]:
    if not (scores := study.scores):
        return
    if not scores.classes:
        yield f"On average a prediction is {_amount(scores.metrics['mae'])} away from the true {study.target}."
        if (explained := scores.metrics["r2"]) > 0:
            yield f"The model accounts for {_share(explained)} of the variation in {study.target}."
        return
    low, high = scores.intervals["accuracy"]
    yield (
        f"The model chooses {_answers(scores.classes)}, and is right in {_share(scores.metrics['accuracy'])} of cases. "
        f"Allowing for chance, the true figure is probably between {_share(low)} and {_share(high)}."
    )
    if "cost" in scores.metrics:
        yield (
            "Some errors were priced higher than others, so judge it by their cost and not by their number: "
            f"{_amount(scores.metrics['cost'])} a case, against {_amount(_best_guess(study).metrics['cost'])} "
            "without a model."
        )
    rates = scores.by_class()
    weakest = int(np.nanargmin(rates["recall"]))
    name, n_rows, recall, precision = (rates[key][weakest] for key in ("class", "rows", "recall", "precision"))
    if recall < 1:
        answer = (
            "never gives that answer"
            if math.isnan(precision)
            else f"is right {_share(precision)} of the time when it gives that answer"
        )
        found = f"{_share(recall)} of {counted(n_rows, 'such case')}"
        yield f"It is weakest on “{name}”: it finds {found}, and {answer}."


def _answers(classes: tuple[str, ...]) -> str:
    if len(classes) > _MOST_NAMED:
        return f"among {len(classes):,} answers"
    return _listed([f"“{name}”" for name in classes], "or")


def _listed(words: list[str], last: str) -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def _share(share: float) -> str:
    """Never rounded to all or nothing."""
    return "over 99%" if 0.995 <= share < 1 else "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def _about_model(model: Model | None) -> Iterator[str]:
    if model is None:
        return
    shares = model.record.get("importances", np.zeros(0))
    names = [model.schema.names[at] for at in np.argsort(-shares, kind="stable")[:_MOST_NAMED] if shares[at] > 0]
    yield f"It is {_kind(model)}." + f" It relies most on {_listed(names, 'and')}." * bool(names)


def _kind(model: Model) -> str:
    shape = model.shape
    if isinstance(shape, Forest) and shape.is_single_tree:
        if shape.n_leaves == 1:
            return "a tree of one leaf, which gives every case the same answer"
        return f"a decision tree: a series of questions sorts each case into one of {shape.n_leaves:,} groups (leaves)"
    if isinstance(shape, RuleSet):
        return f"a list of {counted(shape.n_rules, 'if-then rule')}"
    if isinstance(shape, Network):
        return f"a Bayes model, which weighs up the evidence of {counted(len(shape.used_columns()), 'column')}"
    return "an ensemble, which combines many small models and is too large to read in full"
