import datetime as dt
import operator
import re

import numpy as np
import polars as pl
import pytest

import rulewood as rw
from tests.explain.cases import NAMES, fitted, new_rows, outputs_of, quietly
from tests.support import buys_computer, split_pair

COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
READ = {"size": float, "count": float, "colour": str, "flag": "true".__eq__, "day": dt.date.fromisoformat}
NAME, VALUE = f"(?:{'|'.join(READ)})", r"-?\w+(?:[.-]\d+)*"
STATEMENT = re.compile(
    rf"(?:(?P<low>{VALUE}) (?P<up><=?) )?(?P<name>{NAME}) "
    rf"(?:(?P<sign>[<>!]?=|[<>]) (?P<value>{VALUE})|(?P<within>in|not in) {{(?P<levels>[^}}]*)}}"
    r"|(?P<gap>is missing|is not missing|has a level unseen))"
)


def is_true(statement, row):
    """Reads the words, and the user's own cell."""
    cell, read = row[statement["name"]], READ[statement["name"]]
    state = "is missing" if cell is None else "has a level unseen" if cell == "teal" else "is not missing"
    if statement["gap"] or state != "is not missing":
        return statement["gap"] == state
    if statement["within"]:
        return (cell in map(read, statement["levels"].split(", "))) == (statement["within"] == "in")
    above = statement["low"] is None or COMPARE[statement["up"]](read(statement["low"]), cell)
    return above and COMPARE[statement["sign"]](cell, read(statement["value"]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_reasons_agree_with_predict_and_are_true_of_the_row(name, seed):
    model, X = fitted(name, seed), new_rows(seed)
    frame, outputs, n_statements = quietly(model.explain, X), outputs_of(model, X), 0
    assert frame["prediction"].to_list() == quietly(model.predict, X).tolist()
    for row, result, output in zip(X.iter_rows(named=True), frame.iter_rows(named=True), outputs, strict=True):
        reason, prediction = re.sub(r"\(as if [^;]*?\)(?=[;.])", "", result["reason"]), result["prediction"]
        first_word = reason.split()[0].rstrip(".")
        if name.endswith("Regressor"):
            assert float(first_word) == pytest.approx(prediction, rel=1e-5)
        else:
            assert first_word == prediction and result["probability"] == output[int(prediction[1])]
            assert ("Costs moved" in reason) == (output.argmax() != int(prediction[1]))
        claims, notes = re.fullmatch(
            r"(.*?)((?: (?:Missing|Unseen in training): [^.]*\.)*)(?: Costs.*)?", reason
        ).groups()
        statements = list(STATEMENT.finditer(claims))
        assert len(statements) == len(re.findall(rf"\b{NAME}\b", claims)), reason
        assert all(is_true(statement, row) for statement in statements), (reason, row)
        for title, names in re.findall(r"(\w+)[\w ]*: ([^.]*)", notes):
            assert {row[name] for name in names.split(", ")} == {None if title == "Missing" else "teal"}
        n_statements += len(statements)
    assert n_statements > 10


@pytest.mark.parametrize("name", NAMES)
def test_a_row_alone_gets_the_reason_that_it_gets_in_a_table(name):
    model, X = fitted(name, 1), new_rows(1, 60)
    together = quietly(model.explain, X)["reason"].to_list()
    assert [quietly(model.explain, X[row])["reason"][0] for row in range(50, 60)] == together[50:]


def reasons(model, **columns):
    return quietly(model.explain, columns)["reason"].to_list()


def test_a_path_has_one_condition_for_each_column():
    X = pl.DataFrame({"x": np.repeat([1, 2, 3, 4], 9)})
    model = rw.CARTClassifier(prune=False).fit(X, np.repeat(list("abca"), 9))
    assert reasons(model, x=[2, 9]) == ["b because 1.5 < x <= 2.5.", "a because x > 3.5."]


def test_spread_shares_and_costs():
    X, y = split_pair("p", "q", 40, 80)
    spread = "The row spreads over 2 leaves: 67% to b (as if x = q); 33% to a (as if x = p)."
    assert reasons(rw.C45Classifier().fit(X, y), x=[None, "new"]) == [
        f"b because x is missing. {spread}",
        f"b because x has a level unseen in training. {spread}",
    ]
    costly = rw.C45Classifier(costs={("a", "b"): 5}).fit(X, y)
    moved = "Costs moved the decision from b, which is 67% likely."
    assert reasons(costly, x=[None, "q"]) == [f"a because x is missing. {spread} {moved}", "b because x = q."]


def test_a_long_list_of_levels_gives_way_to_the_rows_own():
    levels = [f"v{number}" for number in range(40)] * 10
    X, y = pl.DataFrame({"x": levels}), ["a", "b"] * 200
    assert reasons(rw.CARTClassifier().fit(X, y), x=["v0", "v2"]) == ["a because x = v0.", "a because x = v2."]
    rules = rw.parse_rules(f"IF x in {{{', '.join(levels[:40:2])}}} THEN a\nELSE b", X)
    assert reasons(rules, x=["v0", "v2"]) == ["a because x = v0 (rule 1).", "a because x = v2 (rule 1)."]


def test_rules_name_the_gaps_that_came_before_them():
    model = rw.parse_rules("IF x > 1 THEN a\nIF z > 1 THEN b\nELSE c")
    assert reasons(model, x=[2, None, 0], z=[None, 2, None]) == [
        "a because x > 1 (rule 1).",
        "b because z > 1 (rule 2). Missing: x.",
        "c because no other rule matches (the default rule). Missing: z.",
    ]
    assert "Missing, or a level that no rule names: x" in reasons(rw.parse_rules("IF x = p THEN a\nELSE b"), x=["q"])[0]


def test_votes_for_and_against():
    text = "Every rule that matches votes.\nIF x > 1 THEN a\nIF x > 2 THEN b\nIF x > 3 THEN b\nELSE c"
    assert reasons(rw.parse_rules(text), x=[4]) == [
        "b because x > 2 (rule 2), and because x > 3 (rule 3). Against: a vote for a because x > 1 (rule 1)."
    ]


def test_bayes_evidence_for_and_against():
    model = rw.NaiveBayesClassifier(alpha=0).fit(*buys_computer())
    assert reasons(model, age=["<=30"], income=[None], student=["yes"], credit_rating=["fair"]) == [
        "yes because student = yes (+1.20), credit_rating = fair (+0.51), although age = <=30 (-0.99). "
        "Figures add to its log odds against no, which start at 0.59. Missing: income."
    ]


@pytest.mark.parametrize("approximate", [False, True])
def test_an_ensemble_leads_with_its_largest_contribution(approximate):
    model, X = fitted("RandomForestClassifier"), new_rows(0, 30)
    terms = quietly(model.contributions, X, approximate=approximate).to_frame().drop("(class)", "(base)")
    for reason, own in zip(quietly(model.explain, X, approximate=approximate)["reason"], terms.to_dicts(), strict=True):
        name, figure = re.search(r"because (\w+) [^(]*\(([^)]*)", reason).groups()
        assert float(figure) == round(own[name], 3) == round(max(own.values()), 3)
        assert ("approximate" in reason) == approximate
