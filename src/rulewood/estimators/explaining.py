"""The methods that show why a fitted model answers as it does."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rulewood.estimators.base import Estimator
    from rulewood.explain.contributions import Contributions


class Explains:
    """A mixin for ``Estimator``."""

    def explain(self: "Estimator", X: Any, *, approximate: bool | None = None) -> Any:  # type: ignore[misc]
        """A frame with each row's prediction, the probability of that class, and the reason in words.

        The reasons of tree ensembles rank columns by ``contributions``. By default those are approximate if there are
        over 100,000 leaves, and the reason says so.
        """
        from rulewood.explain.reasons.reasoner import Reasoner

        model = self._fitted()
        scoring = model.encode(X, self.n_jobs)
        outputs = model.outputs(scoring.values, self.n_jobs)
        columns = {"prediction": model.predictions(outputs)}
        if not model.schema.is_regression:
            columns["probability"] = outputs[np.arange(len(outputs)), model.decide(outputs)]
        columns["reason"] = Reasoner(model, approximate=approximate)(scoring, outputs, self.n_jobs)
        return self._frame(columns, X, by_row=True)

    def contributions(self: "Estimator", X: Any, *, approximate: bool = False) -> "Contributions":  # type: ignore[misc]
        """Each column's part in each row's output: ``base + values.sum(axis=1)`` is the output on the named ``scale``.

        For trees they are exact path-dependent Shapley values. With ``approximate``, they are the changes along the
        row's own paths, which add up just as exactly and take far less time in a large forest.
        """
        from rulewood.explain.contributions import contributions

        return contributions(self._fitted(), X, self.n_jobs, approximate=approximate)
