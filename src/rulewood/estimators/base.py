"""What all estimators share. A subclass adds its parameters, their allowed values and ``learn``."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from rulewood.estimators.checks import COMMON, Allowed
from rulewood.estimators.deploying import Deploys, outputs_of_row
from rulewood.estimators.explaining import Explains
from rulewood.learn.result import Learned
from rulewood.models.decision import cost_matrix
from rulewood.models.model import Model
from rulewood.runtime.arrays import Floats
from rulewood.runtime.files import PathLike
from rulewood.runtime.threads import interruptibly
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import encode_training
from rulewood.table.frames import is_dask, is_pandas, result_frame
from rulewood.table.schema import Schema

_CELLS_FOR_LONG_KERNELS = 10_000_000


def _cluster() -> Any:
    """The layer above this one, which takes over when a table is a Dask DataFrame."""
    from rulewood.cluster import frames

    return frames


class Estimator(Deploys, Explains, BaseEstimator):
    """All fitted state is in ``model_``; the other fitted attributes are views of it, so they survive ``save``."""

    allowed: ClassVar[dict[str, Allowed]] = {}
    is_regressor: ClassVar[bool] = False

    model_: Model
    categorical_features: Any = None
    n_jobs: int | None = None

    def learn(self, data: Dataset) -> Learned:
        """Run the learner on an encoded table, leaving this estimator as it is. Ensembles and folds call it too."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        for name, allowed in (COMMON | self.allowed).items():
            allowed.check(name, getattr(self, name, None))

    def encode(self, X: Any, y: Any, sample_weight: Any = None) -> Dataset:
        return encode_training(
            X,
            y,
            sample_weight,
            regression=self.is_regressor,
            class_weight=getattr(self, "class_weight", None),
            categorical_features=self.categorical_features,
            n_jobs=self.n_jobs,
        )

    def cost_matrix(self, schema: Schema) -> Floats | None:
        return cost_matrix(getattr(self, "costs", None), schema.classes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table as it is: numbers, text, Booleans, dates and gaps. A row of weight 0 is absent."""
        self.check_parameters()
        if is_dask(X):
            return _cluster().fit(self, X, y, sample_weight)
        return self.fit_encoded(self.encode(X, y, sample_weight))

    def fit_encoded(self, data: Dataset) -> Self:
        costs = self.cost_matrix(data.schema)
        is_huge = data.values.size > _CELLS_FOR_LONG_KERNELS
        shape, record = interruptibly(lambda: self.learn(data)) if is_huge else self.learn(data)
        totals = np.array([data.weights.sum()]) if self.is_regressor else data.class_totals
        self.model_ = Model(type(self).__name__, data.schema, shape, totals, costs, record)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of least expected cost (without ``costs``, the most probable), or the predicted number."""
        model = self._fitted()
        if is_dask(X):
            return _cluster().scored(model, X, "predictions")
        return model.predict(model.encode(X, self.n_jobs).values, self.n_jobs)

    def describe(self, max_lines: int | None = None) -> str:
        """The model as text, in the table's own names."""
        from rulewood.explain.describe import describe

        return describe(self._fitted(), max_lines)

    def save(self, path: PathLike) -> None:
        """Write a versioned model file, which ``rulewood.load`` reads. It replaces ``path`` only when it is whole."""
        from rulewood.estimators.storage import save

        save(self, self._fitted(), path)

    @property
    def schema_(self) -> Schema:
        return self._fitted().schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self.schema_.named:
            raise AttributeError("This model was trained on a table without column names.")
        return np.array(self.schema_.names, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of what the model gained in training."""
        return self._recorded("importances")

    def _recorded(self, name: str) -> Floats:
        if name not in self._fitted().record:
            raise AttributeError(f"This {type(self).__name__} did not record {name}.")
        return self.model_.record[name].copy()

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self.model_

    def _outputs(self, X: Any) -> Floats:
        model = self._fitted()
        return model.outputs(model.encode(X, self.n_jobs).values, self.n_jobs)

    def _frame(self, columns: dict[str, Any], X: Any = None, *, by_row: bool = False) -> Any:
        """pandas if ``X`` is, or without ``X`` if the training table was; otherwise polars."""
        pandas = self.schema_.from_pandas if X is None else is_pandas(X)
        return result_frame(columns, pandas=pandas, index_of=X if by_row else None)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    @property
    def classes_(self) -> NDArray[Any]:
        return self.schema_.class_array.copy()

    def predict_proba(self, X: Any) -> Floats:
        """One column for each of ``classes_``. Costs do not change them."""
        return _cluster().scored(self._fitted(), X, "outputs") if is_dask(X) else self._outputs(X)

    def predict_proba_one(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """``predict_proba`` for one row as ``predict_one`` takes it, by class."""
        model = self._fitted()
        return dict(zip(model.schema.classes, outputs_of_row(model, row)[0].tolist(), strict=True))

    def predict_log_proba(self, X: Any) -> Floats:
        model = self._fitted()
        if is_dask(X):
            return _cluster().scored(model, X, "log_outputs")
        return model.shape.log_outputs(model.encode(X, self.n_jobs).values, self.n_jobs)


class Regressor(RegressorMixin, Estimator):
    is_regressor = True


class HasRules(Estimator):
    def rules(self, X: Any = None, y: Any = None) -> Any:
        """A frame with a row for each rule or leaf, measured on the training rows, or on ``X`` and ``y``.

        ``coverage`` is the rule's share of the rows, ``accuracy`` the share of those that it gets right, and ``lift``
        that accuracy over its class's share of all rows.
        """
        from rulewood.explain.rule_table import rule_table

        return self._frame(rule_table(self._fitted(), X, y), X)


class HasLeaves(HasRules):
    """An estimator whose model is one tree."""

    @property
    def n_leaves_(self) -> int:
        return self._fitted().shape.size()[0]

    @property
    def depth_(self) -> int:
        return int(self._fitted().shape.depths.max())  # type: ignore[attr-defined]
