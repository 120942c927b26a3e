"""The reason for each prediction, chosen among sentences that are written at export, in the words of ``explain``."""

from collections.abc import Sequence

import numpy as np

from rulewood.explain.reasons.sentences import ABSENT, because, cell_text, cost_notes, outcome_texts
from rulewood.explain.wording import condition_text, conjunction_text, level_label, name_text
from rulewood.export.lowering import Lowering, by_state, finite_logs
from rulewood.export.program import (
    AtLeast,
    Both,
    Choice,
    Constant,
    Expression,
    Lookup,
    Operation,
    Program,
    Ref,
    Test,
    combined,
    minus,
    total,
)
from rulewood.export.trees import Trees
from rulewood.models.condition import Condition, merged
from rulewood.models.decision import level_ties
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import CLASS, Network
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ExportError

_NOTHING = Constant("")


def reason(model: Model, program: Program) -> Expression:
    shape, schema = model.shape, model.schema
    if isinstance(shape, Forest) and program.outcome:
        leaves, paths = zip(*shape.paths(), strict=True)
        grounds = [because([conjunction_text(path, schema)] if path else []) for path in paths]
        return _fixed(model, program.outcome, shape.values[shape.child[list(leaves)]], grounds)
    if isinstance(shape, RuleSet) and program.outcome:
        return _fixed(model, program.outcome, shape.probabilities.copy(), _rule_texts(model, shape))
    if schema.classes and isinstance(shape, Forest) and shape.is_single_tree:
        return _Sentence(model, program).of_spreading_tree(shape)
    if isinstance(shape, RuleSet):
        return _Sentence(model, program).of_votes(shape)
    if isinstance(shape, Network) and shape.is_naive:
        return _Sentence(model, program).of_evidence(shape)
    raise ExportError(
        "SQL gives reasons for single trees, rules and naive Bayes. This model's reasons rank columns by contributions "
        "that are worked out for each row: export it without reasons, and get them from explain or predict --reasons."
    )


def _fixed(model: Model, key: Ref, outputs: Floats, grounds: list[str]) -> Expression:
    if model.schema.classes:
        level_ties(outputs)
    texts = outcome_texts(model, outputs) + np.array(grounds, dtype=object) + "." + cost_notes(model, outputs)
    return Lookup(key, list(map(Constant, texts)))


def _rule_texts(model: Model, shape: RuleSet) -> list[str]:
    numbered = enumerate(shape.rules[:-1], 1)
    texts = [f"{because([conjunction_text(merged(rule), model.schema)])} (rule {number})" for number, rule in numbered]
    return [*texts, because(["no other rule matches"] if texts else []) + " (the default rule)"]


class _Sentence:
    """For models whose class is known only once the row is scored. Classes are numbered from 1."""

    def __init__(self, model: Model, program: Program) -> None:
        self.model, self.program, self.lowering = model, program, Lowering(program, model.schema)
        self.shares = list(program.results.values())[1:]
        self.names = [level_label(name) for name in model.schema.class_names]
        self.choice = self._best(self.shares, model.costs)

    def _best(self, shares: list[Expression], costs: Floats | None = None) -> Ref:
        return self.program.define("choice", self.lowering.decision(shares, costs, range(1, len(shares) + 1)))

    def _whole(self, *grounds: Expression) -> Expression:
        parts = [Lookup(self.choice, list(map(Constant, self.names))), *grounds, Constant(".")]
        if self.model.costs is not None:
            likeliest = self._best(self.shares)
            moved = Lookup(likeliest, [Constant(f" Costs moved the decision from {name}.") for name in self.names])
            parts.append(Choice([(_equal(likeliest, self.choice), _NOTHING)], moved))
        return combined("join", parts)

    def of_spreading_tree(self, tree: Forest) -> Expression:
        trees, schema = Trees(tree, self.model.schema), self.model.schema
        paths: dict[int, tuple[Condition, ...]] = {0: ()}
        for node in np.flatnonzero(tree.split >= 0).tolist():
            for child, condition in zip(trees.children(node), trees.conditions(trees.split[node]), strict=True):
                paths[child] = merged((*paths[node], condition))

        def text(node: int) -> Constant:
            if tree.split[node] >= 0 and not trees.spreads_at(node):
                return _NOTHING
            tests = [conjunction_text(paths[node], schema)] if paths[node] else []
            if not trees.spreads_at(node):
                return Constant(because(tests))
            gap = trees.gap(node)
            missing = cell_text(schema.columns[gap.column], np.nan, ABSENT)
            tests.append(missing if gap.passes_no_value else f"{missing} or has no branch here")
            return Constant(f"{because(tests)}. The row spreads over the leaves below")

        texts = list(map(text, trees.nodes(0)))
        return self._whole(trees.outline(0, np.arange(len(texts)), texts, self.program))

    def of_votes(self, shape: RuleSet) -> Expression:
        """The strongest rule for the class, and the strongest against it."""
        assert shape.votes is not None
        *texts, default = _rule_texts(self.model, shape)
        labels = self.model.decide(shape.probabilities).tolist()
        backing: list[tuple[Test, Expression]] = []
        against: list[tuple[Test, Expression]] = []
        for rule in np.argsort(-shape.votes[:-1], kind="stable").tolist():
            conditions, label = shape.rules[rule], labels[rule]
            backing.append((Both([_equal(self.choice, label + 1), *conditions]), Constant(texts[rule])))
            differs = AtLeast(Operation("abs", (minus(self.choice, label + 1),)), 1)
            text = f". Against: a vote for {self.names[label]}{texts[rule]}"
            against.append((Both([differs, *conditions]), Constant(text)))
        if not backing:
            return self._whole(Constant(default))
        backing += [(Both(rule), Constant(" on balance")) for rule in shape.rules[:-1]]
        return self._whole(Choice(backing, Constant(default)), Choice(against, _NOTHING))

    def of_evidence(self, network: Network) -> Expression:
        """The columns that add most to the log odds against the nearest other class, and that take most from them."""
        numbered = enumerate(self.shares, 1)
        rival = self._best([Choice([(_equal(self.choice, number), -1.0)], share) for number, share in numbered])
        signs = self.lowering.defined(
            "sign",
            (
                Choice([(_equal(self.choice, number), 1.0), (_equal(rival, number), -1.0)], 0.0)
                for number in range(1, len(self.names) + 1)
            ),
        )
        leads, statements = [], []
        for terms, statement in self._evidence(network):
            products = (Operation("product", pair) for pair in zip(signs, terms, strict=True))
            leads.append(self.program.define("lead", total(products)))
            statements.append(statement)
        top, least = (self.program.define("lead", combined(end, [0.0, *leads])) for end in ("max", "min"))  # type: ignore[arg-type]

        def strongest(lead: str, tests: Sequence[Test], is_none: Test, none: str) -> Expression:
            arms = [(test, combined("join", [Constant(lead), s])) for test, s in zip(tests, statements, strict=True)]
            return Choice([(is_none, Constant(none)), *arms], _NOTHING)

        return self._whole(
            strongest(" because ", [AtLeast(lead, top) for lead in leads], AtLeast(0.005, top), " from the start"),
            strongest(", although ", [AtLeast(least, lead) for lead in leads], AtLeast(least, -0.005), ""),
        )

    def _evidence(self, network: Network) -> list[tuple[list[Expression], Expression]]:
        """For each column, its term in each class and a statement of its value."""
        schema, found = self.model.schema, []
        for table in network.members[0].tables:
            if table.child != CLASS:
                variable = network.variables[table.child]
                terms = [by_state(variable, logs, 0.0) for logs in finite_logs(table.log_probabilities).T.tolist()]
                texts = [condition_text(variable.condition(state), schema) for state in range(variable.n_states)]
                found.append((terms, by_state(variable, list(map(Constant, texts)), _NOTHING)))
        if normals := network.normals:
            for slot, name in enumerate(normals.names):
                found.append((self.lowering.densities(normals, slot), Constant(f"{name_text(name)} has this value")))
        return found


def _equal(left: Expression, right: Expression) -> Test:
    return Both([AtLeast(left, right), AtLeast(right, left)])
