import json

import numpy as np
import polars as pl
import pytest

import rulewood as rw
from benchmarks.tables import suite_names, suite_set
from tests.support import buys_computer, mixed_table

ROWS = 400


def with_column(values, name="z"):
    X, y = mixed_table(0, ROWS)
    return X.with_columns(pl.Series(name, values)), y


def test_columns_are_summarised_as_polars_counts_them():
    X, y = mixed_table(0)
    report = rw.check(X, y)

    assert [column.type for column in report.columns] == ["number", "number", "category", "category", "date"]
    assert [column.gaps for column in report.columns] == list(X.null_count().row(0))
    assert [column.levels for column in report.columns] == [column.drop_nulls().n_unique() for column in X]
    assert report.classes == {"c0": 100, "c1": 100, "c2": 100}
    assert "Nothing suspicious" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["rows"] == 300
    assert rw.check(X.to_pandas(), y).to_frame().to_dict("list") == report.to_frame().to_dict(as_series=False)


def test_the_suite_raises_at_most_two_false_alarms(shared):
    reports = [rw.check(*suite_set(name)[:2]) for name in suite_names()]

    assert len(reports) == 24
    assert sum(len(report.leaks + report.identifiers) for report in reports) <= 2


def test_planted_leaks_and_identifiers_are_found_in_every_set(shared):
    for name in suite_names():
        X, y, _ = suite_set(name)
        rng, codes = np.random.default_rng(0), np.unique(y, return_inverse=True)[1]
        untidy = codes.copy()
        untidy[::50] = (untidy[::50] + 1) % (codes.max() + 1)
        leaks = {"copy": y.astype(str), "amount": codes * 10 + rng.random(len(y)), "untidy": untidy}
        tags = {"line": np.arange(len(y)), "dealt": rng.permutation(len(y)) + 5000}
        tags["tag"] = np.char.add("C", tags["dealt"].astype(str))
        report = rw.check(X.hstack(pl.DataFrame(leaks | tags)), y)

        assert set(leaks) <= set(report.leaks), name
        assert report.identifiers == list(tags), name


@pytest.mark.parametrize(
    ("name", "make", "expected"),
    [
        ("z", lambda rng: rng.choice(2000, ROWS, replace=False), True),
        ("z", lambda rng: rng.choice(10**8, ROWS, replace=False) + 10**8, True),
        ("z", lambda rng: rng.permutation(ROWS) + 2**60, True),
        ("z", lambda rng: [f"c{row // 2}" for row in range(ROWS)], True),
        ("customerID", lambda rng: rng.choice(10**7, ROWS, replace=False), True),
        ("paid", lambda rng: rng.choice(10**7, ROWS, replace=False), False),
        ("z", lambda rng: rng.normal(size=ROWS), False),
        ("z", lambda rng: np.arange(ROWS).astype("datetime64[D]"), False),
        ("store_id", lambda rng: rng.integers(20, size=ROWS), False),
        ("z", lambda rng: [f"note {row}" if row % 2 else "none" for row in range(ROWS)], False),
    ],
)
def test_identifiers_are_told_from_measurements(name, make, expected):
    assert rw.check(*with_column(make(np.random.default_rng(0)), name)).identifiers == [name] * expected


def test_distinct_amounts_that_bear_on_the_class_are_no_identifier():
    rng = np.random.default_rng(0)
    price = rng.choice(800_000, 300, replace=False) + 100_000
    assert rw.check({"price": price}, price + rng.normal(0, 150_000, 300) > 500_000).identifiers == []


def test_a_column_that_is_filled_in_only_after_the_outcome_is_a_leak():
    X, y = mixed_table(0, n_classes=2)
    report = rw.check(X.with_columns(refund=np.where(y == "c1", np.linspace(1, 9, 300), np.nan)), y)

    assert report.leaks == ["refund"]
    assert report.findings[0].kind == "leak"


def test_numeric_target_is_pointed_to_regression_and_checked_as_one():
    X, _ = mixed_table(0)
    price = np.random.default_rng(0).integers(10**4, size=300)
    report = rw.check(X.with_columns(tax=np.log1p(price)), price)

    assert "--regression" in report.found("numeric_target")[0].message
    assert report.leaks == ["tax"]
    assert not rw.check(X, price, regression=True).findings


def test_useless_columns_and_awkward_classes():
    X, _ = mixed_table(0)
    X = X.with_columns(one=1, none=None, same=X["size"], shouted=X["colour"].str.to_uppercase())
    report = rw.check(X, ["a"] * 280 + ["b"] * 17 + ["c"] * 3)

    assert [(finding.kind, finding.columns) for finding in report.findings] == [
        ("constant", ("one", "none")),
        ("duplicate_columns", ("size", "same")),
        ("duplicate_columns", ("colour", "shouted")),
        ("rare_classes", ("class",)),
        ("imbalance", ("class",)),
    ]


def test_conflicting_rows_are_counted_whatever_their_identifiers():
    X, y = buys_computer()
    X = pl.concat([X, X[:2], X[:1]]).with_row_index("id")
    (finding,) = rw.check(X, [*y, "yes", y[1], y[0]]).found("conflicting_rows")

    assert y[0] == "no"
    assert "3 rows" in finding.message
    assert f"{16 / 17:.1%}" in finding.message


@pytest.mark.parametrize("cells", [[1.0], [np.inf, -np.inf] * 20, [None] * 40])
def test_odd_columns_are_summarised(cells):
    report = rw.check({"x": cells}, ["a", "a", "b"][: len(cells)] + ["b"] * (len(cells) - 3))
    assert report.columns[0].levels == len(set(cells) - {None})
