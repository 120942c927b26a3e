import io
from pathlib import Path

import polars as pl

import rulewood as rw


def test_reasons_are_the_librarys(rulewood, model):
    ran = rulewood(f"predict {model} penguins.csv --reasons")
    written, expected = pl.read_csv(io.StringIO(ran.out)), rw.load(model).explain(rw.read_table("penguins.csv"))
    assert written.columns[-1] == "reason"
    assert written.select("prediction", "reason").equals(expected.drop("probability"))


def test_picture(rulewood, model):
    ran = rulewood(f"show {model} --picture tree.svg --max-depth 1")
    assert (ran.status, ran.out) == (0, "")
    assert Path("tree.svg").read_text(encoding="utf-8") == rw.load(model).plot(max_depth=1).to_svg()
    assert ".svg, .png or .pdf" in rulewood(f"show {model} --picture tree.gif").err
    assert "Add --picture" in rulewood(f"show {model} --max-depth 1").err
