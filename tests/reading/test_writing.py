import csv
import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rulewood as rw
from rulewood.table.writing import write_batches
from tests.support import AWKWARD

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\tx", "-x"]
PLAIN = ["+", "-", "++", "-5", "+1.5", "-1e-3", "-5%", "007", "a=b", *AWKWARD]


def test_formulas_stay_text_and_plain_labels_are_unchanged(capsys):
    frame = pl.DataFrame({"=name": FORMULAS + PLAIN, "number": -1.5}).with_columns(
        level=pl.first().cast(pl.Categorical)
    )
    assert write_batches([frame[:3], frame[:0], frame[3:]]) == frame.height
    expected = [[text, "-1.5", text] for text in [*(f"'{formula}" for formula in FORMULAS), *PLAIN]]
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [["'=name", "number", "level"], *expected]


def test_the_extension_chooses_the_format(tmp_path):
    frame = pl.DataFrame({"label": ["=a", None, "b"], "p": [0.1, 0.2, 1 / 3]})
    write_batches([frame[:1], frame[1:]], tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)
    write_batches([frame[2:]], tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == f"label\tp\nb\t{1 / 3}\n"
    with pytest.raises(rw.ParameterError, match=r"\.csv"):
        write_batches([frame], tmp_path / "out.xlsx")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, name):
    def batches():
        yield pl.DataFrame({"x": [1]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_batches(batches(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
