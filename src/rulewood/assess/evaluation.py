"""A fitted model on a table that comes in batches."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulewood.assess.metrics import Scores
from rulewood.assess.tallies import ClassTally, Ranking, new_tally
from rulewood.assess.text import paragraphs
from rulewood.explain.wording import counted, name_text
from rulewood.models.model import Model
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import DataError, RulewoodWarning, listing, notice
from rulewood.table import targets
from rulewood.table.cells import as_coded
from rulewood.table.schema import level_text
from rulewood.table.scoring import Scoring, Unseen, announce_unseen

_MOST_NEW_CLASSES = 1_000


class Scorer:
    """Scores batches, and at the end gives one notice of all their unseen levels."""

    def __init__(self, model: Model) -> None:
        self.model, self._n_rows = model, 0
        self._unseen: dict[str, Unseen] = {}

    def __call__(self, X: Any) -> tuple[Scoring, Floats]:
        with warnings.catch_warnings(action="ignore", category=RulewoodWarning):
            scoring = self.model.encode(X)
        self._n_rows += scoring.values.shape[1]
        for found in scoring.findings:
            before = self._unseen.get(found.column, found._replace(n_rows=0))
            self._unseen[found.column] = before._replace(n_rows=before.n_rows + found.n_rows)
        return scoring, self.model.outputs(scoring.values)

    def finish(self) -> None:
        announce_unseen(self._unseen.values(), self._n_rows)


class Batch(NamedTuple):
    X: Any
    y: Any
    weights: Floats | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    model: Model
    scores: Scores
    baselines: dict[str, Scores]
    """The best constant answers for the same rows."""
    rankings: dict[int, Ranking]
    costs: Floats | None
    """Those that priced the errors, if not the model's own."""

    def to_dict(self) -> dict[str, Any]:
        about = {"learner": self.model.learner, "target": self.model.schema.target}
        baselines = {name: scores.to_dict() for name, scores in self.baselines.items()}
        return about | self.scores.to_dict() | {"baselines": baselines}

    def __repr__(self) -> str:
        heading = f"{self.model.learner} for {name_text(self.model.schema.target)}"
        return paragraphs(
            f"{heading}, on {counted(self.scores.n_rows, 'row')}", self.scores.text_beside(self.baselines)
        )


def evaluate_batches(model: Model, batches: Iterable[Batch], costs: Floats | None = None) -> Evaluation:
    """``costs`` prices the model's decisions in place of its own costs, and does not change them."""
    names, scorer = model.schema.class_names, Scorer(model)
    tally = new_tally(names, model.costs if costs is None else costs)
    for X, y, weights in _with_weight(batches):
        outputs = scorer(X)[1]
        if isinstance(tally, ClassTally):
            tally.add(_labels(y, model, tally), outputs, model.decide(outputs), weights)
        else:
            tally.add(targets.encode_numbers(targets.target_cells(y, len(y))), outputs, None, weights)
    if not tally.n_rows:
        raise DataError(f"No row has a value of {model.schema.target!r} to test against. Use a labelled table.")
    scorer.finish()
    scores = tally.scores()
    if strangers := scores.classes[len(names) :]:
        notice(f"The model never saw these classes, so their rows count as errors: {listing(strangers)}.")
    return Evaluation(
        model, scores, tally.baselines(), tally.rankings() if isinstance(tally, ClassTally) else {}, costs
    )


def _with_weight(batches: Iterable[Batch]) -> Iterator[tuple[Any, Any, Floats]]:
    for X, y, given in batches:
        if (weights := np.ones(len(y)) if given is None else given).any():
            yield X, y, weights


def _labels(y: Any, model: Model, tally: ClassTally) -> Ints:
    """Each row's position among the tally's classes, to which those that are new to it are added."""
    cells = as_coded(targets.target_cells(y, len(y)))
    position = {name: place for place, name in enumerate(tally.classes)}
    places = np.zeros(len(cells.distinct), dtype=np.int32)
    for code in np.flatnonzero(np.bincount(cells.codes)):
        place = position.get(name := level_text(cells.distinct[code]))
        if place is None and (place := targets.class_position(name, model.schema.classes)) is None:
            place = tally.add_class(name)
        if place >= len(model.schema.classes) + _MOST_NEW_CLASSES:
            raise DataError(
                f"The target has over {_MOST_NEW_CLASSES:,} classes that the model never saw, such as {name!r}. "
                "Check that it is the right column."
            )
        places[code] = place
    return places[cells.codes]
