"""The Bayes classifiers for columns that depend on each other."""

from typing import Any, ClassVar

from rulewood.estimators.bayes_base import ALPHA, BayesClassifier
from rulewood.estimators.bayesian_network import SEARCH_ALLOWED
from rulewood.estimators.checks import FLAG, Allowed, one_of, whole
from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.dependent import learn_aode, learn_tan
from rulewood.learn.bayes.discretise import MAX_BINS, learn_variables
from rulewood.learn.bayes.kdb import learn_kdb
from rulewood.learn.bayes.search import Rules
from rulewood.learn.bayes.searched import learn_bayes_net
from rulewood.learn.bayes.tables import Smoothing
from rulewood.learn.result import Learned
from rulewood.models.variables import Variables
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema


class _DependentClassifier(BayesClassifier):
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
        "alpha": ALPHA | one_of("auto"),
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
