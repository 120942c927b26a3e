import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rulewood as rw
from rulewood.runtime.limits import MAX_CLASSES, MAX_COLUMNS
from rulewood.table.cuts import cut_between
from rulewood.table.encoding import encode_training
from rulewood.table.moments import moment_number, moment_text
from rulewood.table.scoring import encode_scoring
from rulewood.table.sorting import NEW_VALUE, ROW_MASK, sort_columns
from tests.support import split_pair

PARIS = ZoneInfo("Europe/Paris")
COLUMNS = {
    "float": ([0.5, None, -2.0], "number", [0.5, np.nan, -2]),
    "whole": ([7, None, 3], "number", [7, np.nan, 3]),
    "decimal": ([Decimal("1.25"), None, Decimal("2.00")], "number", [1.25, np.nan, 2]),
    "text": (["q", None, "p"], "category", [1, np.nan, 0]),
    "flag": ([True, None, False], "category", [1, np.nan, 0]),
    "date": ([dt.date(1970, 1, 11), None, dt.date(1969, 12, 31)], "date", [10, np.nan, -1]),
    "moment": ([dt.datetime(1970, 1, 1, 0, 0, 1), None, dt.datetime(1970, 1, 1)], "datetime", [1e6, np.nan, 0]),
    "zoned": (
        [dt.datetime(1970, 1, 1, 1, tzinfo=PARIS), None, dt.datetime(1970, 1, 1, 2, tzinfo=PARIS)],
        "datetime",
        [0, np.nan, 3.6e9],
    ),
    "time": ([dt.time(0, 1), None, dt.time(0, 0, 0, 5)], "time", [6e7, np.nan, 5]),
    "span": ([dt.timedelta(seconds=2), None, dt.timedelta(seconds=-1)], "duration", [2e6, np.nan, -1e6]),
}
CELLS = {name: cells for name, (cells, _, _) in COLUMNS.items()}
FORMS = {
    "dict": dict,
    "rows": lambda cells: pl.DataFrame(cells).to_dicts(),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas on arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_encodes_alike(form):
    data = encode_training(FORMS[form](CELLS), [0, 1, 1])
    assert [column.kind for column in data.schema.columns] == [kind for _, kind, _ in COLUMNS.values()]
    assert_array_equal(data.values, [encoded for _, _, encoded in COLUMNS.values()])
    assert data.schema.columns[7].time_zone == "Europe/Paris"
    schema = encode_training(pl.DataFrame(CELLS), [0, 1, 1]).schema
    assert_array_equal(encode_scoring(FORMS[form](CELLS), schema, np.arange(len(CELLS))).values, data.values)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2]])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_arrays_of_any_layout(layout, dtype):
    X = layout(np.random.default_rng(0).integers(99, size=(9000, 3)).astype(dtype))
    assert_array_equal(encode_training(X, np.arange(9000) % 2).values, X.T)


@pytest.mark.parametrize("n_rows", [10, 9000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_pandas_frame_of_one_type_encodes_as_its_columns_do(dtype, n_rows):
    frame = pd.DataFrame(np.random.default_rng(0).integers(99, size=(n_rows, 3)).astype(dtype), columns=list("abc"))
    if dtype != np.int16:
        frame.loc[n_rows - 1, "b"] = np.nan
    whole, apart = (encode_training(X, np.arange(n_rows) % 2) for X in (frame, frame.to_dict("series")))
    assert whole.schema.columns == apart.schema.columns
    assert_array_equal(whole.values, apart.values)
    moved = encode_scoring(frame[["c", "b", "a"]], whole.schema, np.array([0, 1], np.int32))
    assert_array_equal(moved.values[:2], apart.values[:2])


def scored(trained_on, given_now):
    schema = encode_training({"x": trained_on}, range(len(trained_on)), categorical_features=None).schema
    return encode_scoring({"x": given_now}, schema, np.zeros(1, np.int32)).values[0].tolist()


def test_a_scoring_column_of_another_type_is_read_by_its_meaning():
    assert scored([1.5, 2.5], ["3", "4.5"]) == [3, 4.5]
    assert scored(["1", "2"], [2.0, 1.0]) == [1, 0]
    assert scored([True, False], ["TRUE", "false"]) == scored([True, False], [1, 0]) == [1, 0]
    assert (
        scored([dt.date(2020, 1, 1)], ["1970-01-03"])
        == scored([dt.date(2020, 1, 1)], [dt.datetime(1970, 1, 3, 23)])
        == [2]
    )
    assert scored([dt.datetime(2020, 1, 1, tzinfo=PARIS)], [dt.datetime(1970, 1, 1, 1)]) == [0]
    with pytest.raises(rw.DataError, match="'x' held numbers in training but holds 'many'"):
        scored([1.5], ["many"])
    with pytest.raises(rw.DataError, match="'x' held dates in training but holds numbers"):
        scored([dt.date(2020, 1, 1)], [5])


@pytest.mark.parametrize("chosen", [["zip"], "zip", [1], [False, True]])
def test_numbers_can_be_named_as_categories(chosen):
    data = encode_training({"size": [1, 2, 3], "zip": [10.0, 9.0, np.nan]}, [0, 1, 1], categorical_features=chosen)
    assert [column.levels for column in data.schema.columns] == [(), ("9", "10")]


def test_bad_input_names_its_cause():
    X, y = split_pair(1, 2)
    for settings, message in [
        ({"categorical_features": ["xx"]}, "Did you mean 'x'"),
        ({"class_weight": {"c": 2}}, "'c', which is not a class"),
        ({"costs": {("a", "c"): 2}}, "'c', which is not a class"),
        ({"costs": {("a", "b"): -2}}, "finite cost of 0 or more"),
        ({"max_depth": 1.5}, "max_depth is 1.5"),
    ]:
        with pytest.raises(rw.ParameterError, match=message):
            rw.C45Classifier(**settings).fit(X, y)
    with pytest.raises(rw.DataError, match="'x' holds nested values"):
        encode_training(pl.DataFrame({"x": [[1], [2]]}), [0, 1])
    with pytest.raises(rw.DataError, match="columns, over the limit"):
        encode_training(np.zeros((1, MAX_COLUMNS + 1)), [0])
    with pytest.raises(rw.DataError, match="classes, over the limit"):
        encode_training(np.zeros((MAX_CLASSES + 1, 1)), np.arange(MAX_CLASSES + 1))


_CLOSE = st.integers(0, 5).map(lambda steps: 1 + steps * 2.0**-52)


@given(st.lists(st.floats() | _CLOSE, min_size=1, max_size=80), st.randoms(use_true_random=False))
def test_sorting_equals_a_stable_argsort(cells, random):
    values = np.array([cells])
    kept = np.array([random.random() < 0.7 for _ in cells])
    ordered = sort_columns(values, np.zeros(1, np.int32), 1)
    for result, column in ((ordered, values[0]), (ordered.restricted(kept), values[0, kept])):
        expected = np.argsort(column, kind="stable")
        assert_array_equal(result.order[0] & ROW_MASK, expected)
        assert_array_equal(result.order[0, 1:] >= NEW_VALUE, column[expected][1:] > column[expected][:-1])
        assert result.n_known[0] == np.count_nonzero(column == column)


def test_sorting_many_values_that_differ_only_in_their_last_bits():
    cells = np.append(1 + np.random.default_rng(0).permutation(3000) * 2.0**-52, -1e300)
    assert_array_equal(sort_columns(cells[None], np.zeros(1, np.int32), 1).order[0] & ROW_MASK, np.argsort(cells))


@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.floats(0, 0.5))
def test_a_cut_parts_its_neighbours(one, other, slack):
    low, high = sorted((one, other))
    assert low == high or low <= cut_between(low, high, slack) < high


@pytest.mark.parametrize("kind", ["date", "datetime", "time", "duration"])
@given(number=st.integers(-(10**5), 10**5))
def test_moments_read_back_from_their_text(kind, number):
    number = {"date": number, "time": abs(number) * 800_001}.get(kind, number * 12_345_678_901)
    assert moment_number(moment_text(number + 0.5, kind, "Europe/Paris"), kind, "Europe/Paris") == number
