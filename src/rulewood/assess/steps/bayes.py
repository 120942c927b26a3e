"""Naive Bayes: the counts as fractions, and one row's products with and without the Laplace correction."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import cast

import numpy as np

from rulewood.assess.blocks import Block, Heading, Table
from rulewood.assess.steps.lesson import Lesson, figure, over
from rulewood.explain.wording import value_text
from rulewood.learn.bayes.naive import count_naive_bayes, naive_bayes_from
from rulewood.learn.bayes.tables import smoothed_rows
from rulewood.models.network import CLASS, Network
from rulewood.models.normals import Normals
from rulewood.runtime.arrays import Floats

_LONGEST_FRACTION = 15
_Factor = tuple[str, list[str], list[Fraction | None]]
"""A name and, for each class, the factor as text and exactly."""


def naive_bayes_steps(lesson: Lesson) -> Iterator[Block]:
    estimator, data = lesson.estimator, lesson.data
    design = estimator.design(data)
    counts = count_naive_bayes(data, design, estimator.n_jobs)
    alpha = float(estimator.alpha) or 1.0
    plain, corrected = (cast("Network", naive_bayes_from(counts, design, data.schema, a).shape) for a in (0.0, alpha))
    values = lesson.values
    yield "Each class C scores P(C) x P(X | C), and P(X | C) is the product of one factor for each attribute."
    yield from _count_tables(lesson, plain)
    yield Heading("The row to classify")
    yield from lesson.introduce_row()
    yield Heading("Without correction", 3)
    yield from _products(lesson, plain, values, 0.0, 0.0)
    yield Heading("With the Laplace correction", 3)
    yield f"Add {alpha:g} to each count of an attribute, so that no factor is zero."
    yield from _products(lesson, corrected, values, alpha, 0.0)
    yield Heading("With the priors corrected too", 3)
    yield f"Some books, and Weka, also add {alpha:g} to each class's count."
    yield from _products(lesson, corrected, values, alpha, alpha, with_factors=False)
    yield Heading("Result")
    choice = int(lesson.model.decide(lesson.model.outputs(values))[0])
    own = "corrects the attributes' counts and not the priors" if estimator.alpha else "uses no correction"
    yield f"This model {own}. {lesson.verdict(choice)}"


def _counts_of(network: Network) -> dict[int, Floats]:
    """By variable, shape (n_states, n_classes)."""
    tables = network.members[0].tables
    return {table.child: cast("Floats", table.counts) for table in tables if table.child != CLASS}


def _count_tables(lesson: Lesson, network: Network) -> Iterator[Block]:
    totals, tables = lesson.data.class_totals, _counts_of(network)
    yield Heading("Counts")
    yield Table(["", *lesson.classes], [["P(C)", *(_share(total, totals.sum()) for total in totals)]])
    shown = list(tables.items())[: lesson.max_steps]
    for position, counts in shown:
        variable, sums = network.variables[position], counts.sum(axis=0)
        rows = [
            [f"P({lesson.where([variable.condition(state)])} | C)", *map(over, cells, sums)]
            for state, cells in enumerate(counts[: lesson.max_lines])
        ]
        yield Table([lesson.column_name(variable.column), *lesson.classes], rows)
        yield from lesson.cut_short(len(rows), len(counts), "values")
    yield from lesson.cut_short(len(shown), len(tables), "attributes")
    if network.normals is not None and network.normals.means.shape[2] == 1:
        normals = network.normals
        rows = [
            [f"{lesson.column_name(column)}: {title}", *(f"{value:.6g}" for value in numbers[slot, :, 0])]
            for slot, column in enumerate(normals.columns.tolist())
            for title, numbers in (("mean", normals.means), ("deviation", normals.deviations))
        ]
        yield from lesson.table(["normal densities", *lesson.classes], rows, "lines")
    if len(network.used_columns()) < len(lesson.data.usable_columns):
        unused = np.setdiff1d(lesson.data.usable_columns, network.used_columns())[: lesson.max_lines]
        yield f"Not used, having only one bin or level: {', '.join(map(lesson.column_name, unused))}."


def _share(part: float, whole: float) -> str:
    return f"{over(part, whole)} = {figure(part / whole)}"


def _fraction(part: float, whole: float) -> Fraction | None:
    return Fraction(float(part)) / Fraction(float(whole)) if whole else None


def _factors(lesson: Lesson, network: Network, values: Floats, alpha: float) -> Iterator[_Factor]:
    """A missing or unseen value has none."""
    states = network.variables.states(values)[:, 0]
    for position, counts in _counts_of(network).items():
        if (state := int(states[position])) >= 0:
            raised = counts + alpha
            shares = smoothed_rows(counts, np.array([len(counts)], np.int32), alpha)[state]
            pairs = list(zip(raised[state], raised.sum(axis=0), strict=True))
            texts = [f"{over(*pair)} = {figure(share)}" for pair, share in zip(pairs, shares, strict=True)]
            name = lesson.where([network.variables[position].condition(state)])
            yield f"P({name} | C)", texts, [_fraction(*pair) for pair in pairs]
    if network.normals is not None:
        yield from _densities(lesson, network.normals, values)


def _densities(lesson: Lesson, normals: Normals, values: Floats) -> Iterator[_Factor]:
    for slot, column in enumerate(normals.columns.tolist()):
        if not math.isnan(value := values[column, 0]):
            alone = replace(normals, **{name: field[slot : slot + 1] for name, field in vars(normals).items()})
            alone.add_log_densities(values, logs := np.zeros((1, lesson.data.n_classes)))
            name = (
                f"density({lesson.column_name(column)} = {value_text(value, lesson.data.schema.columns[column])} | C)"
            )
            yield name, [_from_log(log, None) for log in logs[0]], [None] * logs.size


def _products(
    lesson: Lesson, network: Network, values: Floats, alpha: float, prior_alpha: float, *, with_factors: bool = True
) -> Iterator[Block]:
    """The figures are the network's own scores; the fractions beside them are products of the counts."""
    factors, totals = list(_factors(lesson, network, values, alpha)), lesson.data.class_totals + prior_alpha
    log_cells = network.log_cells.copy()
    log_cells[0] = 0  # Without the prior, the score is the likelihood.
    likelihoods = replace(network, log_cells=log_cells).scores(values)[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        joints = likelihoods + np.log(totals / totals.sum())
        posteriors = joints - np.logaddexp.reduce(joints)
    products = [_product([factor[2][label] for factor in factors]) for label in range(len(totals))]
    scores = [_product([product, _fraction(n, totals.sum())]) for product, n in zip(products, totals, strict=True)]
    evidence = None if None in scores else sum(filter(None, scores))
    shown = factors[: lesson.max_lines] if with_factors else []
    rows = [[name, *texts] for name, texts, _ in shown]
    rows += [
        ["P(X | C)", *map(_from_log, likelihoods, products)],
        ["P(C)", *(_share(total, totals.sum()) for total in totals)],
        ["P(X | C) x P(C)", *(_from_log(log, None) for log in joints)],
    ]
    if is_possible := np.isfinite(joints).any():
        shares = [score / evidence if evidence and score is not None else None for score in scores]
        rows.append(["P(C | X)", *map(_from_log, posteriors, shares)])
    yield Table(["", *lesson.classes], rows)
    if with_factors:
        yield from lesson.cut_short(len(shown), len(factors), "factors")
    if is_possible:
        yield f"The most probable class is {lesson.classes[joints.argmax()]}."
    else:
        yield "Every class has a factor of zero, so the products cannot choose."


def _product(factors: list[Fraction | None]) -> Fraction | None:
    known = [factor for factor in factors if factor is not None]
    return math.prod(known, start=Fraction(1)) if len(known) == len(factors) else None


def _from_log(log: float, fraction: Fraction | None) -> str:
    """A product of many factors is too small for a float."""
    if log == -math.inf:
        return "0"
    power = math.floor(log / math.log(10))
    text = figure(math.exp(log)) if abs(power) < 200 else f"{math.exp(log - power * math.log(10)):.3f}e{power}"
    is_short = fraction is not None and 1 < fraction.denominator < 10**9 and len(str(fraction)) <= _LONGEST_FRACTION
    return f"{fraction} = {text}" if is_short else text
