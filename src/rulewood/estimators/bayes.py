"""Naive Bayes, and the Bayes classifiers for columns that depend on each other."""

from dataclasses import replace
from typing import Any, ClassVar, Self, cast

from rulewood.estimators.base import Classifier
from rulewood.estimators.bayesian_network import SEARCH_ALLOWED, BayesianNetwork
from rulewood.estimators.checks import FLAG, Allowed, number, one_of, whole
from rulewood.learn.bayes import streaming
from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.dependent import learn_aode, learn_tan
from rulewood.learn.bayes.discretise import MAX_BINS, learn_variables
from rulewood.learn.bayes.kdb import learn_kdb
from rulewood.learn.bayes.naive import Design, count_naive_bayes, design_naive_bayes, naive_bayes_from
from rulewood.learn.bayes.search import Rules
from rulewood.learn.bayes.searched import learn_bayes_net
from rulewood.learn.bayes.tables import Smoothing
from rulewood.learn.result import Learned
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ParameterError
from rulewood.table import targets
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import encode_training, positions_of
from rulewood.table.frames import as_frame
from rulewood.table.schema import Schema, match_names

_ALPHA = number(0, 1e100)


class _BayesClassifier(Classifier):
    @property
    def bin_edges_(self) -> dict[str, Floats]:
        """The edges of each binned column that the model uses. Bins are (a, b]."""
        variables = cast("Network", self._fitted().shape).variables
        return {self.schema_.names[v.column]: v.edges.copy() for v in variables if len(v.edges)}

    @property
    def arcs_(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs, by name, with the target as one of the nodes."""
        network = cast("Network", self._fitted().shape)
        names = [*(self.schema_.names[column] for column in network.variables.columns), self.schema_.target]
        arcs = [(names[parent], names[child]) for parent, child in network.arcs()]
        return arcs + [(names[-1], name) for name in (network.normals.names if network.normals else ())]

    def to_network(self) -> BayesianNetwork:
        """The same tables as a ``BayesianNetwork``, which answers queries about any variable and writes BIF."""
        return BayesianNetwork.of_model(self._fitted())


class NaiveBayesClassifier(_BayesClassifier):
    """Naive Bayes on categories and numbers together. A missing value is left out, in training and in prediction.

    Parameters
    ----------
    alpha : float
        The Laplace correction, added to every count but the classes' own. With 0, a row that rules out every class
        gets the prior.
    numeric : {"binned", "gaussian", "kernel"}
        Numbers and dates are binned by Fayyad and Irani's rule, eased where classes are many, or get a normal or a
        kernel density in each class.
    min_bins : int
        Where the rule gives a column fewer bins, its heaviest are halved. A column of one bin is not used.
    """

    allowed: ClassVar[dict[str, Allowed]] = {
        "alpha": _ALPHA,
        "numeric": one_of("binned", "gaussian", "kernel"),
        "min_bins": whole(1, MAX_BINS),
    }
    _early: Dataset | None = None

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        numeric: str = "binned",
        min_bins: int = 1,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.numeric = numeric
        self.min_bins = min_bins
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn(self, data: Dataset) -> Learned:
        design = self.design(data)
        return naive_bayes_from(count_naive_bayes(data, design, self.n_jobs), design, data.schema, self.alpha)

    def design(self, data: Dataset) -> Design:
        """Choose the bins, from all the rows or a sample."""
        return design_naive_bayes(data, self.numeric, int(self.min_bins), self.n_jobs)

    def fit_encoded(self, data: Dataset) -> Self:
        self.__dict__.pop("_early", None)
        return super().fit_encoded(data)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, which may bring new levels and classes. ``classes`` names some ahead of their rows.

        The first 10,000 rows are kept, and bins are chosen from them all; after that, or after ``fit`` or ``load``, the
        bins stay as they are. Weights are taken as they come, so that those of different batches compare.
        """
        self.check_parameters()
        batch, early = self._batch(X, y, classes, sample_weight), None
        if self._early is None and self.__sklearn_is_fitted__():
            counts, design = streaming.add_batch(self.model_, batch, self.numeric, self.min_bins, self.n_jobs)
        else:
            rows = batch if self._early is None else streaming.joined(self._early, batch)
            design = self.design(rows.reweighted(targets.on_row_scale(rows.weights)))
            counts = count_naive_bayes(rows, design, self.n_jobs)
            has_bins = self.numeric != "gaussian" and not rows.schema.n_levels.all()
            early = replace(rows, shared={}) if has_bins and rows.n_rows < streaming.EARLY_ROWS else None
        shape, record = naive_bayes_from(counts, design, batch.schema, self.alpha)
        costs = self.cost_matrix(batch.schema)
        self.model_ = Model(type(self).__name__, batch.schema, shape, counts.cells[0].copy(), costs, record)
        self._early = early
        return self

    def _batch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Dataset:
        if isinstance(self.class_weight, str):
            raise ParameterError(
                "partial_fit cannot balance classes that it has yet to see. Give class_weight as a dict."
            )
        forced = self._categories_in(X) if self.__sklearn_is_fitted__() else self.categorical_features
        batch = encode_training(X, y, sample_weight, categorical_features=forced, n_jobs=self.n_jobs)
        if sample_weight is not None:
            weights = targets.checked_weights(sample_weight, as_frame(X).n_rows)
            if weights.max() > 1e100:
                raise DataError(
                    f"sample_weight reaches {weights.max():g}, too much to add up over batches. Scale it down."
                )
            batch = batch.reweighted(weights[weights > 0])
        if classes is not None:
            batch = streaming.with_classes(batch, targets.encode_labels(targets.target_cells(classes, len(classes)))[0])
        if self.__sklearn_is_fitted__():
            blank = streaming.blank_columns(self.model_)
            batch = streaming.aligned(
                batch, self.schema_, blank - set(self._early.usable_columns if self._early else ())
            )
        if self.class_weight is not None:
            factors = targets.class_factors(self.class_weight, batch.schema.classes, batch.class_totals)
            batch = batch.reweighted(batch.weights * factors[batch.y])
        return batch

    def _categories_in(self, X: Any) -> list[int]:
        """Where a batch has the columns that are known to be categories."""
        frame, schema = as_frame(X), self.schema_
        if not frame.named and len(frame.names) != len(schema.columns):
            raise DataError(
                f"X has {len(frame.names)} features, but {type(self).__name__} is expecting {len(schema.columns)} "
                "features as input."
            )
        sources = match_names(schema.names, frame.names) if frame.named else range(len(schema.columns))
        forced = schema.n_levels > 0
        forced[list(positions_of(self.categorical_features, list(schema.names)))] = True
        return [source for source, wanted in zip(sources, forced, strict=True) if wanted and source is not None]


class _DependentClassifier(_BayesClassifier):
    """What the learners with arcs between columns share. Each subclass's docstring lists only its own parameters.

    Parameters
    ----------
    alpha : float or "auto"
        The imagined rows for each cell of a table. "auto" lets each table's counts choose.
    back_off : bool
        Spread those rows like the table with one parent fewer. False spreads them evenly, as Laplace did.
    min_bins : int
        Where Fayyad and Irani's rule gives an ordered column fewer bins, its heaviest are halved: a column can matter
        through another though it tells nothing alone.
    max_cells : int
        The most joint states, the class aside, in a table or a step of summing out. An arc that needs more is not made.
    """

    allowed: ClassVar[dict[str, Allowed]] = {
        "alpha": _ALPHA | one_of("auto"),
        "back_off": FLAG,
        "min_bins": whole(1, MAX_BINS),
        "max_cells": whole(1),
    }
    alpha: float | str
    back_off: bool
    min_bins: int
    max_cells: int

    def learn(self, data: Dataset) -> Learned:
        variables = self.learn_variables(data)
        return self.learn_from(Source.of(Rows.of(data, variables, self.n_jobs), self.n_jobs), variables, data.schema)

    def learn_variables(self, data: Dataset) -> Variables:
        return learn_variables(data, min_bins=int(self.min_bins), n_jobs=self.n_jobs)

    def learn_from(self, source: Source, variables: Variables, schema: Schema) -> Learned:
        """Learn from counts alone, which may be summed over batches that live elsewhere."""
        raise NotImplementedError

    @property
    def _shared(self) -> dict[str, Any]:
        return {"smoothing": Smoothing(self.alpha, self.back_off), "max_cells": int(self.max_cells)}


class TANClassifier(_DependentClassifier):
    """Tree-augmented naive Bayes: each column depends on the class and on at most one other column.

    ``alpha``, ``back_off``, ``min_bins`` and ``max_cells`` are described in docs/bayes.md.
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        back_off: bool = True,
        min_bins: int = 4,
        max_cells: int = 2048,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.back_off = back_off
        self.min_bins = min_bins
        self.max_cells = max_cells
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn_from(self, source: Source, variables: Variables, schema: Schema) -> Learned:
        return learn_tan(source, variables, schema, **self._shared)


class AODEClassifier(_DependentClassifier):
    """Averaged one-dependence estimators: the mean of one model for each column, in which it is parent to the rest.

    ``alpha``, ``back_off``, ``min_bins`` and ``max_cells`` are described in docs/bayes.md.

    Parameters
    ----------
    weighted : bool
        Weight each model by what its parent tells about the class.
    """

    allowed: ClassVar[dict[str, Allowed]] = _DependentClassifier.allowed | {"weighted": FLAG}

    def __init__(
        self,
        *,
        weighted: bool = False,
        alpha: float | str = "auto",
        back_off: bool = True,
        min_bins: int = 5,
        max_cells: int = 2048,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.weighted = weighted
        self.alpha = alpha
        self.back_off = back_off
        self.min_bins = min_bins
        self.max_cells = max_cells
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn_from(self, source: Source, variables: Variables, schema: Schema) -> Learned:
        return learn_aode(source, variables, schema, weighted=self.weighted, **self._shared)


class KDBClassifier(_DependentClassifier):
    """The k-dependence Bayes classifier: each column depends on the class and on up to ``k`` more telling columns.

    ``alpha``, ``back_off``, ``min_bins`` and ``max_cells`` are described in docs/bayes.md.

    Parameters
    ----------
    k : int
        The most parents beside the class.
    selective : bool
        Keep only as many columns and parents as do best when each row is left out in turn.
    """

    allowed: ClassVar[dict[str, Allowed]] = _DependentClassifier.allowed | {"k": whole(0), "selective": FLAG}

    def __init__(
        self,
        *,
        k: int = 4,
        selective: bool = True,
        alpha: float | str = "auto",
        back_off: bool = True,
        min_bins: int = 5,
        max_cells: int = 2048,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.selective = selective
        self.alpha = alpha
        self.back_off = back_off
        self.min_bins = min_bins
        self.max_cells = max_cells
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn_from(self, source: Source, variables: Variables, schema: Schema) -> Learned:
        return learn_kdb(source, variables, schema, k=self.k, selective=self.selective, **self._shared)


class BayesNetClassifier(_DependentClassifier):
    """A Bayesian network over the columns and the class, whose arcs are searched for or given.

    An arc is a (parent, child) pair of names. The class goes by the name of ``y``, or else by "class".

    ``alpha``, ``back_off``, ``min_bins`` and ``max_cells`` are described in docs/bayes.md.

    Parameters
    ----------
    structure : list of arcs, optional
        The whole graph, instead of a search. Columns that it does not join to the class are not used.
    required, forbidden : list of arcs, optional
        Arcs that the search must keep, and arcs that it must not make.
    criterion : {"bdeu", "bic"}
        The score that the search raises. BIC gives fewer arcs, and often too few to classify well.
    equivalent_rows : float
        BDeu's equivalent sample size.
    max_parents : int, optional
        The most parents of any node, the class included.
    """

    allowed: ClassVar[dict[str, Allowed]] = _DependentClassifier.allowed | SEARCH_ALLOWED

    def __init__(
        self,
        *,
        structure: Any = None,
        required: Any = None,
        forbidden: Any = None,
        criterion: str = "bdeu",
        equivalent_rows: float = 20.0,
        max_parents: int | None = None,
        alpha: float | str = "auto",
        back_off: bool = True,
        min_bins: int = 4,
        max_cells: int = 2048,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.structure = structure
        self.required = required
        self.forbidden = forbidden
        self.criterion = criterion
        self.equivalent_rows = equivalent_rows
        self.max_parents = max_parents
        self.alpha = alpha
        self.back_off = back_off
        self.min_bins = min_bins
        self.max_cells = max_cells
        self.class_weight = class_weight
        self.costs = costs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def learn(self, data: Dataset) -> Learned:
        variables = self.learn_variables(data)
        rules = Rules(self.criterion, self.equivalent_rows, self.max_parents, self.required, self.forbidden)
        rows, structure = Rows.of(data, variables, self.n_jobs), self.structure
        return learn_bayes_net(
            rows, variables, data.schema, structure=structure, rules=rules, n_jobs=self.n_jobs, **self._shared
        )
