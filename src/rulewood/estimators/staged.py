"""Predictions after each round of boosting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.estimators.base import Estimator
from rulewood.models.decision import level_ties
from rulewood.runtime.arrays import Floats


class Staged(Estimator):
    def stages(self, values: Floats) -> Iterator[Floats]:
        """The outputs for encoded values after each round."""
        raise NotImplementedError

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """What ``predict`` would give after each round."""
        model = self._fitted()
        return map(model.predictions, self.stages(model.encode(X, self.n_jobs).values))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """What ``score`` would give after each round."""
        from sklearn.metrics import accuracy_score, r2_score

        measure = r2_score if self.is_regressor else accuracy_score
        return (float(measure(y, predicted, sample_weight=sample_weight)) for predicted in self.staged_predict(X))


class StagedClassifier(Staged):
    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """What ``predict_proba`` would give after each round."""
        for outputs in self.stages(self._fitted().encode(X, self.n_jobs).values):
            level_ties(outputs := np.array(outputs, order="C"))
            yield outputs
