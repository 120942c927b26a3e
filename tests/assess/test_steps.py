import re
import unicodedata

import numpy as np
import polars as pl
import pytest
from lxml import html
from markdown_it import MarkdownIt
from scipy.stats import entropy
from sklearn.tree import DecisionTreeClassifier

import rulewood as rw
from rulewood.assess.blocks import Heading, Table
from rulewood.learn.trees import pessimistic, quinlan
from tests.support import AWKWARD, buys_computer, mixed_table, split_pair

ROW = {"age": "<=30", "income": "medium", "student": "yes", "credit_rating": "fair"}
CHINESE = {
    "age": "年龄",
    "income": "收入",
    "student": "学生",
    "credit_rating": "信用等级",
    "buys_computer": "购买电脑",
    "<=30": "青年",
    "31..40": "中年",
    ">40": "老年",
    "high": "高",
    "medium": "中",
    "low": "低",
    "yes": "是",
    "no": "否",
    "fair": "一般",
    "excellent": "优",
}
LEARNERS = [
    rw.ID3Classifier(),
    rw.C45Classifier(),
    rw.CARTClassifier(n_folds=3),
    rw.RipperClassifier(),
    rw.NaiveBayesClassifier(),
    rw.NaiveBayesClassifier(numeric="gaussian"),
    rw.BaggingClassifier(n_estimators=3),
    rw.BaggingClassifier(n_estimators=3, estimator=rw.C45Classifier(), voting="hard"),
    rw.BaggingClassifier(n_estimators=2, estimator=DecisionTreeClassifier()),
    rw.AdaBoostClassifier(n_estimators=3),
    rw.AdaBoostClassifier(n_estimators=3, algorithm="textbook", estimator=rw.NaiveBayesClassifier()),
]


@pytest.fixture(params=["English", "Chinese"])
def textbook(request):
    """Gives a learner's steps on the textbook's table, and those steps back in English with single spaces."""
    words, (X, y) = CHINESE if request.param == "Chinese" else {}, buys_computer()
    X, y = X.select(pl.all().replace(words)).rename(words, strict=False), y.replace(words)

    def work(learner, row=ROW):
        row = {words.get(name, name): words.get(cell, cell) for name, cell in row.items()}
        result = rw.steps(learner, X, y.alias(words.get(y.name, y.name)), row=row)
        text = str(result)
        for english, chinese in sorted(words.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(chinese, english)
        return " ".join(text.split())

    return work


def tables(result, *heads):
    found = [block for block in result.blocks if isinstance(block, Table) and set(heads) <= set(block.head)]
    return [[dict(zip(table.head, row, strict=True)) for row in table.rows] for table in found]


def number(cell):
    return float(cell.rpartition(" = ")[2])


def assert_has(text, *parts):
    assert [part for part in parts if part not in text] == []


def test_id3_gives_the_textbook_gains_and_rules(textbook):
    assert_has(
        textbook("id3"),
        "log2(9/14) = 0.940286",
        *("age 0.693536 0.246750 <-", "income 0.911063 0.029223", "student 0.788450 0.151836"),
        "credit_rating 0.892159 0.048127",
        *("age = <=30 AND student = no no 3/14 3/3", "age = <=30 AND student = yes yes 2/14 2/2"),
        *("age = 31..40 yes 4/14 4/4", "age = >40 AND credit_rating = fair yes 3/14 3/3"),
        "age = >40 AND credit_rating = excellent no 2/14 2/2",
    )


def test_c45_gives_the_textbook_ratios_and_spreads_a_missing_age(textbook):
    assert_has(
        textbook("c45", {"student": "no", "credit_rating": "fair"}),
        *("0.246750 1.577406 0.156428 <-", "0.029223 1.556657 0.018773"),
        *("0.151836 1.000000 0.151836", "0.048127 0.985228 0.048849"),
        "yes 9/14 = 0.642857",
    )


def test_cart_gives_the_textbook_gini_of_every_subset(textbook):
    assert_has(
        textbook("cart"),
        *("45/98 = 0.459184", "5/14 = 0.357143 0.102041 <-", "31/70 = 0.442857 0.016327"),
        *("18/49 = 0.367347 0.091837", "3/7 = 0.428571 0.030612", "124/315", "16/35", "9/20", "11/24"),
    )


def test_naive_bayes_gives_the_textbook_products(textbook):
    assert_has(
        textbook("naive-bayes"),
        *("3/5 = 0.600000 2/9 = 0.222222", "2/5 = 0.400000 4/9 = 0.444444", "1/5 = 0.200000 6/9 = 0.666667"),
        *("12/625 = 0.019200 32/729 = 0.043896", "0.006857 0.028219", "1000/1243 = 0.804505"),
        *("9/392 = 0.022959 245/5808 = 0.042183", "0.008200 0.027118", "2401/3127 = 0.767829"),
        *("0.008610 0.026364", "60025/79627 = 0.753827"),
    )


@pytest.mark.parametrize(
    ("level", "share"),
    [("low", "1/1003 = 0.000997"), ("medium", "991/1003 = 0.988036"), ("high", "11/1003 = 0.010967")],
)
def test_laplace_on_a_table_of_counts(level, share):
    X = pl.DataFrame({"income": ["medium", "high", "low"]})
    result = rw.steps("naive-bayes", X, ["yes", "yes", "no"], sample_weight=[990, 10, 5], row={"income": level})
    assert share in str(result)


def test_ripper_gives_foil_gains(textbook):
    gain = 4 * (np.log2(4 / 7) - np.log2(5 / 14))
    assert f"student = no 4 3 {gain:.6f}" in textbook(rw.RipperClassifier(prune=False))


def test_chinese_columns_line_up():
    X, y = buys_computer()
    text = str(rw.steps("c45", X.select(pl.all().replace(CHINESE)).rename(CHINESE, strict=False), y))
    lines = next(part for part in text.split("\n\n") if part.startswith("attribute")).replace("  <-", "").splitlines()
    assert len({sum(1 + (unicodedata.east_asian_width(sign) == "W") for sign in line) for line in lines}) == 1


@pytest.mark.parametrize("seed", range(3))
def test_c45_shows_the_winner_at_every_node_of_a_table_with_gaps(seed):
    result = rw.steps("c45", *mixed_table(seed, 120), max_steps=None)
    gains = [block for block in result.blocks if isinstance(block, Table) and "gain ratio" in block.head]
    means = [float(block[17:-1]) for block in result.blocks if str(block).startswith("The mean gain is ")]
    assert len(gains) > 5
    for table, mean in zip(gains, means, strict=True):
        gain, split, ratio = np.array([row[-3:] for row in table.rows], dtype=float).T
        assert ratio == pytest.approx(gain / split, abs=1e-4)
        assert ratio[table.marked] >= ratio[gain >= mean].max() - 1e-5


def test_gain_with_gaps_is_that_of_the_known_rows_times_their_share():
    X, y = mixed_table(0)
    known = X["colour"].is_not_null().to_numpy()
    counts = np.array(
        [
            [np.sum((X["colour"] == level).fill_null(False).to_numpy() & (y == c)) for c in np.unique(y)]
            for level in X["colour"].drop_nulls().unique()
        ]
    )
    gain = entropy(counts.sum(axis=0), base=2) - counts.sum(axis=1) @ entropy(counts, base=2, axis=1) / known.sum()
    row = next(row for row in tables(rw.steps("c45", X, y), "gain")[0] if row["attribute"] == "colour")
    assert (row["known"], float(row["gain"])) == (f"{known.sum()}/300", pytest.approx(gain * known.mean(), abs=1e-6))


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_watched_pruning_ends_in_the_learners_tree(gaps):
    model = rw.C45Classifier()
    data = model.encode(*mixed_table(1, 1000, gaps=gaps))
    tree = quinlan.c45_tree(data, model.settings(data), confidence=None, n_jobs=1)
    decisions = list(pessimistic.decisions(tree, data, 0.25, raising=True))
    assert {decision.outcome for decision in decisions} == {"leaf", "raised", "kept"}
    for _, _, as_leaf, as_subtree, as_branch, outcome in decisions:
        assert (outcome == "leaf") == (as_leaf <= min(as_subtree, as_branch) + 0.1 + 1e-6)
    assert np.array_equal(tree.without().split, model.fit_encoded(data).model_.shape.split)


def test_each_weakest_link_follows_from_its_own_line():
    (links,) = tables(rw.steps("cart", *mixed_table(0, 150), max_steps=None), "alpha", "decision")
    assert len(links) > 5
    for link in links:
        saving = float(link["errors as a leaf"]) - float(link["as a subtree"])
        assert float(link["alpha"]) == pytest.approx(saving / 150 / (int(link["leaves"]) - 1), abs=1e-6)


def test_ripper_takes_the_condition_of_most_gain():
    choices = tables(rw.steps("ripper", *mixed_table(0)), "RIPPER gain")
    assert len(choices) > 5
    for rows in choices:
        assert float(rows[0]["RIPPER gain"]) == max(float(row["RIPPER gain"]) for row in rows)


def test_adaboost_rounds_are_the_fitted_models():
    X, y = buys_computer()
    model = rw.AdaBoostClassifier(algorithm="m1", estimator=rw.ID3Classifier(max_depth=1), n_estimators=4)
    result = rw.steps(model, X, y, row=ROW)
    rounds = tables(result, "next weight")
    for rows, error in zip(rounds, model.fit(X, y).estimator_errors_, strict=True):
        assert sum(number(row["weight"]) for row in rows if row[""]) == pytest.approx(error, abs=1e-5)
        assert sum(number(row["next weight"]) for row in rows if row[""]) == pytest.approx(0.5, abs=1e-5)
    votes = tables(result, "predicts")[0]
    share = sum(number(row["vote"]) for row in votes if row["predicts"] == "yes") / model.estimator_weights_.sum()
    assert share == pytest.approx(model.predict_proba([ROW])[0, 1], abs=1e-5)


@pytest.mark.parametrize("base", [None, rw.ID3Classifier()])
def test_baggings_samples_and_votes_are_the_fitted_models(base):
    X, y = buys_computer()
    model = rw.BaggingClassifier(estimator=base, n_estimators=9, voting="hard")
    result = rw.steps(model, X, y, row=ROW)
    samples, others = (
        [re.findall(r"\d+", b) for b in result.blocks if str(b).startswith(s)] for s in ("Sample", "Out")
    )
    for sample, rest in zip(samples, others, strict=True):
        assert len(sample) == len(set(sample)) + len(rest) == 14
    votes = [row["vote"] for row in tables(result, "member")[0]]
    assert votes.count("yes") / 9 == pytest.approx(model.fit(X, y).predict_proba([ROW])[0, 1])


@pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_odd_tables_end_in_the_models_own_prediction(learner):
    X, y = mixed_table(2, 80, gaps=0.3)
    blank = pl.DataFrame({"x": [None, None, None]}, schema={"x": pl.Float64})
    cases = [
        (X, y, np.linspace(0.3, 2, 80)),
        (X[:1], y[:1], None),
        (X[:9], ["a"] * 9, None),
        (blank, list("aab"), None),
    ]
    for table, labels, weights in [*cases, (*split_pair(1.5, 1.5), None)]:
        text = str(rw.steps(learner, table, labels, row=table[-1:], sample_weight=weights))
        assert not hasattr(learner, "model_")
        fitted = type(learner)(**learner.get_params(deep=False)).fit(table, labels, weights)
        assert f"The prediction is {fitted.predict(table[-1:])[0]}." in " ".join(text.split())
        assert not re.search(r"\bnan\b", text)


@pytest.mark.parametrize("learner", ["id3", "c45", "cart", "ripper", "naive-bayes", "bagging", "adaboost"])
def test_a_large_table_shows_its_first_steps_and_says_so(learner):
    result = rw.steps(learner, *mixed_table(0, 2000), max_steps=2)
    assert "Shown: the first 2 of" in str(result)
    assert len(str(result).splitlines()) < 400
    assert sum(isinstance(block, Heading) for block in result.blocks) < 10


@pytest.mark.parametrize("learner", ["id3", "cart", "naive-bayes"])
def test_markup_in_names_stays_text(learner):
    levels = [*AWKWARD[:4], "<script>alert(1)</script>", "a|b", "*x* _y_", "[a](b)", "<1@x.y>", "&amp;"]
    X, y = pl.DataFrame({"<i>": levels * 2}), ["<b>", "`#"] * 10
    result = rw.steps(learner, X, y)
    for page in (result.to_html(), MarkdownIt("commonmark").enable("table").render(result.to_markdown())):
        root = html.fromstring(page)
        assert not root.xpath("//b | //i | //em | //a | //script[contains(., 'alert')]")
        shown = [[cell.text_content() for cell in row] for row in root.xpath("//tbody/tr")]
        assert shown == [list(row) for block in result.blocks if isinstance(block, Table) for row in block.rows]


def test_clear_refusals(tmp_path):
    X, y = buys_computer()
    for learner in (rw.TANClassifier(), rw.CARTRegressor(), DecisionTreeClassifier()):
        with pytest.raises(rw.ParameterError, match=rf"{type(learner).__name__} has no worked steps.*id3"):
            rw.steps(learner, X, y)
    with pytest.raises(rw.DataError, match="Did you mean 'income'"):
        rw.steps("id3", X, y, row={"incom": "low"})
    with pytest.raises(rw.ParameterError, match=r"\.md"):
        rw.steps("id3", X, y).save(tmp_path / "steps.doc")


def test_a_subset_of_many_levels_is_cut_short():
    X, y = pl.DataFrame({"code": [f"level {n}" for n in range(400)] * 2}), [0, 1] * 400
    text = str(rw.steps(rw.CARTClassifier(prune=False), X, y))
    assert ", ...}" in text and len(text) < 5000
