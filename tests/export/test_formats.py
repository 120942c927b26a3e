"""ONNX, PMML and Python are valid, beyond running."""

import ast
import subprocess
import sys
import zipfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from lxml import etree
from sklearn.tree import DecisionTreeClassifier

import rulewood as rw
from rulewood.export.formats import FORMATS, export
from tests.export.models import DEPENDENT, VARIANTS, awkward_table, fit, typed_columns, variant
from tests.support import reloaded, split_pair


@cache
def pmml_schema():
    """The 4.4 schema in JPMML's jar, which adds optional names that start with x-."""
    (jar,) = (Path(find_spec("jpmml_evaluator").origin).parent / "dependencies").glob("pmml-model-[0-9]*.jar")
    with zipfile.ZipFile(jar) as archive:
        return etree.XMLSchema(etree.fromstring(archive.read("pmml.xsd")))


@pytest.mark.parametrize("name", [name for name in VARIANTS if name not in DEPENDENT] + ["awkward"])
def test_pmml_is_valid_without_extensions(name):
    estimator = fit(rw.C45Classifier(), *awkward_table()) if name == "awkward" else variant(name)[0]
    document = etree.fromstring(estimator.to_pmml().encode())
    pmml_schema().assertValid(document)
    assert not document.xpath("//@*[starts-with(name(), 'x-') or starts-with(., 'x-')] | //*[local-name()='Extension']")


def test_a_tree_is_a_plain_tree_model():
    document = etree.fromstring(variant("tree")[0].to_pmml().encode())
    assert [etree.QName(part).localname for part in document] == ["Header", "DataDictionary", "TreeModel"]


@pytest.mark.parametrize("name", VARIANTS)
def test_onnx_passes_the_full_check(name):
    onnx.checker.check_model(variant(name)[0].to_onnx(), full_check=True)


def test_onnx_takes_named_strings_and_doubles():
    graph = onnx.load_from_string(variant("gaussian")[0].to_onnx()).graph
    kinds = {value.name: onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type) for value in graph.input}
    assert kinds == {"size": "DOUBLE", "count": "DOUBLE", "colour": "STRING", "flag": "STRING", "day": "DOUBLE"}
    assert [value.name for value in graph.output] == ["prediction", "probabilities"]


@pytest.mark.parametrize("name", VARIANTS)
def test_python_imports_only_the_standard_library(name):
    nodes = list(ast.walk(ast.parse(variant(name)[0].to_python())))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert modules | {node.module for node in nodes if isinstance(node, ast.ImportFrom)} <= sys.stdlib_module_names


def test_python_runs_in_a_bare_interpreter(tmp_path):
    tree = rw.C45Classifier().fit(*split_pair(1.0, 2.0, 40, 80))
    (tmp_path / "scorer.py").write_text(tree.to_python() + "print(predict({'x': 1}), predict_proba({'x': None})['a'])")
    ran = subprocess.run([sys.executable, "-I", "-S", tmp_path / "scorer.py"], capture_output=True, text=True)
    assert ran.stdout == f"a {1 / 3}\n"


def loaded(estimator):
    exec(estimator.to_python(), module := {})
    return module


def test_python_reads_cells_as_predict_does():
    X = pl.DataFrame({"day": typed_columns()["date"], "flag": [True, False] * 2, "code": ["1", "2", "true", "4"]})
    bayes = rw.NaiveBayesClassifier(numeric="gaussian").fit(X, list("abab"))
    for row in (
        {"day": "1969-12-31", "flag": "TRUE", "code": 1.0},
        {"day": pd.Timestamp("1970-01-01 18:00"), "flag": 0, "code": True},
        {"day": pd.NaT, "flag": pd.NA, "code": np.nan},
        {"day": np.datetime64("1970-01-02"), "flag": np.True_, "code": np.int8(4)},
    ):
        assert list(loaded(bayes)["predict_proba"](row).values()) == pytest.approx(bayes.predict_proba([row])[0])


def test_python_names_a_bad_cell():
    predict = loaded(rw.C45Classifier().fit(*split_pair(1.0, 2.0)))["predict"]
    with pytest.raises(ValueError, match="lacks 'x'"):
        predict({"z": 1})
    with pytest.raises(ValueError, match="'x' cannot hold 'many'"):
        predict({"x": "many"})


@pytest.mark.parametrize("to", FORMATS)
def test_a_saved_model_exports_the_same(to, tmp_path):
    forest, _ = variant("forest")
    assert export(reloaded(forest, tmp_path).model_, to) == export(forest.model_, to)


@pytest.mark.parametrize("to", FORMATS)
def test_a_foreign_member_is_refused(to):
    bagging = rw.BaggingClassifier(estimator=DecisionTreeClassifier(), n_estimators=2).fit(*split_pair(1.0, 2.0))
    with pytest.raises(rw.ExportError, match="another library"):
        getattr(bagging, f"to_{to}")()


@pytest.mark.parametrize(
    ("to", "X", "message"),
    [
        ("pmml", {"x": ["\x01", "b"]}, "XML cannot hold"),
        ("pmml", {"prediction": ["a", "b"]}, "Rename that column"),
        ("onnx", {"prediction": ["a", "b"]}, "Rename that column"),
        ("onnx", {"x": [2**53 + 1, 1]}, "64-bit float"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(to, X, message):
    with pytest.raises(rw.ExportError, match=message):
        export(rw.NaiveBayesClassifier(categorical_features=[0]).fit(X, ["a", "b"]).model_, to)
