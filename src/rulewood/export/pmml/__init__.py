"""Models as PMML 4.4.

A tree or list of rules in which each row ends at one place is a TreeModel. Anything else is a chain: TreeModels for the
parts that are trees, then the rest of the program as derived fields, since no standard model has our rule for ties.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import rulewood
from rulewood.export.conditions import input_columns, result_names, unused_name
from rulewood.export.lowering import Outcomes, lower, outcomes_of
from rulewood.export.outlines import Outline, joined
from rulewood.export.pmml.elements import DOUBLE, Fields, element, escaped
from rulewood.export.program import Both, Choice, Expression, Inference, Operation, Program, Ref, total
from rulewood.models.condition import Condition
from rulewood.models.decision import level_ties
from rulewood.models.model import Model
from rulewood.runtime.errors import ExportError, listing

_MAX_NESTING = 32
_LABEL_TYPES = {bool: "boolean", int: "integer", float: "double", str: "string"}
_NUMBER = (float, int)
_Leaf = Callable[[Any], tuple[str, str]]
"""From a choice's value to the text of its node before the predicate, and after it."""


def to_pmml(model: Model) -> str:
    document = _Document(model)
    outcomes = outcomes_of(model.shape, model.schema, Program(_MAX_NESTING))
    body = document.one_tree(outcomes) if outcomes else document.chain(lower(model, Program(_MAX_NESTING)))
    header = element("Header", element("Application", name="rulewood", version=rulewood.__version__))
    whole = element("PMML", header, document.dictionary(), body, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{whole}\n'


def _is_tree(value: Expression) -> bool:
    if isinstance(value, Outline):
        return all(isinstance(value.values[place], _NUMBER) for place in value.used())
    if not isinstance(value, Choice):
        return False
    for test, branch in value.arms:
        is_plain = type(test) is Condition or (type(test) is Both and all(type(t) is Condition for t in test.tests))
        if not (is_plain and (isinstance(branch, _NUMBER) or _is_tree(branch))):
            return False
    return isinstance(value.otherwise, _NUMBER) or _is_tree(value.otherwise)


def _terms(value: Expression) -> Iterator[Expression]:
    if isinstance(value, Operation) and value.name == "sum":
        for operand in value.operands:
            yield from _terms(operand)
    else:
        yield value


def _segmentation(method: str, models: Iterable[str]) -> str:
    segments = (element("Segment", "<True/>", model, id=number) for number, model in enumerate(models, 1))
    return element("Segmentation", *segments, multipleModelMethod=method)


class _Document:
    def __init__(self, model: Model) -> None:
        self.model, self.schema = model, model.schema
        self.fields = Fields(model.schema, input_columns(model))
        inputs, self.results = [column.name for column in self.fields.columns], result_names(model.schema)
        if clashes := [name for name in inputs if name in self.results or not name]:
            raise ExportError(f"A PMML input cannot be named {listing(clashes)}. Rename that column and train again.")
        self.target = unused_name(self.schema.target, [*inputs, *self.results])
        self.function = "regression" if self.schema.is_regression else "classification"
        self._scored = lru_cache(None, typed=True)(lambda score: (f'<Node score="{score}">\n', "\n</Node>"))
        self.target_type = DOUBLE
        if self.schema.classes:
            self.target_type = {"optype": "categorical", "dataType": _LABEL_TYPES[type(self.schema.classes[0])]}

    def dictionary(self) -> str:
        classes = (element("Value", value=name) for name in self.schema.class_names)
        target = element("DataField", *classes, name=self.target, **self.target_type)
        return element("DataDictionary", target, *self.fields.data_fields())

    def _schema(self, fields: Iterable[str], *, has_target: bool = False) -> str:
        target = [element("MiningField", name=self.target, usageType="target")] * has_target
        return element("MiningSchema", *target, *fields)

    def _used(self) -> list[str]:
        return [element("MiningField", name=name) for name in self.fields.uses]

    def _days(self) -> list[str]:
        days = list(self.fields.days())
        return [element("LocalTransformations", *days)] if days else []

    def _output(self, probabilities: Iterable[str]) -> str:
        prediction = element("OutputField", name="prediction", feature="predictedValue", **self.target_type)
        return element("Output", prediction, *probabilities)

    def _tree(self, whole: Expression, leaf: _Leaf, predicate: str = "<True/>") -> str:
        """A row follows the first child whose predicate is true."""
        if isinstance(whole, Choice):
            children = [self._tree(branch, leaf, self.fields.predicate(test)) for test, branch in whole.arms]
            return element("Node", predicate, *children, self._tree(whole.otherwise, leaf))
        if not isinstance(whole, Outline):
            return predicate.join(leaf(whole))
        self.fields.uses |= dict.fromkeys(self.fields.names[column] for column in whole.columns())
        parts = (
            whole.value_texts(lambda value: leaf(value)[0], "<Node>\n"),
            whole.test_texts(self.fields.predicate, "<True/>"),
            whole.value_texts(lambda value: leaf(value)[1], ""),
            whole.pick("\n", "\n</Node>\n"),
        )
        return f"<Node>\n{predicate}\n{joined(*parts)[:-1]}"

    def one_tree(self, outcomes: Outcomes) -> str:
        names, outputs = self.schema.class_names, outcomes.outputs
        if names:
            level_ties(outputs)
        scores = [names[choice] for choice in self.model.decide(outputs)] if names else outputs[:, 0].tolist()

        openings = [f'<ScoreDistribution value="{escaped(name)}" recordCount="' for name in names]

        @cache
        def leaf(number: int) -> tuple[str, str]:
            shares = zip(openings, outputs[number - 1].tolist(), strict=False)
            spread = "".join([f'{opening}{share}"/>\n' for opening, share in shares])
            return f'<Node id="leaf {number}" score="{escaped(scores[number - 1])}">\n', f"\n{spread}</Node>"

        probabilities = (
            element("OutputField", name=result, feature="probability", value=name, **DOUBLE)
            for result, name in zip(self.results[1:], names, strict=True)
        )
        head = self._schema(self.fields.mining_fields(), has_target=True), self._output(probabilities), *self._days()
        return element("TreeModel", *head, self._tree(outcomes.number, leaf), functionName=self.function)

    def chain(self, program: Program) -> str:
        segments, derived = [], {}
        results = [program.define("result", value) for value in program.results.values()]
        for definition in program.definitions:
            if isinstance(definition, Inference):
                raise ExportError(
                    "PMML has no portable way to sum missing values out of a network whose columns depend on each "
                    "other. Export this model to SQL, ONNX or Python, or use the learner naive-bayes."
                )
            name, terms = definition[0], list(_terms(definition[1]))
            trees, others = [term for term in terms if _is_tree(term)], [term for term in terms if not _is_tree(term)]
            if trees:
                segments.append(self._sum_of_trees(trees, trees_name := f"{name}_trees" if others else name))
            if others:
                derived[name] = total([Ref(trees_name), *others] if trees else others)
        segments.append(self._last(derived, results))
        head = self._schema(self.fields.mining_fields(), has_target=True), *self._days()
        return element("MiningModel", *head, _segmentation("modelChain", segments), functionName=self.function)

    def _sum_of_trees(self, trees: list[Expression], name: str) -> str:
        result = {"name": self.fields.own(name), "feature": "predictedValue", "isFinalResult": "false"}
        output = element("Output", element("OutputField", **result, **DOUBLE))
        members: list[str] = []
        used: dict[str, None] = {}
        for tree in trees:
            self.fields.uses = {}
            root = self._tree(tree, self._scored)
            head = [self._schema(self._used()), output][: 2 if len(trees) == 1 else 1]
            members.append(element("TreeModel", *head, root, functionName="regression"))
            used |= self.fields.uses
        if len(trees) == 1:
            return members[0]
        self.fields.uses = used
        parts = self._schema(self._used()), output, _segmentation("sum", members)
        return element("MiningModel", *parts, functionName="regression")

    def _last(self, derived: dict[str, Expression], results: list[Ref]) -> str:
        fields = self.fields
        fields.uses = {}
        defined = [
            element("DerivedField", fields.expression(v), name=fields.own(n), **DOUBLE) for n, v in derived.items()
        ]
        answer = fields.name_of(results[0])
        output = self._output(
            element("OutputField", fields.expression(value), name=name, feature="transformedValue", **DOUBLE)
            for name, value in zip(self.results[1:], results[1:], strict=True)
        )
        for name in derived:
            fields.uses.pop(fields.own(name), None)
        head = [self._schema(self._used(), has_target=True), output, element("LocalTransformations", *defined)]
        if self.schema.is_regression:
            table = element("RegressionTable", element("NumericPredictor", name=answer, coefficient=1), intercept=0)
            return element("RegressionModel", *head, table, functionName="regression")
        answers = (
            element("Node", element("SimplePredicate", field=answer, operator="equal", value=place), score=name)
            for place, name in enumerate(self.schema.class_names)
        )
        return element("TreeModel", *head, element("Node", "<True/>", *answers), functionName="classification")
