import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from rulewood.models.condition import Condition
from tests.support import buys_computer, mixed_table, split_pair


def test_the_textbook_tree_as_text():
    assert rw.ID3Classifier().fit(*buys_computer()).describe().splitlines()[:9] == [
        "ID3Classifier for buys_computer: 5 leaves, 14 training rows",
        "",
        "age = 31..40: yes (4 rows)",
        "age = <=30",
        "|   student = no: no (3 rows)",
        "|   student = yes: yes (2 rows)",
        "age = >40",
        "|   credit_rating = excellent: no (2 rows)",
        "|   credit_rating = fair: yes (3 rows)",
    ]


def test_levels_that_an_earlier_test_ruled_out_are_not_listed():
    assert "|   |   age = <=30: no (3 rows)" in rw.CARTClassifier(prune=False).fit(*buys_computer()).describe()


def test_a_cut_between_days_prints_as_a_date():
    model = rw.CARTClassifier().fit(*split_pair(dt.date(2024, 3, 1), dt.date(2024, 3, 2)))
    assert model.rules()["rule"].to_list() == ["x <= 2024-03-01", "x > 2024-03-01"]


def test_a_cut_beyond_the_calendar_prints_as_its_day_number():
    X, y = split_pair(4_000_000, 6_000_000)
    model = rw.CARTClassifier().fit(X.cast(pl.Date), y)
    assert model.rules()["rule"][0] == "x <= 5000000"
    assert "5000000" in model.to_sql()


def test_a_large_tree_is_cut_to_fit_and_says_so():
    text = rw.CARTClassifier(prune=False).fit(*mixed_table(0)).describe(max_lines=12)
    assert len(text.splitlines()) <= 17
    assert "leaves are not shown" in text


@pytest.mark.parametrize("kind", [rw.ID3Classifier, rw.CARTClassifier])
def test_each_row_meets_the_conditions_of_exactly_the_leaf_that_predicts_it(kind):
    model = kind().fit(*mixed_table(0))
    X, _ = mixed_table(1, gaps=0.3)
    tree, values = model.model_.shape, model.model_.encode(X).values
    total = np.zeros((len(X), 3))
    for leaf, path in tree.paths():
        total[np.all([condition.holds(values[condition.column]) for condition in path], axis=0)] += tree.values[
            tree.child[leaf]
        ]
    assert_allclose(total, model.predict_proba(X))


@pytest.mark.parametrize("kind", [rw.C45Classifier, rw.CARTClassifier])
def test_rules_measured_on_the_training_table_equal_the_stored_figures(kind):
    X, y = mixed_table(0)
    model = kind().fit(X.to_pandas(), y)
    pd.testing.assert_frame_equal(model.rules(), model.rules(X.to_pandas(), y))
    assert model.rules(X, y)["coverage"].sum() == pytest.approx(1)


_BOUND = st.none() | st.sampled_from([-np.inf, 0.0, 1.0, 2.0, np.inf])
_ORDERED = st.builds(Condition, st.just(0), _BOUND, _BOUND, or_missing=st.booleans())
_LEVELS = st.sets(st.integers(0, 3)).map(lambda codes: tuple(sorted(codes)))
_CATEGORY = st.builds(Condition, st.just(0), levels=_LEVELS, negated=st.booleans(), or_missing=st.booleans())


@given(st.tuples(_ORDERED, _ORDERED) | st.tuples(_CATEGORY, _CATEGORY))
def test_two_conditions_merge_into_their_conjunction(pair):
    cells = np.array([0, 1, 2, 3, np.nan, -np.inf, np.inf])
    assert_array_equal((pair[0] & pair[1]).holds(cells), pair[0].holds(cells) & pair[1].holds(cells))
