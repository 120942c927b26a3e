"""What a column of a training file is taken for."""

import datetime as dt
import io
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import rulewood as rw
from tests.support import AWKWARD, mixed_table

UTC = dt.UTC


def column(read, cells, **settings):
    return read("key\tx\n" + "".join(f"k{row}\t{cell}\n" for row, cell in enumerate(cells)), **settings)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,23,456", "1'000", "1 000"], [123456, 1000, 1000]),
        (["−5", "5-", "(5)", "+5", "１２"], [-5, -5, -5, 5, 12]),
        (["12.3%", "7 %"], [0.123, 0.07]),
        (["1,50 €", "-2,25 €"], [1.5, -2.25]),
        (["61.5 kg", "70 kg", "82 kg"], [61.5, 70, 82]),
        (["1", "2", "3 million", "4"], [1, 2, None, 4]),
        (["1.5", "inf", "-Infinity", "nan"], [1.5, math.inf, -math.inf, None]),
        (["9007199254740993", "", "NA"], [9007199254740993, None, None]),
        (["9007199254740993", "1.0"], [9007199254740993, 1]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["9:30", "11:15:20 pm"], [dt.time(9, 30), dt.time(23, 15, 20)]),
        (["5th Sept 2024", "2024-1-2", "Mar 3, 99"], [dt.date(2024, 9, 5), dt.date(2024, 1, 2), dt.date(1999, 3, 3)]),
        (["1/13/2024 3:04 PM", "1/2/2024"], [dt.datetime(2024, 1, 13, 15, 4), dt.datetime(2024, 1, 2)]),
        (["2024-01-02 03:00+01:00", "2024-01-02T03:00:00Z"], [dt.datetime(2024, 1, 2, h, tzinfo=UTC) for h in (2, 3)]),
        (["2024-01-02", "2024-02-30", "2024-03-01"], [dt.date(2024, 1, 2), None, dt.date(2024, 3, 1)]),
        (["a", "#N/A", " ", "NA", "?"], ["a", None, None, "NA", "?"]),
    ],
)
def test_spellings(read, cells, expected):
    assert column(read, cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "07", "7"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["2", "3", "4", "5more"] * 5,
        ["36 months", "60 months"] * 3,
        ["5 kg", "3 lb", "2 oz", "7 g"],
        ["$5", "€3", "£2", "¥7"],
        ["1.2.3", "1.10.0", "2.0.1"],
        ["10-19", "20-29"],
        ["+", "-"],
        ["NA", "NA"],
        ["Aa", "aa"] * 10,
    ],
)
def test_what_only_resembles_a_number_or_a_variant_stays_as_written(read, cells):
    assert column(read, cells) == cells


def test_strays_and_merged_levels_are_reported(read):
    assert column(read, [*map(str, range(30)), *["refused"] * 9])[-10:] == [29, *[None] * 9]
    assert "9 other cell(s), such as 'refused'" in read.notices
    assert "row 32" in read.notices
    assert set(column(read, ["yes"] * 30 + ["YES", "Yes.", "no"])) == {"yes", "no"}
    assert "'YES' as 'yes'" in read.notices


def test_options_overrule_the_cells(read):
    assert column(read, ["1.50", "YES", "yes", "yes"], text=["X"]) == ["1.50", "YES", "yes", "yes"]
    assert column(read, ["007", "a", "b"], numbers="x") == [7, None, None]
    assert column(read, ["5", "-999"], missing=["-999"]) == [5, None]
    assert column(read, ["20240131", "20240201"], date_format="%Y%m%d") == [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]
    with pytest.raises(rw.DataError, match="--text names 'z'"):
        column(read, ["1"], text=["z"])


@pytest.mark.parametrize(
    "setting", [{"shet": 1}, {"sheet": 1}, {"encoding": "hex"}, {"separator": "ab"}, {"decimal": ";"}, {"skip_rows": 0}]
)
def test_a_bad_option_is_named(read, setting):
    with pytest.raises(rw.ParameterError, match=next(iter(setting)).replace("_", "-")):
        read("x,y\n1,2\n", **setting)


def test_one_column_settles_another(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;25/12/2024\n")
    assert table.row(0) == (1234, 0.5, dt.date(2024, 2, 1), dt.date(2024, 12, 25))
    assert "of column 'b'" in read.notices


def test_awkward_text_survives(read):
    table = pl.DataFrame({name: np.roll(AWKWARD, 1 + shift % 9) for shift, name in enumerate(AWKWARD)})
    table = table.with_columns(number=pl.int_range(len(AWKWARD)))
    assert_frame_equal(read(table.write_csv()), table)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("gap", ["", "NA"])
def test_many_blocks_give_back_what_was_written(read, gap):
    table = mixed_table(0)[0].with_columns(pl.col("colour").fill_null("two\nlines"), last=pl.col("size") * 1e-20)
    assert_frame_equal(read(table.write_csv(null_value=gap)), table, check_exact=True)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (["2.5"], [7, 2.5]),
        (["n/a"], [7, None]),
        (["1,000.5"], [7, 1000.5]),
        ([f"A{n}" for n in range(50)], ["7", "A0"]),
    ],
)
def test_a_late_cell_counts_as_much_as_an_early_one(read, late, expected):
    assert column(read, ["7"] * 300 + late)[299:301] == expected


@pytest.mark.parametrize("block_bytes", [300, 2**20])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("code", ["007", '"007"', " 007", "00"])
def test_a_late_code_makes_text_of_its_own_column_only(read, monkeypatch, block_bytes, separator, code):
    monkeypatch.setattr("rulewood.table.reading.delimited.BLOCK_BYTES", block_bytes)
    for position in range(3):
        rows = [["7", "0", "10", "at 09 or 0", "0.5"] for _ in range(400)]
        rows[333][position] = code
        table = read("\n".join(separator.join(row) for row in ["abcde", *rows]))
        assert table.dtypes[:3] == [pl.String if at == position else pl.Int64 for at in range(3)]
        assert table[333, position] == code.strip(' "')
        assert "row 335" in read.notices


@pytest.mark.parametrize("block_bytes", [300, 2**20])
@pytest.mark.parametrize("cells", [["7.0"] * 300 + [str(2**53 + 1)], [str(2**53 + 1)] + ["7"] * 300 + ["7.0"] * 99])
def test_a_large_integer_stays_exact_among_whole_floats(read, monkeypatch, block_bytes, cells):
    monkeypatch.setattr("rulewood.table.reading.delimited.BLOCK_BYTES", block_bytes)
    assert set(column(read, cells)) == {7, 2**53 + 1}


@pytest.mark.parametrize(
    "cells",
    [
        ["refused" if row % 5 == 0 else str(row) for row in range(4000)],
        ["unknown" if row % 5 == 0 else f"{13 + row % 15}/{1 + row % 12}/2024" for row in range(4000)],
        [f"word{row}" if row < 70 else str(row) for row in range(4000)],
        [f"word{row}" if row < 90 else str(row) for row in range(4000)],
        [f"Town {row % 30_000}" for row in range(90_000)] + ["TOWN 5", "town 6.", "Town  7"],
    ],
    ids=range(5),
)
def test_the_order_of_the_rows_changes_no_cell(read, cells):
    order = np.random.default_rng(0).permutation(len(cells))
    found = column(read, cells)
    assert column(read, np.array(cells)[order]) == [found[row] for row in order]
    assert len(cells) == 4000 or found[-3:] == ["Town 5", "Town 6", "Town 7"]


@pytest.mark.parametrize("block_bytes", [20, 10_000])
def test_any_quoting_reads_as_the_csv_module_wrote_it(saved, monkeypatch, block_bytes):
    import csv

    monkeypatch.setattr("rulewood.table.reading.delimited.BLOCK_BYTES", block_bytes)
    cell = st.text('ax^,;" \né', max_size=6)

    @given(st.lists(st.tuples(cell, cell), min_size=1, max_size=12), st.sampled_from(["\n", "\r\n"]))
    def check(rows, line_end):
        out = io.StringIO()
        csv.writer(out, lineterminator=line_end).writerows([("p", "n", "q"), *((a, "k", b) for a, b in rows)])
        table = rw.read_table(saved(out.getvalue()), keep=["p", "q"], separator=",", header_row=1, all_rows=True)
        assert table[:, -2:].fill_null("").rows() == rows

    check()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("quoted", ["b", '"b,c"'])
def test_a_short_row_is_found_in_any_block(read, quoted):
    lines = [f"{row},{quoted},{row % 2 or ''}" for row in range(400)]
    assert read("\n".join(["x,y,z", *lines])).height == 400
    lines[333] = f"333,{quoted}"
    with pytest.raises(rw.DataError, match="row 335, has 2 cell"):
        read("\n".join(["x,y,z", *lines]))


def test_inch_marks_are_not_quotes(read):
    assert read('x,y\n5" nail,1\n"Big" Jim,4\n6" nail,2\n')["x"].to_list() == ['5" nail', "Big Jim", '6" nail']


@pytest.mark.parametrize(
    ("name", "shape", "gaps"),
    [
        ("weather.nominal.arff", (14, 5), 0),
        ("weather.numeric.arff", (14, 5), 0),
        ("contact-lenses.arff", (24, 5), 0),
        ("labor.arff", (57, 17), 326),
        ("airline.arff", (144, 2), 0),
        ("medical-test.arff", (645, 1494), 0),
        ("hypo.names", (2514, 30), 4070),
        ("hypo.data", (2514, 30), 4070),
        ("titanic.csv", (891, 12), 177 + 687 + 2),
        ("winequality-red.csv", (1599, 12), 0),
        ("telco-churn-first-2000.csv", (2000, 21), 5),
    ],
)
@pytest.mark.filterwarnings("error")
def test_real_files(shared, name, shape, gaps):
    table = rw.read_table(shared / "files" / name)
    assert (table.shape, sum(table.null_count().row(0))) == (shape, gaps)
    if name.startswith("telco"):
        assert (table["TotalCharges"].dtype, table["TotalCharges"].null_count()) == (pl.Float64, 5)
    if name.startswith("hypo"):
        assert (len(table["class"].dtype.categories), table["class"].n_unique()) == (5, 4)
