"""Rules in the printed syntax, as a model. Printing a rule model and parsing the text changes no prediction."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.explain.rule_columns import condition_for, guessed_storage, schema_for
from rulewood.explain.rule_syntax import Document, WrittenRule, read_document
from rulewood.models.decision import decide
from rulewood.models.model import Model
from rulewood.models.ruleset import LEAST_VOTE, RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import RuleSyntaxError, listing, notice, suggestion
from rulewood.runtime.files import PathLike, read_text
from rulewood.runtime.limits import MAX_CLASSES, MAX_DOCUMENT_BYTES, MAX_MODEL_BYTES
from rulewood.table.schema import Label, Schema, level_text, match_names

LEARNER = "WrittenRules"
_LARGEST_COUNT = 1e100


def read_rule_file(path: PathLike) -> str:
    return read_text(path, MAX_DOCUMENT_BYTES, RuleSyntaxError)


def parse_model(text: str, like: Any = None, source: str = "The rules") -> Model:
    """``like`` is a table or a schema, for the types and levels that the text does not declare."""
    document = read_document(text, source)
    schema = schema_for(document, like)
    classes = _Classes(document, schema)
    schema = replace(
        schema, target=schema.target if document.target is None else document.target, classes=classes.labels
    )
    names = list(dict.fromkeys(test.name for rule in document.rules for test in rule.tests))
    places: dict[str, Any] = dict(zip(names, match_names(names, schema.names), strict=True))
    rules = tuple(
        tuple(
            condition_for(document, test, places[test.name], schema.columns[places[test.name]]) for test in rule.tests
        )
        for rule in document.rules
    )
    costs = _costs(document, classes)
    probabilities, counts = _outcomes(document, classes, costs)
    model = Model(LEARNER, schema, RuleSet(rules, probabilities, counts, _votes(document)), classes.totals, costs)
    model.validate()
    return model


class _Classes:
    """Those that the text declares, else those of the model that it came from, else those that it mentions."""

    def __init__(self, document: Document, schema: Schema) -> None:
        self.document, declared = document, document.classes
        mentioned = [name for rule in document.rules for name in (rule.label, *dict(rule.shares))]
        mentioned += [name for _, actual, predicted, _ in document.costs for name in (actual, predicted)]
        line = declared.line if declared else document.rules[0].line
        rows = dict(declared.levels) if declared and declared.levels else dict.fromkeys(mentioned, 0.0)
        if declared is None and schema.classes:
            totals = dict.fromkeys(schema.classes, 0.0)
        else:
            storage = declared.type if declared else guessed_storage(list(rows))
            totals = {self._label(name, storage, line): min(count, _LARGEST_COUNT) for name, count in rows.items()}
        if len(totals) > MAX_CLASSES or len(totals) * len(document.rules) > MAX_MODEL_BYTES // 64:
            document.fail(line, f"there are too many classes: {len(totals):,}.")
        self.labels = tuple(sorted(totals))
        self.totals = (
            np.array([totals[label] for label in self.labels]) if any(totals.values()) else np.ones(len(totals))
        )
        self._positions = {level_text(label): position for position, label in enumerate(self.labels)}

    def position(self, name: str, line: int) -> int:
        key = name.lower() if isinstance(self.labels[0], bool) else name
        if key not in self._positions:
            self.document.fail(line, f"there is no class {name!r}. {suggestion(name, list(self._positions))}")
        return self._positions[key]

    def _label(self, name: str, storage: str, line: int) -> Label:
        kind = guessed_storage([name])
        if storage == "text":
            return name
        if storage == kind == "boolean":
            return name.lower() == "true"
        if storage == kind == "integer" and abs(int(name)) < 2**64:
            return int(name)
        if storage == "float" and kind in ("integer", "float") and math.isfinite(float(name)):
            return float(name)
        self.document.fail(line, f"the class {name!r} is not of type {storage}. Declare them as: Classes: text {{...}}")


def _costs(document: Document, classes: _Classes) -> Floats | None:
    if not document.costs:
        return None
    costs = 1 - np.eye(len(classes.labels))
    for line, actual, predicted, cost in document.costs:
        if not math.isfinite(cost):
            document.fail(line, "a cost must be finite.")
        costs[classes.position(actual, line), classes.position(predicted, line)] = cost
    return costs


def _votes(document: Document) -> Floats | None:
    for rule in (rule for rule in document.rules if rule.vote is not None):
        if not document.voting:
            document.fail(rule.line, "a vote needs this line above the rules: Every rule that matches votes.")
        if not LEAST_VOTE <= (rule.vote or 0) <= 1 / LEAST_VOTE:
            document.fail(rule.line, f"a vote must be from {LEAST_VOTE:g} to {1 / LEAST_VOTE:g}.")
    return np.array([rule.vote or 1.0 for rule in document.rules]) if document.voting else None


def _outcomes(document: Document, classes: _Classes, costs: Floats | None) -> tuple[Floats, Floats]:
    """Each rule's probabilities and counts. A rule predicts the class that it names, whatever its figures say."""
    rules = document.rules
    named = np.array([classes.position(rule.label, rule.line) for rule in rules])
    certain = (named[:, None] == np.arange(len(classes.labels))).astype(np.float64)
    probabilities = np.array(
        [_shares(r, classes) if r.shares else sure for r, sure in zip(rules, certain, strict=True)]
    )
    stale = decide(probabilities, costs) != named
    probabilities[stale] = certain[stale]
    for position in np.flatnonzero(decide(probabilities, costs) != named):
        document.fail(rules[position].line, f"under these costs, {rules[position].label!r} can never be predicted.")
    if stale.any():
        lines = listing([rules[position].line for position in np.flatnonzero(stale)])
        notice(f"{document.source}, line {lines}: the figures are for another class, so they are ignored.")
    rows, wrong = np.array([(rule.rows, min(rule.wrong, rule.rows)) for rule in rules]).clip(max=_LARGEST_COUNT).T
    others = (probabilities + 1e-12) * (1 - certain)
    others /= others.sum(axis=1, keepdims=True).clip(1e-12)
    return probabilities, ((rows - wrong)[:, None] * certain + wrong[:, None] * others) * ~stale[:, None]


def _shares(rule: WrittenRule, classes: _Classes) -> Floats:
    """Classes that are not listed share what is left."""
    shares = np.full(len(classes.labels), np.nan)
    for name, share in rule.shares:
        shares[classes.position(name, rule.line)] = min(share, _LARGEST_COUNT)
    unlisted = np.isnan(shares)
    left = round(max(0.0, 1 - np.nansum(shares)) / max(1, unlisted.sum()), 14)
    shares[unlisted] = left if rule.other_share is None else min(rule.other_share, _LARGEST_COUNT)
    if abs(shares.sum() - 1) > 0.02:
        classes.document.fail(rule.line, f"the probabilities add up to {shares.sum():.3g}. Correct or delete them.")
    return shares if abs(shares.sum() - 1) < 1e-9 else shares / shares.sum()
