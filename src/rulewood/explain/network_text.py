"""Bayes classifiers and Bayesian networks as text: their arcs, then their tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, product

import numpy as np

from rulewood.explain.wording import counted, level_label, name_text, value_text
from rulewood.models.beliefs import Beliefs
from rulewood.models.model import Model
from rulewood.models.network import CLASS, Network, Table
from rulewood.models.normals import Normals
from rulewood.models.variables import Variable
from rulewood.runtime.arrays import Floats
from rulewood.table.schema import Schema

_WIDEST_LABEL = 48  # One long name should not push every line's numbers to the right.


def state_names(variable: Variable, schema: Schema) -> list[str]:
    """A category's levels, or bins in the form ``<=2``, ``2..5`` (above 2 and at most 5) and ``>5``."""
    column = schema.columns[variable.column]
    if column.is_category:
        return list(column.levels)
    edges = [value_text(edge, column) for edge in variable.edges.tolist()]
    return (
        [f"<={edges[0]}", *(f"{low}..{high}" for low, high in pairwise(edges)), f">{edges[-1]}"] if edges else ["any"]
    )


def network_lines(model: Model, network: Network, max_lines: int | None) -> Iterator[str]:
    schema, words = model.schema, _Words(model.schema, network.variables)
    yield (
        f"{model.learner} for {name_text(schema.target)}: {counted(len(network.used_columns()), 'column')}, "
        f"{counted(*_entries(network))}, {counted(model.totals.sum(), 'training row')}"
    )
    sections: list[Iterable[str]] = []
    if len(network.weights) > 1:
        sections.append(_member_lines(network, words))
    elif not network.is_naive:
        sections.append(_arc_lines(network.arcs(), words))
    shown = {(table.child, table.parents): table for member in network.members for table in member.tables}
    sections += [_table_lines(table, words) for table in shown.values()]
    if network.normals is not None:
        sections += [_density_lines(network.normals, slot, words) for slot in range(len(network.normals.names))]
    yield from _within(sections, max_lines)


def belief_lines(model: Model, beliefs: Beliefs, max_lines: int | None) -> Iterator[str]:
    words, order = _Words(model.schema, beliefs.variables), beliefs.family[:, 0].tolist()
    arcs = [(parent, child) for child in order for parent in beliefs.parents(child)]
    sizes = counted(len(order), "variable"), counted(len(arcs), "arc"), counted(*_entries(beliefs))
    yield f"{model.learner}: {', '.join(sizes)}"
    tables = [words.conditional(child, beliefs.parents(child), beliefs.table(child)) for child in order]
    yield from _within([_arc_lines(arcs, words), *tables] if arcs else tables, max_lines)


def _entries(shape: Network | Beliefs) -> tuple[int, str, str]:
    return shape.size()[0], "table entry", "table entries"


def _within(sections: Iterable[Iterable[str]], max_lines: int | None) -> Iterator[str]:
    lines = chain.from_iterable(chain([""], section) for section in sections)
    yield from islice(lines, max_lines)
    if next(lines, None) is not None:
        yield from ("", "Cut to fit: the remaining lines are not shown.")


class _Words:
    """Names and states by variable, with the class last, so that ``CLASS`` finds it."""

    def __init__(self, schema: Schema, variables: Iterable[Variable]) -> None:
        self.schema, self.variables = schema, list(variables)
        self.names = [name_text(name) for name in (*(schema.names[v.column] for v in self.variables), schema.target)]

    def states(self, variable: int) -> list[str]:
        if variable == CLASS:
            return [level_label(name) for name in self.schema.class_names]
        names = state_names(self.variables[variable], self.schema)
        return names if len(self.variables[variable].edges) else [level_label(name) for name in names]

    def title(self, child: int, parents: Sequence[int]) -> str:
        given = ", ".join(self.names[parent] for parent in parents)
        return f"P({self.names[child]} | {given})" if given else f"P({self.names[child]})"

    def conditional(self, child: int, parents: Sequence[int], table: Floats) -> Iterator[str]:
        """A line for each setting of the parents, and a column for each of the child's states."""
        labels = map(", ".join, product(*map(self.states, parents)))
        width = sum(max(map(len, self.states(parent))) + 2 for parent in parents)
        rows = zip(labels, map(_shares, table.reshape(-1, table.shape[-1])), strict=True)
        yield from _grid(self.title(child, parents), self.states(child), rows, width)


def _shares(probabilities: Floats) -> list[str]:
    return [f"{share:.4f}" if share >= 1e-3 or share == 0 else f"{share:.1e}" for share in probabilities.tolist()]


def _grid(
    title: str, heads: Sequence[str], rows: Iterable[tuple[str, list[str]]], width: int, cell: int = 7
) -> Iterator[str]:
    width, widths = min(_WIDEST_LABEL, max(len(title), width + 2)), [max(cell, len(head)) for head in heads]
    for place, (label, cells) in enumerate(chain([(title, list(heads))], rows)):
        if not place and len(title) > width:
            yield title
            label = ""
        yield ("  " * bool(place) + label).ljust(width) + "".join(
            f"  {text:>{size}}" for text, size in zip(cells, widths, strict=True)
        )


def _arc_lines(arcs: Iterable[tuple[int, int]], words: _Words) -> Iterator[str]:
    parents: dict[int, list[str]] = {}
    for parent, child in arcs:
        parents.setdefault(child, []).append(words.names[parent])
    yield "Arcs"
    for child, names in parents.items():
        yield f"  {words.names[child]} <- {', '.join(names)}"


def _member_lines(network: Network, words: _Words) -> Iterator[str]:
    yield f"The weighted mean of {len(network.weights):,} networks. In each, one column is a parent of the others:"
    for member in network.members:
        parents = dict.fromkeys(words.names[parent] for table in member.tables for parent in table.parents)
        yield f"  {member.weight:.4f}  {', '.join(parents)}"


def _table_lines(table: Table, words: _Words) -> Iterator[str]:
    """A table that depends on the class has a column for each class, so that a line shows which one a state favours."""
    cells = np.exp(table.log_probabilities)
    if not table.given_class:
        yield from words.conditional(table.child, table.parents, cells if table.child == CLASS else cells[..., 0])
        return
    own, others = words.states(table.child), [words.states(parent) for parent in table.parents]
    labels = (f"{state} | {', '.join(setting)}" if setting else state for *setting, state in product(*others, own))
    width = sum(max(map(len, states)) + 2 for states in (own, *others))
    rows = zip(labels, map(_shares, cells.reshape(-1, cells.shape[-1])), strict=True)
    yield from _grid(words.title(table.child, [*table.parents, CLASS]), words.states(CLASS), rows, width)


def _density_lines(normals: Normals, slot: int, words: _Words) -> Iterator[str]:
    column = words.schema.columns[normals.columns[slot]]
    shares, means, deviations = normals.shares[slot], normals.means[slot], normals.deviations[slot]
    mean = (shares * means).sum(axis=1)
    spread = np.hypot.reduce(np.sqrt(shares) * np.hypot(deviations / 2, means / 2 - mean[:, None] / 2), axis=1) * 2
    is_number, unit = column.kind == "number", {"number": "", "date": ", days"}.get(column.kind, ", microseconds")
    rows = [
        ("mean", [f"{value:.6g}" if is_number else value_text(value, column) for value in mean.tolist()]),
        (f"deviation{unit}", [f"{value:.6g}" for value in spread.tolist()]),
    ]
    if shares.shape[1] > 1:
        rows.append(("kernels", [str(n_kernels) for n_kernels in np.count_nonzero(shares, axis=1)]))
    title = f"{name_text(column.name)} | {words.names[CLASS]}: {'normal' if shares.shape[1] == 1 else 'kernel density'}"
    yield from _grid(
        title, words.states(CLASS), rows, len(rows[1][0]), max(len(text) for _, texts in rows for text in texts)
    )
