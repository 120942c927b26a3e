"""Naive Bayes."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from rulewood.estimators.bayes_base import ALPHA, BayesClassifier
from rulewood.estimators.checks import Allowed, one_of, whole
from rulewood.learn.bayes import streaming
from rulewood.learn.bayes.discretise import MAX_BINS
from rulewood.learn.bayes.naive import Design, count_naive_bayes, design_naive_bayes, naive_bayes_from
from rulewood.learn.result import Learned
from rulewood.models.model import Model
from rulewood.runtime.errors import DataError, ParameterError
from rulewood.table import targets
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import encode_training, positions_of
from rulewood.table.frames import as_frame
from rulewood.table.schema import match_names


class NaiveBayesClassifier(BayesClassifier):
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
        "alpha": ALPHA,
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
