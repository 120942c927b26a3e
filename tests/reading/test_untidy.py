"""One table, saved in the ways that people save it."""

import csv
import datetime as dt
import gzip
import io
import re

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import rulewood as rw
from rulewood.table.encoding import encode_training

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")

CLEAN = pl.DataFrame(
    {
        "name": ["Smith, Ann", 'Bob "B" Jones', "Zoë", "Di", "Ed", "Flo"],
        "joined": [dt.date(2024, month, day) for month, day in [(1, 15), (2, 3), (3, 28), (12, 1), (5, 20), (9, 9)]],
        "amount": [1234.5, 87.25, None, -42.1, 1200000.75, 5.5],
        "visits": [3, 1200, 0, 7, 12, 5],
        "country": ["NA", "DE", "NA", "FR", "DE", "NA"],
        "status": ["good", "bad", "good", "good", "bad", "good"],
    }
)
SCHEMA = encode_training(CLEAN.drop("status"), CLEAN["status"]).schema
ROWS = [CLEAN.columns, *map(list, CLEAN.rows())]


def cells(kind, change):
    return [ROWS[0], *([change(cell) if type(cell) is kind else cell for cell in row] for row in ROWS[1:])]


def german(number):
    return f"{number:,}".translate({ord(","): ".", ord("."): ","})


LAYOUTS = {
    "clean": ROWS,
    "title": [["Customers, first half"], [], *ROWS],
    "export details": [["Exported:", "2024-06-01"], ["By:", "sales"], *ROWS],
    "group names": [["Who", None, "Business", None, None, None], *ROWS],
    "empty rows": [[], *ROWS[:3], [], [None] * 6, ["  "], *ROWS[3:], [None] * 6, []],
    "trailing separators": [[*row, None, None] for row in ROWS],
    "offset": [[], *([None, *row] for row in ROWS)],
    "repeated header": [*ROWS[:4], ROWS[0], *ROWS[4:]],
    "spaces": [[f" {cell} " if isinstance(cell, str) else cell for cell in row] for row in ROWS],
    "level case": [*ROWS[:-1], [*ROWS[-1][:-1], "GOOD"]],
    "decomposed accents": cells(str, lambda cell: cell.replace("ë", "e\u0308")),
    "decimal commas": cells(float, lambda cell: str(cell).replace(".", ",")),
    "thousands points": cells(float, german),
    "thousands commas": cells(float, "{:,}".format),
    "thousands spaces": cells(float, lambda cell: german(cell).replace(".", "\xa0")),
    "accounting": cells(float, lambda cell: f"${cell:,.2f}" if cell > 0 else f"(${-cell:,.2f})"),
    "whole floats": cells(int, "{}.0".format),
    **{
        f"gap {word}": cells(type(None), lambda cell, word=word: word)
        for word in ["NA", "n/a", "?", " ", "#DIV/0!", "NaN", "unknown"]
    },
    **{
        f"dates {form}": cells(dt.date, lambda cell, form=form: cell.strftime(form))
        for form in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%y", "%a, %B %d, %Y", "%Y年%m月%d日"]
    },
}


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def as_workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return out.getvalue()


SAVERS = {"a.csv": as_csv, "a.txt": lambda rows: as_csv(rows, delimiter=";"), "a.xlsx": lambda r: as_workbook(data=r)}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_clean_table_for_training_and_for_scoring(read, layout, name):
    content = SAVERS[name](LAYOUTS[layout])
    assert_frame_equal(read(content, name), CLEAN)
    assert_frame_equal(read(content, name, schema=SCHEMA), CLEAN)


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS, delimiter="\t"),
        as_csv(ROWS, delimiter="|"),
        as_csv(ROWS, lineterminator="\r\n"),
        as_csv(ROWS, lineterminator="\r"),
        as_csv(ROWS, lineterminator="\r\r\n"),
        as_csv(ROWS, quoting=csv.QUOTE_ALL),
        as_csv(ROWS, quoting=csv.QUOTE_ALL).replace('","', '" , "'),
        as_csv(ROWS, delimiter=";").replace(";", "; "),
        as_csv(ROWS).rstrip(),
        "\ufeff" + as_csv(ROWS, quoting=csv.QUOTE_ALL),
        "sep=;\n" + as_csv(ROWS, delimiter=";"),
    ],
    ids=range(11),
)
def test_each_dialect_gives_the_clean_table(read, content):
    assert_frame_equal(read(content), CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030"])
def test_an_encoding_is_named_and_never_guessed(read, encoding):
    content = as_csv(ROWS).encode(encoding)
    with pytest.raises(rw.DataError, match="--encoding"):
        read(content)
    assert_frame_equal(read(content, encoding=encoding), CLEAN)
    assert_frame_equal(read(gzip.compress(content), "a.csv.gz", encoding=encoding), CLEAN)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    ("rows", "message", "remedy"),
    [
        ([*ROWS, ["Total", None, 1201285.9, 1227, None, None]], "row 8, .* totals.*--skip-rows 8", {"skip_rows": -1}),
        ([*ROWS, ["All", None, 1201285.9, 1227, None, None]], "row 8, .* totals", {"skip_rows": [8]}),
        ([*ROWS[:3], ["North total", None, 1.5, 3, None, None], *ROWS[3:]], "row 4, .* totals", {"skip_rows": [4]}),
        ([*ROWS, [], ["Source: our CRM", *[None] * 5]], "row 9, .* note", {"skip_rows": [-1]}),
        ([ROWS[0], [None, None, "EUR", "a year", None, None], *ROWS[1:]], "row 2, .* units", {"skip_rows": [2]}),
        ([*ROWS[:3], [*ROWS[3], "call back"], *ROWS[4:]], "row 4, has 7 cell.*--ragged", {"ragged": True}),
    ],
    ids=["totals", "unlabelled totals", "subtotal", "note", "units", "ragged"],
)
def test_a_doubtful_row_is_refused_until_an_option_settles_it(read, name, rows, message, remedy):
    with pytest.raises(rw.DataError, match=message):
        read(SAVERS[name](rows), name)
    assert_frame_equal(read(SAVERS[name](rows), name, **remedy), CLEAN)


@pytest.mark.parametrize(
    ("content", "message", "remedy", "expected"),
    [
        ("x,y\n01/02/2024,a\n", "row 2.*--day-first.*--month-first", {"day_first": True}, [dt.date(2024, 2, 1)]),
        ("x,y\n01/02/2024,a\n", "'x' holds '01/02/2024'", {"day_first": False}, [dt.date(2024, 1, 2)]),
        ("x,y\n24-01-15,a\n", "year may be first", {"date_format": "%y-%m-%d"}, [dt.date(2024, 1, 15)]),
        ('x,y\n"1,234",a\n5,b\n', "'1,234'.*row 2.*--decimal", {"decimal": "."}, [1234, 5]),
        ('x,y\n"1,234",a\n5,b\n', "'1,234'", {"decimal": ","}, [1.234, 5]),
        ("x;y\n1.234;a\n5;b\n", "'1.234'", {"decimal": ","}, [1234, 5]),
        ("x;y\n1,5;a\n2,5;a\n3.5;b\n", "'3.5'.*row 4", {"text": "x"}, ["1,5", "2,5", "3.5"]),
        ("x,y,x\n1,a,2\n", "duplicate.*'x'.*1, 3.*--rename-duplicates", {"rename_duplicates": True}, [1]),
        ("x,y,z\n1,a,2\n3,b\n", "row 3, has 2 cell", {"ragged": True}, [1, 3]),
        ("x,y\nShell,1\nBP,5\nTotal,9\n", "--all-rows", {"all_rows": True}, ["Shell", "BP", "Total"]),
        ("5.1,a\n4.9,b\n", "looks like data.*--header-row 0", {"header_row": 0}, [5.1, 4.9]),
        ("p,a\nq,a\np,b\n", "looks like data", {"header_row": 0}, ["p", "q", "p"]),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(read, content, message, remedy, expected):
    with pytest.raises(rw.DataError, match=message):
        read(content)
    assert read(content, **remedy).to_series().to_list() == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ('x,y\n1,"open\n2,b\n3,"c"\n', "a.csv", "row 2, opens a quote"),
        ('x,y\n1,a\n2,"open\n', "a.csv", "row 3, opens a quote"),
        ('"x,y\n1,a\n', "a.csv", "row 1, opens a quote"),
        ("x,y\n13/01/2024,a\n14/01/2024,a\n01/15/2024,b\n", "a.csv", "'01/15/2024'.*row 4"),
        (as_workbook(data=ROWS), "a.csv", r"Rename it to end in \.xlsx"),
        ("x,y\n1,2\n", "a.xlsx", "cannot be read as a workbook"),
        ("x,y\n1,2\n", "a.parquet", "cannot be read as Parquet"),
        ("x,y\n1,2\n", "a.csv.gz", "cannot be unpacked"),
    ],
    ids=range(9),
)
def test_a_broken_file_gets_a_message(read, content, name, message):
    with pytest.raises(rw.DataError, match=message):
        read(content, name)


def test_no_row_is_left_out_without_a_word(read):
    read("Report\nx,y,z\n1,a,b\n,,\n2,b,c\nx,y,z\n3,a,d\n")
    assert re.search("row 2.*'Report'.*\n.*empty.* row 4.*\n.*repeat of the header.* row 6", read.notices)


def test_an_empty_line_in_a_lone_column_is_a_missing_value(read):
    assert read('x\n1\n\n""\n4\n\n')["x"].to_list() == [1, None, None, 4]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",x,y\n0,1.5,a\n1,2.5,b\n", ["column_1", "x", "y"]),
        ("land,2019,2020,2021\nDE,5,3,8\nFR,2,9,4\n", ["land", "2019", "2020", "2021"]),
        ("0,1,class\n0.5,0.7,a\n0.1,0.2,b\n", ["0", "1", "class"]),
        ("*,^a$,x^y\n1,b,2\n2,c,5\n", ["*", "^a$", "x^y"]),
        ("Name:,Ann\nDate:,today\n\nx,y\n1,a\n2,b\n", ["x", "y"]),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"]),
    ],
)
def test_headers(read, content, names):
    assert read(content, rename_duplicates=True).columns == names


def test_the_sheet_is_chosen_only_where_the_others_are_notes(read):
    assert_frame_equal(read(as_workbook(notes=[["Made by", "sales"]], data=ROWS), "a.xlsx"), CLEAN)
    assert "read sheet 'data'" in read.notices
    both = as_workbook(train=ROWS, test=ROWS[:3])
    with pytest.raises(rw.DataError, match=r"'train', 'test'.*--sheet"):
        read(both, "a.xlsx")
    assert [read(both, "a.xlsx", sheet=sheet).height for sheet in ("Test", 1, "2")] == [2, 6, 2]
    with pytest.raises(rw.DataError, match="Did you mean 'train'"):
        read(both, "a.xlsx", sheet="trian")


def test_a_workbook_keeps_every_digit_and_kind_of_cell(read):
    table = pl.DataFrame(
        {
            "tiny": [1.25e-12, 0.123456789012345, 1e300],
            "flag": [True, None, False],
            "code": ["007", "7", "07"],
            "moment": [dt.datetime(2024, 1, 2, 3, 4, 5), dt.datetime(2024, 1, 3), None],
            "clock": [dt.time(9, 30), dt.time(23, 59, 59), dt.time(0)],
        }
    )
    out = io.BytesIO()
    table.write_excel(out)
    assert_frame_equal(read(out.getvalue(), "a.xlsx"), table, check_exact=True)


def test_stored_numbers_do_not_settle_numbers_typed_as_text(read):
    content = as_workbook(data=[["x", "y"], [1.234, "1,234"], [2.5, 2.125]])
    with pytest.raises(rw.DataError, match="row 2, holds the text '1,234'"):
        read(content, "a.xlsx")
    assert read(content, "a.xlsx", decimal=",").rows() == [(1.234, 1.234), (2.5, 2.125)]
    assert read(content, "a.xlsx", decimal=".").rows() == [(1.234, 1234), (2.5, 2.125)]
