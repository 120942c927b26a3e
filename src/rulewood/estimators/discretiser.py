"""Fayyad and Irani's binning, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rulewood.estimators.checks import COMMON, one_of, whole
from rulewood.explain.network_text import state_names
from rulewood.learn.bayes.discretise import MAX_BINS, learn_edges
from rulewood.models.variables import Variable
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError
from rulewood.table.encoding import encode_training
from rulewood.table.frames import is_pandas, result_frame
from rulewood.table.scoring import encode_scoring

_ALLOWED = {"min_bins": whole(1, MAX_BINS), "encode": one_of("ordinal", "labels"), "n_jobs": COMMON["n_jobs"]}


class MDLDiscretizer(TransformerMixin, BaseEstimator):
    """Cut numbers and dates into bins that tell the classes apart, by Fayyad and Irani's rule. Gaps stay gaps.

    Parameters
    ----------
    min_bins : int
        Where the rule gives a column fewer bins, its heaviest are halved.
    encode : {"ordinal", "labels"}
        "ordinal" returns an array of floats: each cell's bin, or its level's position, from 0. "labels" returns a frame
        of text, in which bins read ``<=2.5``, ``2.5..7`` and ``>7``.

    Attributes
    ----------
    bin_edges_ : dict
        Each ordered column's edges, by name. Bins are (a, b], and a column without edges is one bin.
    """

    def __init__(
        self, *, min_bins: int = 1, encode: str = "ordinal", categorical_features: Any = None, n_jobs: int | None = None
    ) -> None:
        self.min_bins = min_bins
        self.encode = encode
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        for name, allowed in _ALLOWED.items():
            allowed.check(name, getattr(self, name))
        data = encode_training(X, y, sample_weight, categorical_features=self.categorical_features, n_jobs=self.n_jobs)
        edges = learn_edges(data, min_bins=int(self.min_bins), n_jobs=self.n_jobs)
        self.schema_, self.n_features_in_ = data.schema, len(data.schema.columns)
        self.bin_edges_: dict[str, Floats] = {
            column.name: edges.get(position, np.empty(0))
            for position, column in enumerate(data.schema.columns)
            if not column.is_category
        }
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        schema, everything = self.schema_, np.arange(self.n_features_in_, dtype=np.int32)
        values = encode_scoring(X, schema, everything, self.n_jobs, owner=type(self).__name__).values
        labels = {}
        for position, (column, cells) in enumerate(zip(schema.columns, values, strict=True)):
            edges = self.bin_edges_.get(column.name, np.empty(0))
            if not column.is_category:
                np.copyto(cells, np.searchsorted(edges, cells), where=~np.isnan(cells))
            if self.encode == "labels":
                names = state_names(Variable(position, len(edges) + 1, edges), schema)
                labels[column.name] = np.array([*names, None])[np.nan_to_num(cells, nan=-1).astype(np.intp)]
        return result_frame(labels, pandas=is_pandas(X), index_of=X) if labels else values.T

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self.schema_.named:
            raise AttributeError("This transformer was fitted on a table without column names.")
        return self.get_feature_names_out()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        names = self.schema_.names if input_features is None else tuple(input_features)
        if len(names) != self.n_features_in_:
            raise DataError(f"input_features should have length equal to the number of columns, {self.n_features_in_}.")
        if self.schema_.named and names != self.schema_.names:
            raise DataError("input_features is not equal to feature_names_in_. Pass those, or nothing.")
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags
