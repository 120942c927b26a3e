"""A learner's calculation, set out as a textbook does. Each figure is read from the learner's own functions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from rulewood.assess.blocks import Block, Heading, as_markdown, as_text
from rulewood.assess.steps.bayes import naive_bayes_steps
from rulewood.assess.steps.ensembles import adaboost_steps, bagging_steps
from rulewood.assess.steps.lesson import Lesson
from rulewood.assess.steps.ripper import ripper_steps
from rulewood.assess.steps.trees import c45_steps, cart_steps, id3_steps
from rulewood.estimators.catalog import LEARNERS, learner_class
from rulewood.estimators.checks import NONE, whole
from rulewood.explain.one_row import one_row
from rulewood.explain.wording import counted, name_text
from rulewood.models.model import Model
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike, whole_file
from rulewood.table.scoring import Scoring

_WORKINGS: dict[str, tuple[str, Callable[[Lesson], Iterable[Block]]]] = {
    "id3": ("ID3", id3_steps),
    "c45": ("C4.5", c45_steps),
    "cart": ("CART", cart_steps),
    "ripper": ("RIPPER", ripper_steps),
    "naive-bayes": ("Naive Bayes", naive_bayes_steps),
    "bagging": ("Bagging", bagging_steps),
    "adaboost": ("AdaBoost", adaboost_steps),
}
_FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".htm": "html"}


def format_of(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise ParameterError(f"Cannot tell the format from {str(path)!r}. End the name in .txt, .md or .html.")
    return _FORMATS[suffix]


@dataclass(frozen=True, repr=False)
class Steps:
    """Prints as text, and shows itself in a notebook."""

    title: str
    blocks: Sequence[Block]

    def to_text(self) -> str:
        return as_text([Heading(self.title, 1), *self.blocks])

    def to_markdown(self) -> str:
        return as_markdown([Heading(self.title, 1), *self.blocks])

    def to_html(self) -> str:
        """A whole page, which needs no other file."""
        from rulewood.assess.pages import render

        return render("steps.html", title=self.title, blocks=self.blocks)

    def save(self, path: PathLike, *, format: str | None = None) -> None:
        """Write ``text``, ``markdown`` or ``html``; by default, as the name ends: .txt, .md or .html."""
        content = self.written_as(format or format_of(path))
        with whole_file(path) as file:
            file.write(f"{content}\n".encode(errors="replace"))

    def written_as(self, format: str) -> str:
        writers = {"text": self.to_text, "markdown": self.to_markdown, "html": self.to_html}
        if format not in writers:
            raise ParameterError(f"The format is {format!r}. Give text, markdown or html.")
        return writers[format]()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        return self.to_text()


def steps(
    estimator: Any, X: Any, y: Any, *, row: Any = None, sample_weight: Any = None, max_steps: int | None = 10
) -> Steps:
    """Fit a copy of ``estimator``, or a learner given by its command-line name, and show the working.

    ``row`` is a case to classify at the end; a dict may leave columns out. ``max_steps`` is the most nodes, pruning
    decisions, rules, members or rounds to show, and None shows them all.
    """
    (whole(1) | NONE).check("max_steps", max_steps)
    estimator = learner_class(estimator)() if isinstance(estimator, str) else estimator
    name, working = working_of(estimator)
    estimator = clone(estimator)
    estimator.check_parameters()
    data = estimator.encode(X, y, sample_weight)
    model = estimator.fit_encoded(data).model_
    lesson = Lesson(estimator, data, model, None if row is None else _encoded(model, row), max_steps)
    title = f"{name} for {name_text(data.schema.target)}, on {counted(data.n_rows, 'row')}"
    return Steps(title, tuple(working(lesson)))


def working_of(estimator: Any) -> tuple[str, Callable[[Lesson], Iterable[Block]]]:
    kinds = [kind.__name__ for kind in type(estimator).__mro__ if kind.__module__.startswith("rulewood.")]
    for learner, working in _WORKINGS.items():
        if LEARNERS[learner].classifier in kinds:
            return working
    if isinstance(estimator, type):
        raise ParameterError(f"estimator is the class {estimator.__name__}. Give an instance: {estimator.__name__}().")
    choices = ", ".join(f"{learner} ({LEARNERS[learner].classifier})" for learner in _WORKINGS)
    raise ParameterError(f"{type(estimator).__name__} has no worked steps. These learners have: {choices}.")


def _encoded(model: Model, row: Any) -> Scoring:
    if isinstance(row, Mapping) and not any(map(np.ndim, row.values())):
        names = model.schema.names
        row = dict.fromkeys(names) | {names[model.schema.position(str(name))]: cell for name, cell in row.items()}
    return one_row(model, row)
