"""Random rule models with awkward names and every type of column."""

import datetime as dt
import random
import warnings

import numpy as np
import polars as pl

import rulewood as rw
from rulewood.learn.rules.finish import counted_rules
from rulewood.models.condition import Condition, is_missing
from rulewood.models.decision import cost_matrix
from rulewood.models.model import Model
from rulewood.table.encoding import encode_training
from tests.support import AWKWARD

WORDS = "IF AND OR THEN ELSE if and then is in or not missing vote rows Column Classes: true 007 1 2.5 -3 1e5 inf"
PIECES = [
    *AWKWARD,
    *WORDS.split(),
    *"`'\"#(){}[],;:<>=! \t\r\n\\.-\u00a0\u2028",
    *["<=", ">=", "!=", "or missing", "is missing", "each other", " when it", "2024-01-01", "10:30", " for ", "1e999"],
    *["datetime in UTC", "date", "time", "duration", "integer", "boolean", "Every rule that matches votes.\n", "-inf"],
]


def _texts(rng, count):
    found = set()
    while len(found) < count:
        found.add(rng.choice(["", " "]).join(rng.choices(PIECES, k=rng.randint(0, 3))))
    return sorted(found)


def _table(rng, n_rows=60):
    start = dt.datetime(2024, 3, 30, 23)
    moments = [start + dt.timedelta(hours=rng.randrange(9000), microseconds=rng.randrange(3)) for _ in range(9)]
    choices = [
        [-np.inf, -1e300, -0.1, 0.0, 1e-9, 0.1 + 0.2, 1.0, np.nextafter(1, 2), 30.0, 2.0**60, np.inf],
        _texts(rng, rng.choice([1, 2, 3, 6])),
        _texts(rng, 40),
        [True, False],
        [3, 10, -7],
        [0.5, 2.0, 1e-7],
        [moment.date() for moment in moments],
        moments,
        [moment.time().replace(minute=1) for moment in moments],
        [moment - moments[0] for moment in moments],
        moments,
    ]
    columns = [
        pl.Series([rng.choice([*values, None]) if row else values[0] for row in range(n_rows)]) for values in choices
    ]
    columns[-1] = columns[-1].dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
    return pl.DataFrame(dict(zip(_texts(rng, len(columns)), columns, strict=True)))


def _condition(rng, data):
    position = rng.randrange(len(data.schema.columns))
    column, cells, or_missing = data.schema.columns[position], data.values[position], rng.random() < 0.3
    if rng.random() < 0.1:
        return is_missing(position, is_category=column.is_category)
    if column.is_category:
        levels = sorted(rng.sample(range(len(column.levels)), rng.randint(0, min(4, len(column.levels)))))
        return Condition(position, levels=tuple(levels), negated=rng.random() < 0.4, or_missing=or_missing)
    known = cells[~np.isnan(cells)].tolist()
    bounds = [
        rng.choice([None, value, float(np.nextafter(value, -np.inf)), value + 0.5]) for value in rng.choices(known, k=2)
    ]
    return Condition(position, *bounds, or_missing=or_missing)


def random_model(seed):
    """An estimator with random rules, and its training table."""
    rng = random.Random(seed)
    X = _table(rng)
    classes = rng.choice([_texts(rng, 2), _texts(rng, 7), [False, True], [-1, 10, 2], [1.0, 2.0], ["1", "2"], ["only"]])
    y = pl.Series(_texts(rng, 1)[0], rng.choices(classes, k=len(X)))
    with warnings.catch_warnings(action="ignore"):
        data = encode_training(X, y, [rng.uniform(0.1, 900) for _ in y], categorical_features=[4, 5])
    rules = [[_condition(rng, data) for _ in range(rng.randint(1, 3))] for _ in range(rng.randint(0, 8))]
    votes = np.array([rng.choice([1, rng.random()]) for _ in rules]) if rng.random() < 0.5 else None
    costs = {tuple(rng.choices(data.schema.classes, k=2)): rng.uniform(0, 9) for _ in range(2)} if seed % 2 else None
    model = rw.RipperClassifier()
    shape, matrix = counted_rules(data, rules, 1, votes), cost_matrix(costs, data.schema.classes)
    if votes is not None:
        shape.votes[-1] = rng.uniform(0.1, 9)
    model.model_ = Model("RipperClassifier", data.schema, shape, data.class_totals, matrix)
    return model, X


def assert_same_predictions(model, other, X):
    assert np.array_equal(other.predict_proba(X), model.predict_proba(X))
    assert repr(other.predict(X).tolist()) == repr(model.predict(X).tolist())
