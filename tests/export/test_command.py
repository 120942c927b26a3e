from pathlib import Path

import pytest

import rulewood as rw
from rulewood.export import formats


@pytest.mark.parametrize("target", ["duckdb", "sqlite", "onnx", "pmml", "python"], indirect=True)
def test_verify_reports_agreement_and_writes_the_file(rulewood, model, target):
    to, options = (target, {}) if target in formats.FORMATS else ("sql", {"dialect": target})
    ran = rulewood(f"export {model} --to {to} --verify penguins.csv -o out" + f" --dialect {target}" * bool(options))
    assert (ran.status, ran.out) == (0, "")
    assert "344 rows, 0 mismatches" in ran.err
    expected = getattr(rw.load(model), f"to_{to}")(**options)
    assert Path("out").read_bytes() == (expected if to == "onnx" else expected.encode())


def test_sql_goes_to_standard_output(rulewood, model):
    ran = rulewood(f"export {model} --to sql --table zoo.birds --keep island --reasons --verify penguins.csv")
    assert ran.out == rw.load(model).to_sql(table="zoo.birds", keep=["island"], reasons=True)


def test_written_rules_export(rulewood):
    Path("rules.txt").write_text("IF island = Biscoe AND body_mass_g > 4000 THEN Gentoo\nELSE Adelie\n")
    assert "0 mismatches" in rulewood("export rules.txt --to sql --verify penguins.csv").err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(" <= ", " > ", "disagrees with the model on"), ("WITH", "WITHOUT", "DuckDB could not run the export")],
)
def test_a_mismatch_is_an_error_and_nothing_is_written(rulewood, model, monkeypatch, old, new, message):
    export = formats.export
    monkeypatch.setattr(formats, "export", lambda *arguments: export(*arguments).replace(old, new))
    ran = rulewood(f"export {model} --to sql --verify penguins.csv --output out.sql")
    assert ran.status == 1
    assert message in ran.err
    assert not Path("out.sql").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to xml", "There is no format 'xml'"),
        ("--to python --dialect sqlite", "--dialect is for --to sql"),
        ("--to sql --dialect postgres --verify penguins.csv", "with the dialect duckdb or sqlite"),
        ("--to sql --verify buys_computer.csv", "buys_computer.csv"),
        ("--to sql --output model.rwm", "would replace an input"),
    ],
)
def test_mistakes_get_one_message(rulewood, model, options, message):
    ran = rulewood(f"export {model} {options}")
    assert (ran.status, ran.out) == (1, "")
    assert message in ran.err


def test_a_network_without_a_class_is_refused(rulewood):
    rw.BayesianNetwork.learn(rw.read_table("buys_computer.csv")).save("network.rwm")
    ran = rulewood("export network.rwm --to python")
    assert ran.status == 1
    assert "query" in ran.err
