"""What a table holds, and what in it would mislead a learner."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.assess import identifiers
from rulewood.assess.examples import Examples, examples_of, find_columns
from rulewood.assess.leaks import Probe, likely_leaks
from rulewood.assess.text import json_ready, paragraphs, table_text
from rulewood.explain.wording import counted, level_label, name_text
from rulewood.runtime.errors import DataError, listing, notice
from rulewood.runtime.hashing import row_keys
from rulewood.runtime.threads import parallel_map
from rulewood.table.cells import MICROSECONDS_A_DAY, Cells, Coded, Ordered, cells_of
from rulewood.table.frames import column_jobs, result_frame
from rulewood.table.moments import moment_text
from rulewood.table.schema import Kind, level_text

_MOST_USUAL_CLASSES = 100
_RARE_CLASS_ROWS = 10
_IMBALANCE = 0.8


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    gaps: int
    levels: int
    """How many distinct values it has."""
    values: str
    """Its range, or its commonest levels."""


@dataclass(frozen=True)
class Finding:
    kind: str
    """leak, numeric_target, identifier, constant, duplicate_columns, rare_classes, imbalance or conflicting_rows."""
    columns: tuple[str, ...]
    message: str


@dataclass(frozen=True, repr=False)
class Check:
    target: str
    n_rows: int
    classes: dict[str, int]
    """The rows of each class; empty for a numeric target."""
    columns: tuple[ColumnSummary, ...]
    findings: tuple[Finding, ...]
    """The gravest first."""
    from_pandas: bool = False

    def found(self, kind: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == kind]

    @property
    def identifiers(self) -> list[str]:
        return [finding.columns[0] for finding in self.found("identifier")]

    @property
    def leaks(self) -> list[str]:
        return [finding.columns[0] for finding in self.found("leak")]

    def leak_text(self) -> str:
        return "\n".join(finding.message for finding in self.found("leak"))

    def leave_out(self, used: Sequence[str] = ()) -> list[str]:
        """Announce and return the identifiers that training does without: none, if no other column has anything."""
        names = [name for name in self.identifiers if name not in used]
        if not (names and any(column.levels > 1 and column.name not in names for column in self.columns)):
            return []
        notice(f"Left out as identifiers: {listing(names, 20)}. To keep one, name it with --use (in Python, use=).")
        return names

    def to_frame(self) -> Any:
        """A row for each column."""
        columns = {field.name: [getattr(row, field.name) for row in self.columns] for field in fields(ColumnSummary)}
        return result_frame(columns, pandas=self.from_pandas)

    def to_dict(self) -> dict[str, Any]:
        about = {"target": self.target, "rows": self.n_rows, "classes": self.classes}
        details = {"columns": list(map(asdict, self.columns)), "findings": list(map(asdict, self.findings))}
        return json_ready(about | {"identifiers": self.identifiers, "leaks": self.leaks} | details)

    def __repr__(self) -> str:
        heading = f"{counted(self.n_rows, 'row')}, {counted(len(self.columns), 'column')} and {name_text(self.target)}"
        shares = [f"{level_label(name)} {count:,} ({count / self.n_rows:.1%})" for name, count in self.classes.items()]
        if shares:
            heading += f", with {counted(len(shares), 'class', 'classes')}: {_first_few(shares, 8)}"
        rows = [(name_text(c.name), c.type, f"{c.gaps:,}", f"{c.levels:,}", c.values) for c in self.columns]
        findings = "\n".join(f"- {finding.message}" for finding in self.findings)
        table = table_text([("column", "type", "gaps", "levels", "values"), *rows], left=(0, 1, 4))
        return paragraphs(heading, table, findings or "Nothing suspicious was found.")


def check(X: Any, y: Any, *, regression: bool = False) -> Check:
    """Summarise each column, and look for leaks, identifiers, useless columns and awkward classes."""
    advice = None if regression else numeric_target(y)
    return check_examples(examples_of(X, y, regression=regression or advice is not None), advice)


def screened(
    X: Any, y: Any, sample_weight: Any, *, regression: bool, use: Sequence[str] = (), groups: Any = None
) -> tuple[Examples, Check, list[str]]:
    """Check a table before training. Returns it with its identifiers and any ``groups`` column hidden; the check;
    and those identifiers.
    """
    if not regression:
        require_classes(y)
    examples = examples_of(X, y, sample_weight, regression=regression)
    if len(examples.classes) > max(_MOST_USUAL_CLASSES, 0.9 * examples.n_rows):
        raise DataError(
            f"The target {examples.target!r} has {len(examples.classes):,} classes in {examples.n_rows:,} rows, "
            "so it names rows rather than sorts them. Check that it is the right column."
        )
    used = find_columns([use] if isinstance(use, str) else use, examples.names, "use")
    if isinstance(groups, str):
        examples = examples.without(set(find_columns([groups], examples.names, "The grouping")) - set(used))
    report = check_examples(examples)
    left_out = report.leave_out(used)
    return examples.without(left_out), report, left_out


def require_classes(y: Any) -> None:
    if advice := numeric_target(y):
        raise DataError(advice)


def numeric_target(y: Any) -> str | None:
    """What to say of a target that holds amounts rather than classes."""
    cells = cells_of(y, "y") if np.ndim(y) == 1 else None
    if not isinstance(cells, Ordered) or cells.kind != "number":
        return None
    distinct = np.unique(_known(cells))
    if len(distinct) <= _MOST_USUAL_CLASSES and (distinct == np.rint(distinct)).all():
        return None
    return (
        f"The target holds {counted(len(distinct), 'distinct number')}, which look like amounts rather than classes. "
        "To predict a number, use --regression (in Python, regression=True). "
        "If they are classes, read them as text (--text)."
    )


def check_examples(examples: Examples, advice: str | None = None) -> Check:
    probe = Probe(examples)
    jobs = [job for job in zip(examples.names, examples.columns, strict=True) if job[0] not in examples.hidden]
    studies = parallel_map(lambda job: _study(*job, probe), jobs, column_jobs(examples.n_rows, None))
    counts = np.bincount(examples.y).tolist() if examples.classes else []
    classes = dict(zip(examples.outcome.class_names, counts, strict=True))
    findings = [
        *_leaks(studies, examples),
        *([Finding("numeric_target", (examples.target,), advice)] if advice else []),
        *_useless_columns(studies, examples.n_rows),
        *awkward_classes(classes, examples.target),
        *_conflicting_rows(examples, studies),
    ]
    summaries = tuple(study.summary for study in studies)
    return Check(examples.target, examples.n_rows, classes, summaries, tuple(findings), examples.from_pandas)


@dataclass(frozen=True)
class _Study:
    cells: Cells
    summary: ColumnSummary
    is_identifier: bool
    fingerprint: bytes
    """The same for two columns with the same numbers, or with levels that pair off one to one."""
    score: float
    skill: float


def _known(cells: Ordered) -> NDArray[Any]:
    if cells.gaps is not None:
        return cells.numbers[~cells.gaps]
    return cells.numbers[~np.isnan(cells.numbers)] if cells.numbers.dtype.kind == "f" else cells.numbers


def _first_few(texts: Sequence[str], most: int, total: int = 0) -> str:
    return ", ".join(texts[:most]) + (", ..." if max(total, len(texts)) > most else "")


def _study(name: str, cells: Cells, probe: Probe) -> _Study:
    if isinstance(cells, Coded):
        summary, is_identifier, content = _study_levels(name, cells)
    else:
        summary, is_identifier, content = _study_numbers(name, cells, probe)
    score, skill = (0.0, 0.0) if is_identifier else probe.strength(cells)
    return _Study(cells, summary, bool(is_identifier), hashlib.sha256(content.data).digest(), score, skill)


def _study_levels(name: str, cells: Coded) -> tuple[ColumnSummary, bool, NDArray[Any]]:
    counts = np.bincount(cells.codes.astype(np.intp) + 1, minlength=len(cells.distinct) + 1)[1:]
    n_rows, n_levels = len(cells.codes), int(np.count_nonzero(counts))
    commonest = [cells.distinct[code] for code in np.argsort(-counts, kind="stable")[: min(6, n_levels)]]
    summary = ColumnSummary(name, "category", n_rows - int(counts.sum()), n_levels, _levels_text(commonest, n_levels))
    a_row = np.zeros(len(counts) + 1, dtype=np.int32)  # Of each level: a name for it that any spelling shares.
    a_row[cells.codes] = np.arange(n_rows)
    return summary, identifiers.is_text_identifier(counts[counts > 0]), a_row[cells.codes]


def _study_numbers(name: str, cells: Ordered, probe: Probe) -> tuple[ColumnSummary, bool, NDArray[Any]]:
    known, kind = _known(cells), cells.kind
    ordered = np.sort(known)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    if kind == "datetime" and cells.time_zone is None and not (distinct % MICROSECONDS_A_DAY).any():
        kind, distinct = "date", distinct // MICROSECONDS_A_DAY
    ends = dict.fromkeys(_value_text(value, kind, cells.time_zone) for value in (*distinct[:1], *distinct[-1:]))
    summary = ColumnSummary(name, kind, len(cells.numbers) - len(known), len(distinct), " to ".join(ends))
    is_identifier = kind == "number" and identifiers.is_number_identifier(
        name, known, distinct, lambda: probe.is_telling(cells)
    )
    return summary, is_identifier, row_keys([cells.floats()], len(cells.numbers))


def _levels_text(commonest: list[Any], n_levels: int) -> str:
    texts = [level_label(text if len(text) <= 40 else f"{text[:37]}...") for text in map(level_text, commonest)]
    while len(", ".join(texts)) > 50 and len(texts) > 1:
        texts.pop()
    return _first_few(texts, len(texts), n_levels)


def _value_text(value: Any, kind: Kind, time_zone: str | None) -> str:
    if kind != "number":
        return moment_text(value, kind, time_zone)
    return str(value) if isinstance(value, np.integer) else f"{value:.7g}"


def _leaks(studies: list[_Study], examples: Examples) -> Iterator[Finding]:
    measure = "a balanced accuracy of {:.1%}" if examples.classes else "an R squared of {:.3f} in rank"
    mirrors = [study.summary.levels + (study.summary.levels == 1) == len(examples.classes) for study in studies]
    for position in likely_leaks(np.array([study.skill for study in studies]), np.array(mirrors)):
        name, score = studies[position].summary.name, measure.format(studies[position].score)
        message = (
            f"Likely leak: {name!r} alone predicts {examples.target!r} with {score}. "
            "If it is not known before the outcome, drop it (--drop)."
        )
        yield Finding("leak", (name,), message)


def _useless_columns(studies: list[_Study], n_rows: int) -> Iterator[Finding]:
    constant, alike = [], defaultdict(list)
    for study in studies:
        column = study.summary
        if study.is_identifier:
            facts = f"{column.levels:,} distinct values in {n_rows - column.gaps:,} rows"
            message = f"Identifier: {column.name!r} has {facts}. What is learned from it will not hold for new rows."
            yield Finding("identifier", (column.name,), message)
        elif column.levels + bool(column.gaps) < 2:
            constant.append(column.name)
        else:
            alike[study.fingerprint].append(column.name)
    if constant:
        yield Finding("constant", tuple(constant), f"Constant or empty, so of no use: {listing(constant)}.")
    for names in alike.values():
        if len(names) > 1:
            yield Finding("duplicate_columns", tuple(names), f"Duplicate columns: {listing(names)}. One is enough.")


def awkward_classes(classes: dict[str, int], target: str) -> Iterator[Finding]:
    if len(classes) == 1:
        yield Finding(
            "constant", (target,), f"Every row has the class {next(iter(classes))!r}: there is nothing to learn."
        )
    if len(classes) < 2:
        return
    few = min(_RARE_CLASS_ROWS, sum(classes.values()) / 10)
    if rare := [name for name, count in classes.items() if count < few]:
        message = (
            f"Rare classes, with under {_RARE_CLASS_ROWS} rows: {listing(rare)}. "
            "Their scores will be rough. Merge them, or add rows."
        )
        yield Finding("rare_classes", (target,), message)
    largest = max(classes, key=classes.__getitem__)
    if (share := classes[largest] / sum(classes.values())) >= _IMBALANCE:
        message = (
            f"Imbalance: always predicting {largest!r} is right in {share:.1%} of rows. "
            "Judge by balanced accuracy or AUC, or price the errors (--cost)."
        )
        yield Finding("imbalance", (target,), message)


def _conflicting_rows(examples: Examples, studies: list[_Study]) -> Iterator[Finding]:
    """Rows are matched by a 64-bit hash of every column but the identifiers."""
    columns = [study.cells for study in studies if not study.is_identifier]
    if not (columns and examples.classes):
        return
    keys = row_keys((cells.codes if isinstance(cells, Coded) else cells.floats() for cells in columns), examples.n_rows)
    group, n_classes = np.unique(keys, return_inverse=True)[1], len(examples.classes)
    pairs, counts = np.unique(group * n_classes + examples.y, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // n_classes, prepend=-1))
    sizes, agreeing = np.add.reduceat(counts, starts), np.maximum.reduceat(counts, starts)
    if n_conflicting := sizes[agreeing < sizes].sum():
        message = (
            f"Conflicting labels: {n_conflicting:,} rows have a duplicate of another class, so no model can get more "
            f"than {agreeing.sum() / examples.n_rows:.1%} of this table right."
        )
        yield Finding("conflicting_rows", (), message)
