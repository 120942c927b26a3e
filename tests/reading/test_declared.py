"""ARFF and C4.5 files."""

import datetime as dt

import polars as pl
import pytest

import rulewood as rw

ARFF = r"""% A comment
@RELATION 'it''s'
@attribute "full name" string
@ATTRIBUTE size REAL [0, 10]  % a range
@attribute colour {red, 'dark, blue',
                   '?', unused}
@attribute seen date "dd/MM/yyyy 'at' HH:mm"
@attribute count integer
@data
'O\'Neil\n%', 1.5, 'dark, blue', '31/01/2024 at 10:30', 9007199254740993
?	?	'?'	?	2, {1}

{0 x, 2 ?, 4 3} % sparse
{}
"""
NAMES = r"""| A comment
good, very
  bad.  | the classes
id: ignore.
age in years: continuous.
price band: [ordered] 0.5, 1\,000, a\:b, unused
land: discrete 20.
born: date.
"""
DATA = "007, 41, 0.5, New  Zealand, 1980/01/31, very bad. | first\n8,?,1\\,000,?,1990-02-01,good\n\n"


def test_arff(read):
    table = read(ARFF, "a.arff")
    assert table.columns == ["full name", "size", "colour", "seen", "count"]
    assert table["colour"].dtype == pl.Enum(["red", "dark, blue", "?", "unused"])
    assert table.rows() == [
        ("O'Neil\n%", 1.5, "dark, blue", dt.datetime(2024, 1, 31, 10, 30), 9007199254740993),
        (None, None, "?", None, 2),
        ("x", 0, None, None, 3),
        (None, 0, "red", None, 0),
    ]


def test_arff_agrees_with_scipy(shared):
    from scipy.io.arff import loadarff

    path = shared / "files" / "contact-lenses.arff"
    assert rw.read_table(path).rows() == [tuple(cell.decode() for cell in row) for row in loadarff(path)[0].tolist()]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,c", "line 4: 'y' is 'c'.*declared values 'a', 'b'"),
        ("one,a", "line 4: 'x' is 'one'.*not a number"),
        ("1", "line 4, has 1 value"),
        ("1,'a", "line 4: the quote"),
        ("{2 1}", "line 4: '2' is not a column number"),
        ("1,a,{3}", "line 4: the row has a weight"),
    ],
)
def test_a_bad_arff_row_is_named(read, row, message):
    with pytest.raises(rw.DataError, match=message):
        read(f"@attribute x numeric\n@attribute y {{a,b}}\n@data\n{row}\n", "a.arff")


def test_a_small_sparse_file_cannot_fill_the_memory(read):
    header = "".join(f"@attribute x{n} numeric\n" for n in range(20_000))
    with pytest.raises(rw.DataError, match="over the limit"):
        read(header + "@data\n" + "{}\n" * 30_000, "a.arff")


def test_c45(read, saved):
    saved(NAMES, "a.names")
    table = read(DATA, "a.data")
    assert table.columns == ["age in years", "price band", "land", "born", "class"]
    assert table["price band"].dtype == pl.Enum(["0.5", "1,000", "a:b", "unused"])
    assert table.rows() == [
        (41, "0.5", "New Zealand", dt.date(1980, 1, 31), "very bad"),
        (None, "1,000", None, dt.date(1990, 2, 1), "good"),
    ]
    assert read(DATA, "a.test", keep=["id"])["id"].to_list() == ["007", "8"]


def test_a_named_target_comes_last(read, saved):
    saved("sick.\nsick: t, f.\nage: continuous.\n", "a.names")
    assert read("t,5\n", "a.data").to_dicts() == [{"age": 5, "sick": "t"}]


def test_a_names_file_in_prose_points_to_csv(read, saved):
    saved("1. Title: Iris Plants Database\n\n2. Sources:\n", "a.names")
    with pytest.raises(rw.DataError, match="--header-row 0"):
        read("5.1,setosa\n", "a.data")
    assert read("5.1,setosa\n", "a.data", header_row=0).rows() == [(5.1, "setosa")]
