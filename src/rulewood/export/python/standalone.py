"""The functions that exported modules are made from. Each is copied as it stands, so none may need rulewood."""

import datetime as dt
import math
from bisect import bisect_left
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

TIE = 1e-10


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or bool(value != value)


def number(value: Any) -> float:
    return math.nan if is_missing(value) else float(value)


def category(storage: str, *levels: str) -> Any:
    """A reader that gives a level as its text, and None if it is missing or was not seen in training."""
    known = set(levels)

    def read(value: Any) -> str | None:
        if is_missing(value):
            return None
        text = str(value)
        if type(value).__name__ in ("bool", "bool_"):
            text = str(int(value)) if storage == "integer" else text.lower() if text.lower() in known else text
        elif "float" in type(value).__name__ and float(value).is_integer():
            text = str(int(value))
        if storage == "boolean":
            text = {"0": "false", "1": "true"}.get(text, text.lower())
        return text if text in known else None

    return read


def moment(kind: str, zone: str | None = None) -> Any:
    """A reader of objects or ISO text. A date is days since 1970, and the other kinds are microseconds."""

    def read(value: Any) -> float:
        if is_missing(value):
            return math.nan
        if kind == "duration":
            return float(value // dt.timedelta(microseconds=1))
        if kind == "time":
            time = dt.time.fromisoformat(str(value).strip())
            return ((time.hour * 60 + time.minute) * 60 + time.second) * 1e6 + time.microsecond
        when = dt.datetime.fromisoformat(str(value).strip())
        if kind == "date":
            return float((when.date() - dt.date(1970, 1, 1)).days)
        if when.tzinfo is None:
            when = when.replace(tzinfo=ZoneInfo(zone) if zone else dt.timezone.utc)  # noqa: UP017
        return float((when - dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)) // dt.timedelta(microseconds=1))  # noqa: UP017

    return read


def read_row(row: Any, columns: dict) -> dict:
    cells = {}
    for name, read in columns.items():
        if name not in row:
            raise ValueError(f"The row lacks {name!r}. Give None for a missing value.")
        try:
            cells[name] = read(row[name])
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} cannot hold {row[name]!r}. Correct it, or give None.") from error
    return cells


def add_up(parts: Any) -> dict:
    """The sum of some (weight, amounts) pairs."""
    sums: dict = {}
    for weight, amounts in parts:
        for key, amount in amounts.items():
            sums[key] = sums.get(key, 0.0) + weight * amount
    return sums


def spread(row: dict, root: Any) -> dict:
    """Follow a tree in which a missing value takes every branch. A node gives (share, leaf or node) pairs."""
    leaves, pending = [], [(1.0, root)]
    while pending:
        share, node = pending.pop()
        if callable(node):
            pending += [(share * part, child) for part, child in node(row)]
        else:
            leaves.append((share, node))
    return add_up(leaves)


def softmax(scores: dict, classes: tuple) -> dict:
    top = max(scores.get(label, 0.0) for label in classes)
    odds = {label: math.exp(scores.get(label, 0.0) - top) for label in classes}
    whole = sum(odds.values())
    return {label: amount / whole for label, amount in odds.items()}


def best(merits: dict, classes: tuple) -> Any:
    """The first class whose merit is within TIE of the highest, so that rounding never decides."""
    bar = max(merits.get(label, 0.0) for label in classes) - TIE
    return next(label for label in classes if merits.get(label, 0.0) >= bar)


def average(votes: list) -> dict:
    whole = sum(vote for vote, _ in votes)
    return {label: amount / whole for label, amount in add_up(votes).items()}


def median(predictions: list) -> float:
    """Of (share, prediction) pairs."""
    reached = 0.0
    for share, prediction in sorted(predictions, key=lambda pair: pair[1]):
        reached += share
        if reached >= 0.5 - TIE:
            return prediction
    raise ValueError("The shares do not add up to 1.")


def log_sum(logs: Any) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(log - top) for log in logs))


def states_of(row: dict, variables: dict) -> dict:
    """For each column, the levels or bins that agree with the row: all of them if it is missing."""
    states: dict = {}
    for name, marks in variables.items():
        if isinstance(marks[0], str):
            states[name] = marks if row[name] is None else [row[name]]
        else:
            states[name] = range(len(marks) + 1) if math.isnan(row[name]) else [bisect_left(marks, row[name])]
    return states


def log_joint(states: dict, steps: list) -> list:
    """Each step adds earlier steps' results to its table of log probabilities, and sums over its last column."""
    results: list = []
    for names, earlier, table in steps:
        terms: dict = {}
        for cell in product(*(states[name] for name in names)):
            state = dict(zip(names, cell))  # noqa: B905
            parts = [results[step][tuple(state[name] for name in steps[step][0][:-1])] for step in earlier]
            terms.setdefault(cell[:-1], []).append([sum(logs) for logs in zip(table[cell], *parts)])  # noqa: B905
        results.append({key: [log_sum(logs) for logs in zip(*found)] for key, found in terms.items()})  # noqa: B905
    return results[-1][()]


def log_densities(row: dict, normals: dict, n_classes: int) -> list:
    """``normals`` gives for each column and class the log peak, the mean and the deviation of each kernel."""
    sums = [0.0] * n_classes
    for name, by_class in normals.items():
        if math.isinf(row[name]):
            raise ValueError(f"Column {name!r} holds {row[name]}, which has no normal density.")
        for label, kernels in enumerate([] if math.isnan(row[name]) else by_class):
            sums[label] += log_sum([peak - ((row[name] - mean) / width) ** 2 / 2 for peak, mean, width in kernels])
    return sums
