"""The methods that show why a fitted model answers as it does."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import estimator_html_repr

if TYPE_CHECKING:
    from rulewood.estimators.base import Estimator
    from rulewood.explain.contributions import Contributions
    from rulewood.explain.pictures.drawing import Direction
    from rulewood.explain.pictures.picture import Picture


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

    def plot(  # type: ignore[misc]
        self: "Estimator",
        *,
        row: Any = None,
        max_depth: int | None = None,
        max_items: int | None = None,
        direction: "Direction | None" = None,
    ) -> "Picture":
        """The model as a picture, which shows in a notebook and has ``save("x.svg")``, ``.png`` or ``.pdf``.

        Parameters
        ----------
        row : One row. A tree marks its path and rules mark those that fire; other models show its evidence.
        max_depth : The levels of a tree to draw.
        max_items : The most leaves, rules or columns to draw. By default, about a slide's worth.
        direction : Whether a tree or graph grows "down" or to the "right". By default, whichever fits better.
        """
        from rulewood.explain.pictures.plot import plot

        return plot(self._fitted(), row, max_depth, max_items, direction)

    def _html_repr(self: "Estimator") -> str:  # type: ignore[misc]
        """What scikit-learn shows in a notebook."""
        return self.plot()._repr_html_() if self.__sklearn_is_fitted__() else estimator_html_repr(self)
