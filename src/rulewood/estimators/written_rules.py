"""Rules that a person wrote or edited, as an estimator."""

import os
from typing import Any, ClassVar, Self

from rulewood.estimators.base import Estimator
from rulewood.estimators.checks import Allowed
from rulewood.estimators.rule_base import RuleClassifier
from rulewood.explain.rule_parser import parse_model, read_rule_file
from rulewood.learn.result import Learned
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike
from rulewood.table.dataset import Dataset

_TEXT = Allowed(lambda value: isinstance(value, str), "rules as text, as describe() prints them")


class WrittenRules(RuleClassifier):
    """Rules in the syntax that ``describe()`` prints. ``parse_rules`` and ``load_rules`` return one ready to predict.

    ``fit`` keeps the conditions and takes the types, counts and probabilities from the table.

    Parameters
    ----------
    text : The rules.
    costs : For ``fit``; they replace those in the text.
    """

    allowed: ClassVar[dict[str, Allowed]] = {"text": _TEXT}

    def __init__(self, *, text: str = "", costs: Any = None, n_jobs: int | None = None) -> None:
        self.text, self.costs, self.n_jobs = text, costs, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.check_parameters()
        self.model_ = self._remeasured(parse_model(self.text, X), X, y, sample_weight)
        return self

    def learn(self, data: Dataset) -> Learned:
        raise ParameterError("Written rules are not learned, so they cannot be bagged or boosted. Use a rule learner.")


def parse_rules(text: str, table: Any = None) -> WrittenRules:
    """Read rules in the printed syntax as a fitted model.

    ``table``, or a fitted model in its place, gives the types and levels of columns that the text does not declare.
    """
    _TEXT.check("text", text)
    return _parsed(text, table, "The rules")


def load_rules(path: PathLike, table: Any = None) -> WrittenRules:
    """``parse_rules`` for a text file."""
    return _parsed(read_rule_file(path), table, os.fspath(path))


def _parsed(text: str, table: Any, source: str) -> WrittenRules:
    estimator = WrittenRules(text=text)
    estimator.model_ = parse_model(text, table.schema_ if isinstance(table, Estimator) else table, source)
    return estimator
