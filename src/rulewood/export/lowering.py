"""Each model shape as a program."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulewood.export.conditions import result_names
from rulewood.export.program import (
    NEVER,
    AtLeast,
    Both,
    Cell,
    Choice,
    Constant,
    Expression,
    Inference,
    Lookup,
    Operation,
    Program,
    Ref,
    Test,
    combined,
    exp,
    minus,
    times,
    total,
)
from rulewood.export.trees import Trees
from rulewood.models.beliefs import Beliefs
from rulewood.models.committee import Committee
from rulewood.models.condition import Condition, is_missing
from rulewood.models.decision import TIE, level_ties, merit_matrix
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import CLASS, Network
from rulewood.models.normals import Normals
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import Shape
from rulewood.models.variables import Variable
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ExportError
from rulewood.runtime.threads import checkpoint
from rulewood.table.schema import Schema


class Outcomes(NamedTuple):
    """A model in which each row ends at one leaf or rule."""

    number: Expression
    """That leaf or rule, from 1 in reading order."""
    outputs: Floats
    """One row for each number."""


def outcomes_of(shape: Shape, schema: Schema, program: Program) -> Outcomes | None:
    if isinstance(shape, RuleSet) and shape.votes is None:
        arms = [(Both(rule), number) for number, rule in enumerate(shape.rules[:-1], 1)]
        return Outcomes(Choice(arms, shape.n_rules) if arms else 1, shape.probabilities.copy())
    if isinstance(shape, Forest) and shape.is_single_tree and not (trees := Trees(shape, schema)).spreads(0):
        leaves, numbers = trees.leaves(0), np.zeros(len(shape.split), np.int64)
        numbers[leaves] = np.arange(1, len(leaves) + 1)
        return Outcomes(trees.outline(0, numbers, range(len(leaves) + 1), program), shape.values[shape.child[leaves]])
    return None


def lower(model: Model, program: Program) -> Program:
    """Fill an empty program, whose results are then the prediction and each class's probability."""
    schema = model.schema
    labels = [Constant(label) for label in schema.classes]
    if outcomes := outcomes_of(model.shape, schema, program):
        key = program.define("rule" if isinstance(model.shape, RuleSet) else "leaf", outcomes.number)
        program.outcome = key
        results: list[Expression] = []
        if labels:
            level_ties(outcomes.outputs)
            results.append(Lookup(key, [labels[choice] for choice in model.decide(outcomes.outputs)]))
        results += _lookups(key, outcomes.outputs)
    else:
        lowering = Lowering(program, schema)
        results = lowering.outputs(model.shape)
        if labels:
            results = lowering.defined("p", results)
            results = [lowering.decision(results, model.costs, labels), *results]
    program.results = dict(zip(result_names(schema), results, strict=True))
    return program


def by_state(variable: Variable, values: Sequence[Expression], if_missing: Expression) -> Expression:
    """The value for a row's level or bin."""
    if not len(variable.edges):
        return Choice([(variable.condition(state), value) for state, value in enumerate(values)], if_missing)
    edges = [*variable.edges.tolist(), math.inf]
    return Choice([(Condition(variable.column, at_most=e), v) for e, v in zip(edges, values, strict=True)], if_missing)


def finite_logs(logs: Floats) -> Floats:
    return np.maximum(logs, NEVER)


def log_prior(network: Network) -> Floats:
    with np.errstate(divide="ignore"):
        return finite_logs(np.log(network.prior))


def kernels(normals: Normals, slot: int, label: int) -> list[tuple[float, float, float]]:
    """The log of the peak, the mean and the deviation of each kernel of one column's density in one class."""
    parts = zip(*(a[slot, label].tolist() for a in (normals.shares, normals.means, normals.deviations)), strict=True)
    return [
        (math.log(share) - math.log(deviation) - math.log(2 * math.pi) / 2, mean, deviation)
        for share, mean, deviation in parts
        if share > 0
    ]


def unknown_shape(shape: Shape) -> ExportError:
    if isinstance(shape, Beliefs):
        return ExportError("This network has no class to predict. Use query on it, or train the learner bayes-net.")
    return ExportError(
        "This model holds an estimator from another library, which rulewood cannot export "
        f"({type(shape).__name__}). Train it with one of rulewood's own learners inside."
    )


def _lookups(key: Ref, table: Floats) -> list[Expression]:
    return [Lookup(key, values) if len(set(values)) > 1 else values[0] for values in table.T.tolist()]


class Lowering:
    def __init__(self, program: Program, schema: Schema) -> None:
        self.program, self.schema = program, schema

    def outputs(self, shape: Shape) -> list[Expression]:
        if isinstance(shape, Forest):
            return self._forest(shape)
        if isinstance(shape, Network):
            return self._network(shape)
        if isinstance(shape, Committee):
            return self._committee(shape)
        if outcomes := outcomes_of(shape, self.schema, self.program):
            return _lookups(self.program.define("rule", outcomes.number), outcomes.outputs)
        if isinstance(shape, RuleSet):
            return self._voting_rules(shape)
        raise unknown_shape(shape)

    def defined(self, stem: str, expressions: Iterable[Expression]) -> list[Expression]:
        return [self.program.define(stem, expression) for expression in expressions]

    def decision(self, shares: list[Expression], costs: Floats | None, answers: Sequence[Expression]) -> Expression:
        merits = shares
        if costs is not None:
            merits = self.defined("merit", (total(map(times, f, shares)) for f in merit_matrix(costs).T.tolist()))
        bar = self.program.define("best", minus(combined("max", merits), TIE))
        return Choice([(AtLeast(merit, bar), answer) for merit, answer in zip(merits, answers, strict=True)], None)

    def _add_up(self, start: Sequence[Expression], parts: Iterable[tuple[int, list[Expression]]]) -> list[Expression]:
        """Add each part's terms to the sums from its offset on. Subtotals bound how many definitions are in use."""
        sums, mark = [[first] for first in start], self.program.n_names
        for offset, terms in parts:
            checkpoint()
            for place, term in enumerate(terms, offset):
                sums[place].append(term)
            if self.program.n_names - mark > self.program.max_width:
                sums = [[subtotal] for subtotal in self.defined("subtotal", map(total, sums))]
                self.program.breaks.add(len(self.program.definitions))
                mark = self.program.n_names
        return list(map(total, sums))

    def _forest(self, forest: Forest) -> list[Expression]:
        trees = Trees(forest, self.schema)
        parts = ((offset, self._tree(trees, tree)) for tree, offset in enumerate(forest.first_score.tolist()))
        scores = self._add_up(forest.bias.tolist(), parts)
        if forest.link == "identity":
            return scores
        return self._softmax([0.0, *scores] if forest.link == "logistic" else scores)

    def _tree(self, trees: Trees, tree: int) -> list[Expression]:
        if trees.spreads(tree):
            sums = trees.distinct_values(tree)[1].sum(axis=1) if trees.forest.values.shape[1] == 2 else None
            if sums is None or np.ptp(sums) > 1e-14 * sums[0] or trees.forest.link != "identity":
                return trees.blend(tree, self.program)
            second = self.program.define("second", *trees.blend(tree, self.program, 1))  # The first is the rest.
            return [Operation("abs", (minus(float(sums[0]), second),)), second]
        numbers, values = trees.distinct_values(tree)
        if values.shape[1] == 1:
            return [trees.outline(tree, numbers, values[:, 0].tolist(), self.program)]
        leaf = trees.outline(tree, numbers, range(1, len(values) + 1), self.program)
        return _lookups(self.program.define("leaf", leaf), values)

    def _softmax(self, scores: Iterable[Expression]) -> list[Expression]:
        scores = [score if isinstance(score, float) else self.program.define("score", score) for score in scores]
        top = self.program.define("top", combined("max", scores))
        return self._normalised(self.defined("odds", (exp(minus(score, top)) for score in scores)))

    def _normalised(self, amounts: list[Expression]) -> list[Expression]:
        whole = self.program.define("total", total(amounts))
        return [Operation("divide", (amount, whole)) for amount in amounts]

    def _voting_rules(self, shape: RuleSet) -> list[Expression]:
        assert shape.votes is not None
        default = shape.probabilities[-1].tolist()

        def ballots() -> Iterable[tuple[int, list[Expression]]]:
            for rule, vote, shares in zip(shape.rules[:-1], shape.votes, shape.probabilities, strict=False):  # type: ignore[arg-type]
                cast = self.program.define("vote", Choice([(Both(rule), float(vote))], 0.0))
                yield 0, [cast, *(times(share, cast) for share in shares.tolist())]

        votes, *sums = self.defined("votes", self._add_up([0.0] * (len(default) + 1), ballots()))
        return [
            Choice([(AtLeast(0.0, votes), share)], Operation("divide", (amount, votes)))
            for amount, share in zip(sums, default, strict=True)
        ]

    def _network(self, network: Network) -> list[Expression]:
        scores: list[Expression]
        if network.is_naive:
            scores = list(map(total, zip(*self._naive_terms(network), strict=True)))
        else:
            names = [self.program.name("joint") for _ in network.prior]
            self.program.definitions.append(Inference(network, names))
            scores = list(map(Ref, names))
        if (normals := network.normals) is not None:
            parts = ((0, self.densities(normals, slot)) for slot in range(len(normals.columns)))
            scores = list(map(total, zip(scores, self._add_up([0.0] * len(scores), parts), strict=True)))
        if np.isinf(network.log_cells).any():
            scores = self.defined("score", scores)
            impossible = AtLeast(NEVER / 2, self.program.define("top", combined("max", scores)))
            scores = [Choice([(impossible, p)], s) for p, s in zip(log_prior(network).tolist(), scores, strict=True)]
        return self._softmax(scores)

    def _naive_terms(self, network: Network) -> Iterable[list[Expression]]:
        for table in network.members[0].tables:
            by_class = finite_logs(table.log_probabilities).T.tolist()
            variable = None if table.child == CLASS else network.variables[table.child]
            yield by_class if variable is None else [by_state(variable, logs, 0.0) for logs in by_class]

    def densities(self, normals: Normals, slot: int) -> list[Expression]:
        """``predict`` refuses an infinite value, which has no density. Here its row gets no result."""
        column = int(normals.columns[slot])
        special: list[tuple[Test, Expression]] = [
            (is_missing(column, is_category=False), 0.0),
            (AtLeast(Operation("abs", (Cell(column),)), np.finfo(np.float64).max.item()), None),
        ]
        densities: list[Expression] = []
        for label in range(len(self.schema.classes)):
            logs = [_log_normal(Cell(column), *kernel) for kernel in kernels(normals, slot, label)]
            density = logs[0]
            if len(logs) > 1:
                top = self.program.define("top", Choice(special, Operation("max", logs)))
                density = total([top, Operation("ln", (total(exp(minus(log, top)) for log in logs),))])
            densities.append(Choice(special, density))
        return densities

    def _committee(self, committee: Committee) -> list[Expression]:
        shares = committee.shares.tolist()
        if committee.combine == "median":
            return [self._median([self.program.define("m", self.outputs(m)[0]) for m in committee.members], shares)]

        def ballots() -> Iterable[tuple[int, list[Expression]]]:
            for member, share in zip(committee.members, shares, strict=True):
                outputs = self.outputs(member)
                if committee.combine == "mean":
                    yield 0, [times(share, output) for output in outputs]
                else:
                    choice = self.decision(self.defined("p", outputs), None, range(1, len(outputs) + 1))
                    yield 0, _lookups(self.program.define("vote", choice), share * np.eye(len(outputs)))

        return self._add_up([0.0] * self.schema.n_outputs, ballots())

    def _median(self, predictions: list[Ref], shares: list[float]) -> Expression:
        top = self.program.define("top", combined("max", predictions))
        candidates: list[Expression] = []
        for mine in predictions:
            below = (Choice([(AtLeast(mine, other), s)], 0.0) for other, s in zip(predictions, shares, strict=True))
            candidates.append(Choice([(AtLeast(total(below), 0.5 - TIE), mine)], top))
        return combined("min", candidates)


def _log_normal(value: Expression, peak: float, mean: float, deviation: float) -> Expression:
    offset = minus(value, mean)
    if abs(mean) < 1e-100 * deviation:  # Only then can the offset be so small that its square underflows.
        offset = Operation("max", (Operation("abs", (offset,)), 1e-100 * deviation))
    distance = Operation("divide", (offset, deviation))
    return minus(peak, Operation("product", (distance, distance, 0.5)))
