"""Any model as an ONNX graph in double precision. This package needs the extra ``onnx``."""

from functools import reduce

import numpy as np
from onnx import helper

import rulewood
from rulewood.export.conditions import input_columns
from rulewood.export.lowering import unknown_shape
from rulewood.export.onnx.forests import forest_scores
from rulewood.export.onnx.graph import DOUBLE, ML, Graph
from rulewood.export.onnx.networks import network_scores
from rulewood.models.committee import Committee
from rulewood.models.decision import TIE, merit_matrix
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ExportError, listing

_MOST_BYTES = 2**31 - 1  # Of any protocol buffer.


def to_onnx(model: Model) -> bytes:
    schema, columns = model.schema, input_columns(model)
    if clashes := [schema.names[at] for at in columns if schema.names[at] in ("", "prediction", "probabilities")]:
        raise ExportError(f"An ONNX input cannot be named {listing(clashes)}. Rename that column and train again.")
    graph = Graph(schema, columns)
    outputs = _outputs(graph, model.shape)
    if schema.is_regression:
        results = [helper.make_tensor_value_info("prediction", DOUBLE, ["rows"])]
        graph.op("Squeeze", outputs, [1], output="prediction")
    else:
        kind = helper.np_dtype_to_tensor_dtype(schema.class_array.dtype)
        results = [
            helper.make_tensor_value_info("prediction", kind, ["rows"]),
            helper.make_tensor_value_info("probabilities", DOUBLE, ["rows", len(schema.classes)]),
        ]
        graph.op("Gather", schema.class_array, _decision(graph, outputs, model.costs), output="prediction")
        graph.op("Identity", outputs, output="probabilities")
    if sum(part.ByteSize() for part in (*graph.nodes, *graph.constants)) > _MOST_BYTES:
        raise ExportError("This model is over ONNX's limit of 2 GiB. Train a smaller one.")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 5)]
    whole = helper.make_graph(graph.nodes, model.learner or "model", graph.inputs, results, graph.constants)
    producer = {"producer_name": "rulewood", "producer_version": rulewood.__version__}
    return helper.make_model(whole, opset_imports=opsets, ir_version=10, **producer).SerializeToString()


def _outputs(graph: Graph, shape: Shape) -> str:
    if isinstance(shape, Forest):
        scores = forest_scores(graph, shape)
        if shape.link == "logistic":
            scores = graph.op("Concat", graph.repeated([0.0]), scores, axis=1)
        return scores if shape.link == "identity" else graph.op("Softmax", scores, axis=1)
    if isinstance(shape, Network):
        return graph.op("Softmax", network_scores(graph, shape), axis=1)
    if isinstance(shape, RuleSet):
        return _rules(graph, shape)
    if isinstance(shape, Committee):
        return _committee(graph, shape)
    raise unknown_shape(shape)


def _decision(graph: Graph, shares: str, costs: Floats | None) -> str:
    merits = shares if costs is None else graph.op("MatMul", shares, merit_matrix(costs))
    bar = graph.op("Sub", graph.op("ReduceMax", merits, [1]), TIE)
    return graph.first_true(graph.op("GreaterOrEqual", merits, bar))


def _rules(graph: Graph, shape: RuleSet) -> str:
    conditions = [condition for rule in shape.rules for condition in rule]
    if not conditions:
        return graph.repeated(shape.probabilities[0])
    passed = graph.gates(conditions, [0.0] * len(conditions), [None] * len(conditions))
    so_far = graph.op("CumSum", graph.op("Concat", graph.repeated([0.0]), passed, axis=1), 1)
    lengths = np.array([len(rule) for rule in shape.rules])
    ends = np.cumsum(lengths)
    n_passed = graph.op("Sub", graph.pick(so_far, ends), graph.pick(so_far, ends - lengths))
    matches = graph.op("Equal", n_passed, lengths.astype(np.float64))
    if shape.votes is None:
        return graph.op("Gather", shape.probabilities, graph.first_true(matches))
    votes = graph.op("Mul", graph.number(matches), np.append(shape.votes[:-1], 0))
    whole = graph.op("ReduceSum", votes, [1])
    shares = graph.op("Div", graph.op("MatMul", votes, shape.probabilities), whole)
    return graph.op("Where", graph.op("Greater", whole, 0.0), shares, shape.probabilities[-1])


def _committee(graph: Graph, committee: Committee) -> str:
    outputs = [_outputs(graph, member) for member in committee.members]
    if committee.combine == "median":
        predictions = graph.op("Concat", *outputs, axis=1)
        below = graph.op("GreaterOrEqual", *(graph.op("Unsqueeze", predictions, [axis]) for axis in (2, 1)))
        reached = graph.op("GreaterOrEqual", graph.op("MatMul", graph.number(below), committee.shares), 0.5 - TIE)
        return graph.op("ReduceMin", graph.op("Where", reached, predictions, np.inf), [1])
    if committee.combine == "vote":
        ballots = graph.constant(np.eye(graph.schema.n_outputs))
        outputs = [graph.op("Gather", ballots, _decision(graph, shares, None)) for shares in outputs]
    terms = (graph.op("Mul", output, share) for output, share in zip(outputs, committee.shares, strict=True))
    return reduce(lambda left, right: graph.op("Add", left, right), terms)
