"""Damaged text for each parser, and what is then done with whatever parses."""

import contextlib
import re
from functools import cache

import numpy as np

import rulewood as rw
from tests.bayes.oracles import random_network
from tests.bayes.test_bif import LOOSE
from tests.reading.test_declared import ARFF, DATA, NAMES
from tests.rules.printed import PIECES, assert_same_predictions, random_model

CSV = 'Title\n\nid;day;x;kind\n007;31/01/2024 10:30;1.234,5;"a;b"\n8;1.2.24;n/a;A\n9;;(5) €;a\n10;5 Mar 2024;12%;true\n'
PLAIN_ARFF = "@relation r\n@attribute x real\n@attribute d date yyyy-MM-dd\n@attribute y {a,b}\n@data\n" + "".join(
    f"{row / 2},2024-01-{10 + row},{'ab'[row > 3]}\n" for row in range(8)
)
PLAIN_CSV = "n,x,y\n" + "".join(f"{row},{row / 4},{'ab'[row > 11]}\n" for row in range(24))
_ODDITIES = [
    *"{}[]()'\",.;:|%?\\\n\r\t =@\0é²٣İ\ufeff",
    "1e999",
    "-1e999",
    "nan",
    "-1",
    "0",
    "9" * 30,
    "*",
    "^.*$",
    "/*",
]
_TABLE_WORDS = [
    *["@data\n", "@attribute ", "relational", "date ", "yyyy", "HH", "SSS", "XXX", "EEE", "%Q", "continuous", ":="],
    *["time", "timestamp", "label", "ignore", "class", "{0 1}", "{}", "discrete 2", "[ordered]", "9999-12-31", "45306"],
]
_LEARNERS = [rw.C45Classifier, rw.NaiveBayesClassifier, rw.OneRClassifier]


def damaged(text, rng, words=()):
    """A few edits, of characters, words or lines. Now and then a piece is repeated at length, or is not UTF-8."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        parts = rng.choice([list, re.compile(r"[\w.]+|\s+|.").findall, lambda text: text.splitlines(True)])(text)
        start, other = rng.randrange(len(parts) + 1), rng.randrange(len(parts) + 1)
        copied = "".join(parts[other : other + rng.choice([1, 1, 2, 30])])
        piece = rng.choice(["", copied[:2_000], rng.choice(_ODDITIES), rng.choice(words or _ODDITIES)])
        parts[start : start + rng.choice([0, 0, 1, 1, 1, 3, 40])] = [
            piece * (3_000 if rng.random() < 0.02 and len(text) < 10**4 else 1)
        ]
        text = "".join(parts)
    return text.encode() if rng.random() < 0.98 else text.encode()[:-9] + rng.randbytes(9)


def _table(path, rng):
    table = rw.read_table(path)
    assert str(table)
    with contextlib.suppress(rw.DataError):  # It may have no rows, or labels that cannot be classes.
        table = table.filter(table.to_series(-1).is_not_null())
        X, y = table[:, :-1], table.to_series(-1)
        model = rng.choice(_LEARNERS)().fit(X, y)
        assert model.describe()
        assert np.isfinite(model.predict_proba(X)).all()
        model.predict(rw.read_table(path, schema=model.schema_))


def arff(rng, folder):
    (folder / "a.arff").write_bytes(damaged(rng.choice([ARFF, PLAIN_ARFF]), rng, _TABLE_WORDS))
    _table(folder / "a.arff", rng)


def names(rng, folder):
    broken = rng.choice([["names"], ["names"], ["data"], ["names", "data"]])
    for suffix, text in (("names", NAMES), ("data", DATA)):
        (folder / f"a.{suffix}").write_bytes(damaged(text, rng, _TABLE_WORDS) if suffix in broken else text.encode())
    _table(folder / "a.names", rng)


def csv(rng, folder):
    (folder / "a.csv").write_bytes(damaged(rng.choice([CSV, PLAIN_CSV]), rng, _TABLE_WORDS))
    _table(folder / "a.csv", rng)


@cache
def _networks():
    return [LOOSE, random_network(1, 3)[0].to_bif(), random_network(2, 5)[0].to_bif()]


def bif(rng, folder):
    (folder / "a.bif").write_bytes(damaged(rng.choice(_networks()), rng, ["property", "default", "table", "1", "0.5"]))
    network = rw.BayesianNetwork.from_bif(folder / "a.bif")
    assert abs(sum(network.query(rng.choice(network.variables)).values()) - 1) < 1e-9
    assert network.describe() and network.most_probable()
    assert len(network.refit(network.sample(5)).variables) == len(network.variables)
    network.to_bif(folder / "b.bif")
    assert rw.BayesianNetwork.from_bif(folder / "b.bif").arcs == network.arcs


@cache
def _printed(seed):
    model, X = random_model(seed)
    return model, X, model.describe()


def rules(rng, folder):
    model, X, printed = _printed(rng.randrange(rng.choice([5, 5, 5, 500])))
    (folder / "a.txt").write_bytes(damaged(printed, rng, PIECES))
    try:
        parsed = rw.load_rules(folder / "a.txt", rng.choice([None, None, X, model]))
    except rw.RuleSyntaxError as error:
        assert ", line " in str(error), error
        raise
    again = rw.parse_rules(parsed.describe())
    with contextlib.suppress(rw.DataError, rw.RuleSyntaxError):  # A column may have a new name, or a new type.
        assert_same_predictions(parsed, again, X)
        assert len(parsed.explain(X[:3])) == 3
        assert parsed.fit(X, model.predict(X)).describe()
