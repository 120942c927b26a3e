"""Files read with a model's schema, whole and in batches, alone and in folders."""

import datetime as dt
import io
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rulewood as rw
from rulewood.table.encoding import encode_training
from rulewood.table.reading import estimate_size, kept_columns, parquet, read_batches, read_sample
from tests.support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")


def schema_of(labels=("no", "yes"), categorical=None, **columns):
    return encode_training(pl.DataFrame(columns), pl.Series("y", labels), categorical_features=categorical).schema


def test_names_and_levels_match_across_case_and_spaces(read):
    schema = schema_of(PricePlan=["Basic", "plus"], gene=["Aa", "aa"])
    table = read("extra, GENE ,price plan,Y\n007,aa, BASIC ,YES\n1.50,AA,gold,maybe\n", schema=schema)
    assert table.columns == ["extra", "gene", "PricePlan", "y"]
    assert table.rows() == [("007", "aa", "Basic", "yes"), ("1.50", "AA", "gold", "maybe")]
    assert "' BASIC ' as 'Basic'" in read.notices


@pytest.mark.parametrize(
    ("classes", "cells", "expected"),
    [
        ((0, 1), ["1.0", " 0", "NA"], [1, 0, None]),
        ((False, True), ["TRUE", "0", ""], [True, False, None]),
        (("1", "2"), ["1", "2.0", "01"], ["1", "2", "01"]),
        ((1, 1000), ["1.000", "1", "other"], ["1.000", "1", "other"]),
        ((5, 1000), ["1.000", "5", "7"], [1000, 5, 7]),
    ],
)
def test_the_target_is_conformed_to_the_classes(read, classes, cells, expected):
    content = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert read(content, schema=schema_of(classes, x=[1, 2]))["y"].to_list() == expected


def test_kept_columns_are_verbatim_even_where_the_model_reads_them(read):
    content = "id,x\n" + "007,1.50\n 8 ,2\n" * 20
    table = read(content, schema=schema_of(x=[1.5, 2.0]), keep=["ID", "x"])
    assert table["x"].to_list()[:2] == [1.5, 2]
    assert kept_columns(table, ["ID", "x"]).rows()[:2] == [("007", "1.50"), (" 8 ", "2")]
    with pytest.raises(rw.DataError, match="--keep names 'key'"):
        read(content, keep=["key"])


def test_only_needed_columns_must_be_there_and_readable(read):
    schema = schema_of(x=[1, 2], z=[1, 2])
    assert read("x,z\n1,junk\n2,more\n", schema=schema, needed=["x"]).rows() == [(1, "junk"), (2, "more")]
    with pytest.raises(rw.DataError, match=r"'z' held numbers in training.*'junk'.*row 2"):
        read("x,z\n1,junk\n2,more\n", schema=schema)
    with pytest.raises(rw.DataError, match="lacks 'z', which the model uses"):
        read("x,w\n1,2\n", schema=schema, needed=["x", "z"])
    assert read("x,z\n1,junk\n2,3\n", schema=schema)["z"].to_list() == [None, 3]
    assert "'junk'" in read.notices


def test_a_column_that_was_empty_in_training_may_hold_anything(read):
    assert read("x,z\n1,some\n2,words\n", schema=schema_of(x=[1, 2], z=[None, None]))["z"].to_list() == [
        "some",
        "words",
    ]


@pytest.mark.parametrize("cells", [("a", "b"), (1.5, None), (dt.date(2024, 1, 1), None), (True, False)])
def test_a_name_that_polars_takes_for_a_pattern(read, cells):
    table = pl.DataFrame({"^a$": cells * 3, "*": [5, 3, 8, 1, 1, 2], "k": "k"})
    schema = encode_training(table, [0, 1] * 3).schema
    for result in (read(table.write_csv()), read(table.write_csv(), schema=schema, missing=["x"], keep=["*"])):
        assert result[:, :3].to_dicts() == table.to_dicts()


def test_columns_without_names_match_by_position(read):
    assert read("1,2,yes\n", schema=schema_of(a=[1, 2], b=[1, 2]), header_row=0).columns == ["a", "b", "y"]
    unnamed = encode_training(np.eye(2), [0, 1]).schema
    assert read("p;q\n1,5;2\n", schema=unnamed).to_dicts() == [{"x0": 1.5, "x1": 2}]


def test_times_of_every_kind(read):
    table = pl.DataFrame(
        {
            "zoned": pl.Series([dt.datetime(2024, 7, 1, 12)] * 2).dt.replace_time_zone("Europe/Paris"),
            "clock": [dt.time(9, 30)] * 2,
            "span": [dt.timedelta(days=1, hours=2)] * 2,
            "day": [dt.date(2024, 1, 31)] * 2,
        }
    )
    lines = ["zoned,clock,span,day", "2024-07-01 12:00,9:30,1 day 2:00:00,20240131"]
    lines.append("2024-07-01T10:00:00Z,9:30 am,26:00:00,2024-01-31 18:00")
    assert_frame_equal(read("\n".join(lines), schema=schema_of(**table.to_dict())), table)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("known", "doubtful", "telling", "contrary", "expected"),
    [
        ([dt.date(2024, 1, 1)] * 2, "01/02/2024", "13/02/2024", "02/13/2024", dt.date(2024, 2, 1)),
        ([0.5, 1.5], "1,234", "0,5", "0.5", 1.234),
    ],
)
def test_a_doubtful_cell_is_settled_by_the_whole_file_or_refused(saved, known, doubtful, telling, contrary, expected):
    schema, start = schema_of(x=known), "k;x\n" + f"a;{doubtful}\n" * 100
    with pytest.raises(rw.DataError, match="does not settle"):
        next(read_batches(saved(start), schema=schema))
    assert next(read_batches(saved(f"{start}a;{telling}\n"), schema=schema))["x"][0] == expected
    with pytest.raises(rw.DataError, match=f"'{contrary}'.*row 102"):
        list(read_batches(saved("k;x\n" + f"a;{telling}\n" * 100 + f"a;{contrary}\n"), schema=schema))


@pytest.fixture
def labelled():
    X, y = mixed_table(1)
    return X.with_columns(y=y), encode_training(X, pl.Series("y", y)).schema


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_batches_of_a_folder_are_the_table(labelled, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 200)
    table, schema = labelled
    parts = {"part.1": table[:0], "part.2": table[:140], "part.10": table[140:].select(reversed(table.columns))}
    for name, part in parts.items():
        getattr(part, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    batches = list(read_batches(tmp_path, schema=schema))
    assert len(batches) > 5
    for result in (pl.concat(batches), rw.read_table(tmp_path, schema=schema), rw.read_table(tmp_path / "part.*")):
        assert_frame_equal(result, table)


def test_parquet_parts_agree_on_types_and_keep_their_partitions(tmp_path):
    for name, x in {"year=2023": [1], "year=2024": [2.5], "year=2025": [None]}.items():
        pl.DataFrame({"x": x}).write_parquet(tmp_path / name / "0.parquet", mkdir=True)
    assert pl.concat(read_batches(tmp_path)).rows() == [(1, 2023), (2.5, 2024), (None, 2025)]
    assert rw.read_table(tmp_path / "year=2023" / "0.parquet").columns == ["x"]


def test_files_that_do_not_belong_together_are_named(saved, tmp_path):
    with pytest.raises(rw.DataError, match="There is no CSV"):
        rw.read_table(tmp_path)
    saved("x,y\n1,2\n", "a [1].csv")
    assert rw.read_table(tmp_path / "a [1].csv").shape == (1, 2)
    saved("x,z\n1,2\n", "b.csv")
    with pytest.raises(rw.DataError, match=r"b\.csv.*only one has 'y', 'z'"):
        rw.read_table(tmp_path)
    saved("", "c.arff")
    with pytest.raises(rw.DataError, match="several formats"):
        rw.read_table(tmp_path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x;y\n1,5;a\n")))
    assert rw.read_table("-").rows() == [(1.5, "a")]


@pytest.mark.usefixtures("small_blocks")
def test_a_sample_is_even_ordered_and_repeatable(saved):
    path = saved("row,kind\n" + "".join(f"{row},k{row % 3}\n" for row in range(1000)))
    with pytest.warns(rw.RulewoodWarning, match="200 of the 1,000 rows"):
        sample = read_sample(path, 200, seed=1)
    assert sample["row"].is_sorted()
    assert (sample["row"].n_unique(), sample["kind"].to_list()) == (200, [f"k{row % 3}" for row in sample["row"]])
    assert 440 < sample["row"].mean() < 560
    assert_frame_equal(sample, read_sample(path, 200, seed=1))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_size_estimate_is_close(tmp_path, suffix):
    table = pl.DataFrame({"row": range(50_000), "x": np.random.default_rng(0).normal(size=50_000), "kind": "short"})
    for name in "ab":
        getattr(table, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    assert estimate_size(tmp_path) == pytest.approx((100_000, 3, 100_000 * (8 + 8 + 16)), rel=0.05)


def test_a_code_outside_the_sample_still_makes_its_column_text(tmp_path):
    rows = [f"{'007' if row == 4_321 else row % 9},{row},{'ab'[row % 2]}" for row in range(5_000)]
    (path := tmp_path / "codes.csv").write_text("\n".join(["code,row,y", *rows]))
    with pytest.warns(rw.RulewoodWarning):
        sample = read_sample(path, 20)
    assert sample.height == 20
    assert 4_321 not in sample["row"]
    assert sample.schema == rw.read_table(path).schema
    assert sample["code"].dtype == pl.String
