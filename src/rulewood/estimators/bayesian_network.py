"""A Bayesian network over discrete variables, with exact inference."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from rulewood.estimators import network_parts as parts
from rulewood.estimators.checks import COMMON, NONE, Allowed, number, one_of, seed_of, whole
from rulewood.explain.describe import describe
from rulewood.explain.network_text import state_names
from rulewood.learn.bayes.arcs import named_rules
from rulewood.learn.bayes.beliefs import learn_beliefs, learn_tables, unlabelled
from rulewood.learn.bayes.discretise import MAX_BINS
from rulewood.learn.bayes.search import Rules
from rulewood.models.beliefs import Beliefs
from rulewood.models.file import write_file
from rulewood.models.model import Model
from rulewood.models.variables import MISSING
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import DataError, ParameterError, RulewoodError, listing, suggestion
from rulewood.runtime.files import PathLike, whole_file
from rulewood.runtime.limits import MAX_PARENTS, MAX_ROWS
from rulewood.table.bif import Node, bif_lines, read_bif
from rulewood.table.cells import Coded, is_null
from rulewood.table.frames import as_frame, is_pandas, result_frame
from rulewood.table.schema import level_text, match_names
from rulewood.table.scoring import encode_cell, encode_scoring
from rulewood.table.targets import checked_weights, on_row_scale

if TYPE_CHECKING:
    from rulewood.explain.pictures.drawing import Direction
    from rulewood.explain.pictures.picture import Picture

SEARCH_ALLOWED: dict[str, Allowed] = {
    "criterion": one_of("bic", "bdeu"),
    "equivalent_rows": number(1e-6, 1e12),
    "max_parents": whole(0, MAX_PARENTS) | NONE,
}
_ALLOWED = (
    COMMON
    | SEARCH_ALLOWED
    | {"alpha": number(0, 1e100), "n_bins": whole(2, MAX_BINS), "max_iter": whole(1), "n_rows": whole(0, MAX_ROWS)}
)
_TYPED: dict[str, Any] = {"boolean": lambda text: text == "true", "integer": int, "float": float}


def _check(**settings: Any) -> None:
    for name, value in settings.items():
        _ALLOWED[name].check(name, value)


class BayesianNetwork:
    """Variables with a few states each, and for each one its probabilities given its parents.

    Write one out, or use ``learn`` or ``from_bif``. A network never changes, and threads may share it. Wherever a
    method takes ``given``, that is a dict from variables to their states, or a table with one such case in each row.

    Parameters
    ----------
    tables : dict
        For a variable without parents, ``{state: probability}``. For one with parents, a dict from their states (a
        tuple, if there are several) to such a dict.
    parents : dict, optional
        From a variable to the list of its parents.
    """

    def __init__(self, tables: Mapping[str, Any], parents: Mapping[str, Any] | None = None) -> None:
        self.model_ = parts.model_of_written(tables, parents)

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """The network of a stored ``Model``: its own, or a Bayes classifier's."""
        network = cls.__new__(cls)
        network.model_ = model if isinstance(model.shape, Beliefs) else parts.model_of_classifier(model)
        return network

    @classmethod
    def from_bif(cls, path: PathLike) -> Self:
        """Read a BIF file, which may be gzipped."""
        nodes = read_bif(path)
        try:
            return cls.of_model(parts.model_of_nodes(nodes, {}))
        except RulewoodError as error:
            raise DataError(f"{os.fspath(path)}: {error}") from None

    @classmethod
    def learn(
        cls,
        table: Any,
        *,
        structure: Any = None,
        required: Any = None,
        forbidden: Any = None,
        criterion: str = "bic",
        equivalent_rows: float = 1.0,
        max_parents: int | None = None,
        alpha: float = 1.0,
        n_bins: int = 5,
        max_iter: int = 200,
        sample_weight: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Learn the arcs, unless ``structure`` lists them as (parent, child) pairs, and the tables, by EM if need be.

        ``alpha`` is added to every count. A numeric column with more than 12 values is cut into ``n_bins`` bins of
        similar weight. The search's settings are those of ``BayesNetClassifier``.
        """
        _check(criterion=criterion, equivalent_rows=equivalent_rows, max_parents=max_parents, alpha=alpha)
        _check(n_bins=n_bins, max_iter=max_iter, random_state=random_state, n_jobs=n_jobs)
        data, variables = parts.discrete_table(table, sample_weight, int(n_bins), categorical_features, n_jobs)
        names, rules = data.schema.names, Rules(criterion, equivalent_rows, max_parents, required, forbidden)
        beliefs = learn_beliefs(
            unlabelled(variables.states(data.values, n_jobs), variables, data.weights),
            variables,
            names,
            rules=named_rules(structure, rules, names, range(len(names))),
            searching=structure is None,
            alpha=alpha,
            max_iter=max_iter,
            seed=seed_of(random_state),
            n_jobs=n_jobs,
        )
        return cls.of_model(parts.as_model(data.schema, beliefs, data.weights.sum()))

    def refit(
        self,
        table: Any,
        *,
        alpha: float = 1.0,
        max_iter: int = 200,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """A network with the same arcs and states, and tables learned from ``table``, where some may be hidden."""
        _check(alpha=alpha, max_iter=max_iter, n_jobs=n_jobs)
        states = self._table_states(table, n_jobs)
        if not states.size:
            raise DataError("The table has no rows. Learning needs at least one.")
        weights = checked_weights(1 if sample_weight is None else sample_weight, states.shape[1])
        rows = unlabelled(
            states.compress(weights > 0, axis=1), self._beliefs.variables, on_row_scale(weights[weights > 0])
        )
        beliefs = learn_tables(self._beliefs, rows, alpha, max_iter, n_jobs)
        return self.of_model(parts.as_model(self.model_.schema, beliefs, rows.weights.sum()))

    @property
    def variables(self) -> list[str]:
        return list(self.model_.schema.names)

    @property
    def arcs(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs."""
        return [(parent, child) for child in self.variables for parent in self.parents(child)]

    def states(self, variable: str) -> list[Any]:
        return list(self._states[self._position(variable)])

    def parents(self, variable: str) -> list[str]:
        return [self.model_.schema.names[parent] for parent in self._beliefs.parents(self._position(variable))]

    def table(self, variable: str) -> Floats:
        """P(variable | parents), with an axis for each of ``parents(variable)`` and then one for its own states."""
        return self._beliefs.table(self._position(variable)).copy()

    def query(self, variable: str, given: Any = None, *, n_jobs: int | None = None) -> Any:
        """The exact probability of each state: a dict, or for a table of cases a frame with a column for each state."""
        target, (states, is_table) = self._position(variable), self._evidence(given, n_jobs)
        shares, evidence = self._beliefs.posteriors(states, target, n_jobs)
        self._refuse_impossible(states, evidence, is_table)
        if is_table:
            return self._frame(dict(zip(self._codes[target], shares.T, strict=True)), given)
        return dict(zip(self._states[target], shares[0].tolist(), strict=True))

    def log_probability(self, given: Any, *, n_jobs: int | None = None) -> Any:
        """The natural log of the evidence's probability, minus infinity if it is impossible; for a table, an array."""
        states, is_table = self._evidence(given, n_jobs)
        evidence = self._beliefs.posteriors(states, MISSING, n_jobs)[1]
        return evidence if is_table else float(evidence[0])

    def most_probable(self, given: Any = None, *, n_jobs: int | None = None) -> Any:
        """The most probable explanation: the likeliest joint states of all variables. For a table, a frame."""
        states, is_table = self._evidence(given, n_jobs)
        filled, evidence = self._beliefs.completed(states, None, n_jobs)
        self._refuse_impossible(states, evidence, is_table)
        if is_table:
            return self._frame(self._columns(filled), given)
        return {name: own[state] for name, own, state in zip(self.variables, self._states, filled[:, 0], strict=True)}

    def sample(self, n_rows: int, given: Any = None, *, random_state: Any = None, n_jobs: int | None = None) -> Any:
        """A frame of independent rows, drawn exactly. ``given`` is one case. The same seed gives the same rows."""
        _check(n_rows=n_rows, random_state=random_state, n_jobs=n_jobs)
        states = self._one_case(given, "sample")
        filled, _ = self._beliefs.completed(states.repeat(n_rows, axis=1), seed_of(random_state), n_jobs)
        return result_frame(self._columns(filled), pandas=self.model_.schema.from_pandas)

    def describe(self, max_lines: int | None = None) -> str:
        return describe(self.model_, max_lines)

    def plot(
        self, given: Any = None, *, max_items: int | None = None, direction: "Direction | None" = None
    ) -> "Picture":
        """The graph, with each variable's probabilities given one case. It has ``save``, and shows in a notebook."""
        from rulewood.explain.pictures.plot import plot

        return plot(self.model_, max_items=max_items, direction=direction, given=self._one_case(given, "plot"))

    def _repr_html_(self) -> str | None:
        try:
            return self.plot()._repr_html_()
        except RulewoodError:  # Too wide to sum out: the notebook shows the plain text.
            return None

    def save(self, path: PathLike) -> None:
        """Write a model file, which ``rulewood.load`` reads. Unlike BIF, it keeps bin edges and the types of states."""
        write_file(path, self.model_)

    def to_bif(self, path: PathLike | None = None) -> str:
        """The network as BIF text, which is also written to ``path`` if there is one."""
        nodes = [
            Node(name, tuple(codes), tuple(self.parents(name)), self.table(name))
            for name, codes in zip(self.variables, self._codes, strict=True)
        ]
        text = "\n".join(bif_lines(nodes)) + "\n"
        if path is not None:
            with whole_file(path) as file:
                file.write(text.encode())
        return text

    def __repr__(self) -> str:
        return f"<BayesianNetwork with {len(self.variables):,} variables and {len(self.arcs):,} arcs>"

    @cached_property
    def _beliefs(self) -> Beliefs:
        return cast("Beliefs", self.model_.shape)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.variables)}

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        """For each variable, from a state's text to its position."""
        each = (state_names(variable, self.model_.schema) for variable in self._beliefs.variables)
        return [{name: code for code, name in enumerate(names)} for names in each]

    @cached_property
    def _states(self) -> list[list[Any]]:
        """The states in the types that the user gave them."""
        typed = []
        for column, codes in zip(self.model_.schema.columns, self._codes, strict=True):
            try:
                typed.append(list(map(_TYPED.get(column.storage, str) if column.is_category else str, codes)))
            except ValueError:
                typed.append(list(codes))
        return typed

    def _position(self, variable: str) -> int:
        found = self._positions.get(name := str(variable))
        if found is None and (found := match_names([name], self.variables)[0]) is None:
            raise DataError(f"The network has no variable {variable!r}. {suggestion(name, self.variables)}")
        return found

    def _evidence(self, given: Any, n_jobs: int | None) -> tuple[Ints, bool]:
        """The states, and whether they are a table's."""
        if n_jobs is not None:
            _check(n_jobs=n_jobs)
        if given is not None and not isinstance(given, Mapping):
            return self._table_states(given, n_jobs), True
        states = np.full((len(self._codes), 1), MISSING, np.int32)
        for variable, value in (given or {}).items():
            if not isinstance(value, str) and hasattr(value, "__len__"):
                raise DataError(
                    f"given holds several values for {variable!r}. Give one state, or pass a frame of cases."
                )
            position = self._position(variable)
            states[position, 0] = self._state(position, value)
        return states, False

    def _one_case(self, given: Any, method: str) -> Ints:
        states, is_table = self._evidence(given, None)
        if is_table:
            raise ParameterError(f"{method} takes one case as given. Pass a dict from variables to their states.")
        self._refuse_impossible(states, self._beliefs.posteriors(states, MISSING)[1], is_table)
        return states

    def _state(self, position: int, value: Any) -> int:
        codes = self._codes[position]
        if isinstance(value, str) and value in codes:
            return codes[value]
        if is_null(value):
            return MISSING
        column = self.model_.schema.columns[position]
        if np.isnan(cell := encode_cell(column, value)):
            return parts.state_code(column.name, codes, level_text(value))
        return int(cell if column.is_category else np.searchsorted(self._beliefs.variables[position].edges, cell))

    def _table_states(self, table: Any, n_jobs: int | None) -> Ints:
        """A variable without a column is missing. A binned one may be given as values, or by its states' names."""
        frame, schema, variables = as_frame(table), self.model_.schema, self._beliefs.variables
        sources = match_names(schema.names, frame.names) if frame.named else range(len(schema.names))
        present = {position: source for position, source in enumerate(sources) if source is not None}
        if not present:
            raise DataError(f"No column of the table is a variable of the network, which has {listing(schema.names)}.")
        named = {}
        for position, source in present.items():
            if variables.n_edges[position] and frame.named and isinstance(cells := frame.cells(source), Coded):
                named[position] = np.array([*(self._state(position, value) for value in cells.distinct), MISSING])[
                    cells.codes
                ]
        used = np.array([position for position in present if position not in named], np.int32)
        states = np.full((len(variables), frame.n_rows), MISSING, np.int32)
        if used.size:
            states[used] = variables.subset(used).states(
                encode_scoring(table, schema, used, n_jobs, owner="the network").values, n_jobs
            )
        for position, own in named.items():
            states[position] = own
        return states

    def _refuse_impossible(self, states: Ints, evidence: Floats, is_table: bool) -> None:
        if evidence.size and evidence[row := int(evidence.argmin())] == -np.inf:
            known = np.flatnonzero(states[:, row] >= 0)
            case = ", ".join(f"{self.variables[v]}={self._states[v][states[v, row]]!r}" for v in known[:12])
            where = f" in {np.isinf(evidence).sum():,} row(s), first in row {row}" if is_table else ""
            raise DataError(
                f"The evidence is impossible{where}: the network gives {case}{', ...' * (len(known) > 12)} probability "
                "0. Correct it, or leave a variable out."
            )

    def _columns(self, states: Ints) -> dict[str, Any]:
        own = (np.array(names, dtype=object if isinstance(names[0], str) else None) for names in self._states)
        return {name: names[row] for name, names, row in zip(self.variables, own, states, strict=True)}

    def _frame(self, columns: dict[str, Any], given: Any) -> Any:
        return result_frame(columns, pandas=is_pandas(given), index_of=given)
