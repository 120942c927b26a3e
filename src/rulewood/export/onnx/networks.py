"""Bayes models in ONNX: each step of summing out is a sum over one axis of a tensor."""

from functools import cache, reduce

import numpy as np

from rulewood.export.buckets import Bucket, alignment, buckets_of
from rulewood.export.lowering import finite_logs, log_prior
from rulewood.export.onnx.graph import INT64, Graph
from rulewood.export.program import NEVER
from rulewood.models.network import Network
from rulewood.models.normals import Normals


def network_scores(graph: Graph, network: Network) -> str:
    summing = _Summing(graph, network)
    joints = [summing.joint(buckets_of(network, member)) for member in network.members]
    scores = joints[0]
    if len(joints) > 1:
        scores = _log_sum(graph, graph.op("Concat", *(graph.op("Unsqueeze", j, [1]) for j in joints), axis=1), 1)
    if network.normals is not None:
        scores = graph.op("Add", scores, _log_densities(graph, network.normals))
    if np.isinf(network.log_cells).any():
        impossible = graph.op("Less", graph.op("ReduceMax", scores, [1]), NEVER / 2)
        scores = graph.op("Where", impossible, log_prior(network), scores)
    return scores


def _log_sum(graph: Graph, logs: str, axis: int) -> str:
    return graph.op("ReduceLogSumExp", logs, [axis], keepdims=0)


class _Summing:
    """Every tensor has an axis for the rows, one for each variable, and one for the class."""

    def __init__(self, graph: Graph, network: Network) -> None:
        self.graph, self.variables = graph, network.variables
        self.state, self.evidence = cache(self._state), cache(self._evidence)

    def _state(self, position: int) -> str:
        """For each row its state, or the number of states if it is missing."""
        graph, variable = self.graph, self.variables[position]
        states = graph.cells[variable.column]
        if len(variable.edges):
            bins = graph.op("ReduceSum", graph.op("Cast", graph.op("Greater", states, variable.edges), to=INT64), [1])
            states = graph.op("Where", graph.op("IsNaN", states), variable.n_states, bins)
        return graph.op("Squeeze", states, [1])

    def _evidence(self, position: int, n_axes: int) -> str:
        """Along the last of ``n_axes`` variables: 0 for the states that agree with a row, and else ``NEVER``."""
        graph, n_states = self.graph, int(self.variables.n_states[position])
        states = graph.op("Unsqueeze", self.state(position), list(range(1, n_axes + 2)))
        agrees = graph.op("Equal", states, np.arange(n_states)[:, None])
        return graph.op("Where", graph.op("Or", agrees, graph.op("Equal", states, n_states)), 0.0, NEVER)

    def joint(self, buckets: list[Bucket]) -> str:
        graph = self.graph
        messages: list[str] = []
        for axes, logs, children in buckets:
            if axes and not children:  # The sums are known in advance.
                by_state = np.moveaxis(logs, -2, 0)
                table = np.concatenate([by_state, np.logaddexp.reduce(by_state, keepdims=True)])
                messages.append(graph.op("Gather", table, self.state(axes[-1])))
                continue
            terms = (self._aligned(messages[child], buckets[child].axes[:-1], axes) for child in children)
            start = graph.op("Add", logs, self.evidence(axes[-1], len(axes))) if axes else graph.repeated(logs)
            product = reduce(lambda left, right: graph.op("Add", left, right), terms, start)
            messages.append(_log_sum(graph, product, len(axes)) if axes else product)
        return messages[-1]

    def _aligned(self, message: str, variables: tuple[int, ...], axes: tuple[int, ...]) -> str:
        order, lacking = alignment(variables, axes)
        if order != sorted(order):
            message = self.graph.op("Transpose", message, perm=[0, *(place + 1 for place in order), len(order) + 1])
        return self.graph.op("Unsqueeze", message, [place + 1 for place in lacking]) if lacking else message


def _log_densities(graph: Graph, normals: Normals) -> str:
    cells = graph.op("Unsqueeze", graph.pick(graph.matrix, [graph.slots[c] for c in normals.columns.tolist()]), [2])
    offsets = graph.op("Sub", graph.op("Unsqueeze", cells, [3]), normals.means)
    distances = graph.op("Div", offsets, normals.deviations)
    halves = graph.op("Mul", graph.op("Mul", distances, distances), 0.5)
    logs = _log_sum(graph, graph.op("Sub", finite_logs(normals.log_peaks), halves), 3)
    return graph.op("ReduceSum", graph.op("Where", graph.op("IsNaN", cells), 0.0, logs), [1], keepdims=0)
