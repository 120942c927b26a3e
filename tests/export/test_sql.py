import sqlite3

import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import rulewood as rw
from benchmarks.exports import QUERIES
from rulewood.export.sql.dialects import DIALECTS
from tests.export.models import TEXTS, awkward_table, fit, typed_columns, variant
from tests.support import EXAMPLES, mixed_table, split_pair

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
PARSED = {"bigquery": "bigquery", "snowflake": "snowflake", "spark": "spark", "sqlserver": "tsql"}


def parsed(estimator, dialect, **options):
    (query,) = sqlglot.parse(estimator.to_sql(dialect, **options), read=PARSED[dialect])
    assert isinstance(query, exp.Select)
    return query


def numbered(rows):
    return rows.with_columns(id=np.arange(len(rows)))


@pytest.mark.parametrize("dialect", PARSED)
@pytest.mark.parametrize("name", ["tree with costs", "c45", "c45-rules", "gaussian", "tan", "adaboost regression"])
def test_dialects_without_a_server_here_parse(name, dialect):
    estimator, _ = variant(name)
    expected = ["id", "prediction", *(f"p_{label}" for label in estimator.schema_.classes)]
    assert parsed(estimator, dialect, table="sales.loans", keep="id").named_selects == expected


@pytest.mark.parametrize("dialect", PARSED)
def test_every_type_of_column_parses(dialect):
    X = pl.DataFrame(typed_columns())
    bayes = fit(rw.NaiveBayesClassifier(numeric="gaussian"), X.drop("extreme"), list("aabb"))
    assert {column.name for column in parsed(bayes, dialect).find_all(exp.Column)} >= {"date", "zoned", "time"}


@pytest.mark.parametrize("dialect", PARSED)
def test_awkward_text_is_parsed_as_names_and_literals(dialect):
    X, y = awkward_table()
    query = parsed(fit(rw.NaiveBayesClassifier(), X, np.where(y == y[0], y[8], y[9])), dialect)

    def decoded(text):
        return text.encode("latin-1", "backslashreplace").decode("unicode_escape") if "\\u00" in text else text

    assert {decoded(column.name) for column in query.find_all(exp.Column) if column.table == "source"} == set(X.columns)
    literals = {decoded(literal.name).removesuffix("|") for literal in query.find_all(exp.Literal, exp.National)}
    assert literals >= {text for text in TEXTS if text.isprintable()}


def test_sql_server_gets_at_most_ten_nested_cases():
    X, y = mixed_table(2, 900)
    query = parsed(rw.C45Classifier(prune=False).fit(X, y), "sqlserver")

    def nesting(node):
        return 0 if node is None else 1 + nesting(node.find_ancestor(exp.Case))

    assert 4 <= max(map(nesting, query.find_all(exp.Case))) <= 10


def test_a_small_tree_can_be_reviewed():
    penguins = rw.read_table(EXAMPLES / "penguins.csv")
    text = rw.TreeClassifier(max_leaves=4).fit(penguins.select("island", "flipper_length_mm"), penguins["species"])
    text = text.to_sql("postgres")
    assert len(text.splitlines()) < 50
    assert '"flipper_length_mm" <= 2' in text
    assert "'Biscoe'" in text


def test_a_date_threshold_is_named_in_a_comment():
    tree = rw.CARTClassifier(prune=False).fit(pl.DataFrame({"x": typed_columns()["date"]}), list("aabb"))
    assert "/* 1969-12-31 */" in tree.to_sql()


def test_kept_columns_may_be_inputs_or_share_our_own_names(database):
    X = pl.DataFrame({"_leaf_1": [1.0, 2.0] * 9, "source": ["p", "q"] * 9, "_keep_1": range(18)})
    query = rw.NaiveBayesClassifier().fit(X, ["a", "b"] * 9).to_sql(database, keep=["_keep_1", "source", "_leaf_1"])
    assert [row[:4] for row in sorted(QUERIES[database](query, X[:2]))] == [(0, "p", 1.0, "a"), (1, "q", 2.0, "b")]


@pytest.mark.parametrize(
    ("database", "setting"),
    [("postgres", "SET standard_conforming_strings = off"), ("mysql", "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI'")],
    indirect=["database"],
)
def test_backslashes_do_not_depend_on_settings(database, setting):
    X = pl.DataFrame({"x": ["\\", "\\'; --", "\\\\"]})
    query = rw.CARTClassifier(prune=False).fit(X, X["x"]).to_sql(database)
    assert [row[0] for row in QUERIES[database](query, X, setting)] == X["x"].to_list()


def test_sqlite_reads_every_threshold_exactly():
    rng = np.random.default_rng(0)
    numbers = [*rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300), *rng.normal(size=1500).round(7), 5e-324]
    literals = ", ".join(DIALECTS["sqlite"].bound(float(number)) for number in numbers)
    assert sqlite3.connect(":memory:").execute(f"SELECT {literals}").fetchone() == tuple(numbers)


def test_sqlite_takes_the_text_cells_of_an_imported_csv():
    tree = rw.C45Classifier().fit(*split_pair(9.5, 10.5, 40, 80))
    found = QUERIES["sqlite"](tree.to_sql("sqlite"), pl.DataFrame({"x": ["9", "100", ""]}))
    np.testing.assert_allclose([row[1] for row in found], [1, 0, 1 / 3])


def test_an_absent_column_is_an_error_and_not_a_string():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        QUERIES["sqlite"](rw.C45Classifier().fit(*split_pair("p", "q")).to_sql("sqlite"), pl.DataFrame({"z": ["p"]}))


def test_a_value_without_a_density_gets_no_prediction(database):
    query = rw.NaiveBayesClassifier(numeric="gaussian").fit(*split_pair(1.0, 2.0)).to_sql(database)
    assert QUERIES[database](query, pl.DataFrame({"x": [np.inf]})) == [(None, None, None)]


@pytest.mark.parametrize("name", ["tree with costs", "cart regression", "ripper", "c45", "c45-rules", "naive-bayes"])
def test_reasons_start_as_explain_does(name, database):
    estimator, rows = variant(name)
    rows = numbered(rows.filter(pl.col("size").is_finite().fill_null(True)))
    found = [row[-1] for row in sorted(QUERIES[database](estimator.to_sql(database, keep="id", reasons=True), rows))]
    complete = rows.select(pl.all_horizontal(pl.all().is_not_null(), pl.col("colour").str.contains("^[a-z]+$")))
    for ours, theirs, is_complete in zip(found, estimator.explain(rows)["reason"], complete.to_series(), strict=True):
        assert ours.split()[0] == theirs.split()[0]
        assert ("Costs moved" in ours) == ("Costs moved" in theirs)
        if not is_complete or " or missing" in ours or "spreads" in ours:
            continue
        if name in ("c45-rules", "naive-bayes"):
            assert theirs.startswith(ours.split(", although")[0].split(". Against")[0].removesuffix("."))
        else:
            assert ours == theirs


def test_reasons_of_a_gaussian_model_name_a_column():
    query = rw.NaiveBayesClassifier(numeric="gaussian").fit(*split_pair(1.0, 2.0)).to_sql(reasons=True)
    assert QUERIES["duckdb"](query, pl.DataFrame({"x": [2.0]}))[0][-1] == "b because x has this value."


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dialect": "postgress"}, rw.ParameterError, "Did you mean 'postgres'"),
        ({"keep": ["Prediction"]}, rw.ParameterError, "as the output does"),
        ({"table": "a..b"}, rw.ParameterError, "take names"),
        ({"dialect": "postgres", "keep": "x" * 64}, rw.ExportError, "at most 63 bytes"),
        ({"keep": "a\0b"}, rw.ExportError, "cannot hold"),
        ({"reasons": True}, rw.ExportError, "predict --reasons"),
    ],
)
def test_refusals_name_the_remedy(options, error, message):
    with pytest.raises(error, match=message):
        variant("forest")[0].to_sql(**options)


def test_too_many_columns_for_an_engine():
    bayes = rw.NaiveBayesClassifier(numeric="gaussian").fit(np.random.default_rng(0).random((8, 1001)), [0, 1] * 4)
    with pytest.raises(rw.ExportError, match="MySQL allows 1,000"):
        bayes.to_sql("mariadb")
