"""The ways to come by a ``BayesianNetwork``'s model: written tables, BIF nodes, a table's columns or a classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rulewood.learn.bayes.discretise import learn_edges, with_edges
from rulewood.models.beliefs import Beliefs
from rulewood.models.elimination import check_table_sizes
from rulewood.models.model import Model
from rulewood.models.network import CLASS, Network
from rulewood.models.variables import Variable, Variables
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ParameterError, RulewoodError, listing, notice, suggestion
from rulewood.table.bif import Node
from rulewood.table.cells import storage_of
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import encode_training, positions_of
from rulewood.table.frames import as_frame
from rulewood.table.schema import Column, Schema, Storage, level_text

_ROUNDING = 0.011  # 0.33, 0.33, 0.33 is meant to add up to 1.
_FEW_VALUES = 12


def as_model(schema: Schema, beliefs: Beliefs, n_rows: float = 1.0) -> Model:
    return Model("BayesianNetwork", replace(schema, target="", classes=()), beliefs, np.array([float(n_rows)]))


def model_of_nodes(nodes: Sequence[Node], storages: Mapping[str, Storage]) -> Model:
    position = {node.name: place for place, node in enumerate(nodes)}
    columns = tuple(Column(node.name, "category", storages.get(node.name, "text"), node.states) for node in nodes)
    variables = Variables.of(Variable(place, len(node.states), np.empty(0)) for place, node in enumerate(nodes))
    parents = [[position[parent] for parent in node.parents] for node in nodes]
    tables = [_checked_table(node, [nodes[parent] for parent in own]) for node, own in zip(nodes, parents, strict=True)]
    return as_model(Schema(columns), Beliefs.of(variables, parents, tables, list(position)))


def _checked_table(node: Node, parents: Sequence[Node]) -> Floats:
    sums = node.table.sum(axis=-1, keepdims=True)
    if not (good := np.abs(sums - 1) <= _ROUNDING).all():
        setting = np.unravel_index(good.argmin(), good.shape)
        given = ", ".join(
            f"{parent.name}={parent.states[state]!r}" for parent, state in zip(parents, setting, strict=False)
        )
        problem = (
            "are not given. Add them" if np.isnan(sums[setting]) else f"add up to {sums[setting]:.6g}. Make that 1"
        )
        raise DataError(f"The probabilities of {node.name!r}{' for ' + given if given else ''} {problem}.")
    return node.table / np.where(np.abs(sums - 1) < 1e-13, 1, sums)


def model_of_written(tables: Any, parents: Any) -> Model:
    if not (isinstance(tables, Mapping) and tables and all(isinstance(name, str) for name in tables)):
        raise ParameterError(
            "tables must map each variable's name to its probabilities, as in {'rain': {'yes': 0.2, 'no': 0.8}}."
        )
    parents = _written_parents(parents, list(tables))
    rows = {name: _written_rows(name, table, len(parents[name])) for name, table in tables.items()}
    states = {name: list(dict.fromkeys(state for row in own.values() for state in row)) for name, own in rows.items()}
    codes = {name: {level_text(state): code for code, state in enumerate(own)} for name, own in states.items()}
    position = {name: place for place, name in enumerate(tables)}
    check_table_sizes(
        [[position[p] for p in parents[name]] for name in tables], list(map(len, states.values())), list(tables)
    )
    nodes = []
    for name, own in rows.items():
        if len(codes[name]) < len(states[name]):
            raise ParameterError(
                f"{name!r} has two states that read the same, among {listing(states[name])}. Rename one."
            )
        table = np.full([len(codes[variable]) for variable in (*parents[name], name)], np.nan)
        for setting, row in own.items():
            place = tuple(
                state_code(p, codes[p], level_text(state)) for p, state in zip(parents[name], setting, strict=True)
            )
            table[place] = [row.get(state, 0) for state in states[name]]
        nodes.append(Node(name, tuple(codes[name]), tuple(parents[name]), table))
    return model_of_nodes(nodes, {name: storage_of(own) for name, own in states.items()})


def state_code(variable: str, codes: Mapping[str, int], state: str) -> int:
    if state not in codes:
        raise DataError(f"{variable!r} has no state {state!r}. {suggestion(state, list(codes))}")
    return codes[state]


def _written_parents(parents: Any, names: list[str]) -> dict[str, list[str]]:
    if not isinstance(parents, Mapping | None):
        raise ParameterError("parents must map a variable's name to a list of names, as in {'wet': ['rain']}.")
    found: dict[str, list[str]] = {name: [] for name in names}
    for child, given in (parents or {}).items():
        own = list(given) if isinstance(given, list | tuple) else [given]
        for name in (child, *own):
            if not isinstance(name, str) or name not in found:
                raise ParameterError(f"parents names {name!r}, which has no table. {suggestion(str(name), names)}")
        if len(set(own)) < len(own):
            raise ParameterError(f"parents lists a parent of {child!r} twice. Keep one.")
        found[child] = own
    return found


def _written_rows(name: str, table: Any, n_parents: int) -> dict[tuple[Any, ...], Mapping[Any, float]]:
    """Each setting of the parents, with the probability of each state."""
    if not n_parents or not isinstance(table, Mapping):
        table = {(): table}
    rows = {setting if isinstance(setting, tuple) else (setting,): row for setting, row in table.items()}
    for setting, row in rows.items() or [((), None)]:
        is_row = (
            isinstance(row, Mapping) and row and all(isinstance(p, Real) and 0 <= float(p) <= 1 for p in row.values())
        )
        if not is_row or len(setting) != n_parents or None in (row or ()):
            form = "{state: probability, ...}"
            form = f"{{({', '.join(['state'] * n_parents)}): {form}, ...}}" if n_parents else form
            raise ParameterError(
                f"parents gives {name!r} {n_parents} parent(s), so its table must have the form {form}, with "
                f"probabilities from 0 to 1. It holds {row!r}."
            )
    return rows


def discrete_table(
    table: Any, sample_weight: Any, n_bins: int, categorical_features: Any, n_jobs: int | None
) -> tuple[Dataset, Variables]:
    """Each column with a value becomes a variable. An ordered one has a state for each of a few values, or bins."""
    frame = as_frame(table)
    labels, forced = np.zeros(frame.n_rows, np.int8), positions_of(categorical_features, frame.names)
    data = encode_training(table, labels, sample_weight, categorical_features=sorted(forced), n_jobs=n_jobs)
    most = max(n_bins, _FEW_VALUES)

    def has_few_values(cells: Floats) -> bool:
        return all(np.count_nonzero(~np.isnan(np.unique(part))) <= most for part in (cells[:1000], cells))

    usable = data.usable_columns
    if few := {
        column for column in usable.tolist() if not data.schema.n_levels[column] and has_few_values(data.values[column])
    }:
        data = encode_training(table, labels, sample_weight, categorical_features=sorted(forced | few), n_jobs=n_jobs)
    if not usable.size:
        raise DataError("Every cell of the table is missing. A network needs at least one column with a value.")
    if len(usable) < len(frame.names):
        notice(f"Columns with no value are left out: {listing(np.delete(frame.names, usable).tolist())}.")
        schema = replace(data.schema, columns=tuple(data.schema.columns[column] for column in usable))
        data = Dataset(schema, data.values[usable], data.y, data.weights)
    return data, with_edges(data, learn_edges(data, min_bins=n_bins, supervised=False, n_jobs=n_jobs))


def model_of_classifier(model: Model) -> Model:
    """The classifier's variables, then its class."""
    network, schema = model.shape, model.schema
    if not isinstance(network, Network) or len(network.weights) > 1 or network.normals is not None:
        raise RulewoodError(
            f"This {model.learner} is not one network of tables, so it can only predict its target. Queries need a "
            "BayesianNetwork, or binned naive Bayes, TAN, kDB or a BayesNetClassifier."
        )
    columns = [schema.columns[column] for column in network.variables.columns]
    if schema.target in (column.name for column in columns):
        raise DataError(f"{schema.target!r} names both a column and the target. Rename one, and train again.")
    columns.append(Column(schema.target, "category", storage_of(schema.classes), schema.class_names))
    own = [variable._replace(column=place) for place, variable in enumerate(network.variables)]
    variables = Variables.of([*own, Variable(len(own), len(schema.classes), np.empty(0))])
    parents: list[list[int]] = [[] for _ in columns]
    tables = [np.empty(0)] * len(columns)
    for table in network.members[0].tables:
        cells = np.exp(table.log_probabilities)
        parents[table.child] = [len(own)] * table.given_class + list(table.parents)
        tables[table.child] = (
            cells if table.child == CLASS else np.moveaxis(cells, -1, 0) if table.given_class else cells[..., 0]
        )
    beliefs = Beliefs.of(variables, parents, tables, [column.name for column in columns])
    return as_model(replace(schema, columns=tuple(columns), named=True), beliefs, model.totals.sum())
