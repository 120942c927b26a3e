"""One self-contained HTML page about a model or a comparison, for readers who did not make it."""

from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from rulewood.assess import pages
from rulewood.assess.comparison import Comparison
from rulewood.assess.report import charts, model_view, summary, tables
from rulewood.assess.report.study import Study, study_comparison, study_fitted, study_learner
from rulewood.estimators.base import Estimator
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike, whole_file


@dataclass(frozen=True, repr=False)
class Report:
    """Shows itself in a notebook."""

    title: str
    html: str

    def to_html(self) -> str:
        return self.html

    def save(self, path: PathLike) -> None:
        with whole_file(path) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return pages.framed(self.html)

    def __repr__(self) -> str:
        return f"<Report: {self.title}>"


def report(subject: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> Report:
    """Report on the result of ``compare``, or on an estimator with a labelled table.

    An unfitted estimator is trained on the table and cross-validated. A fitted one is measured on it, so give it rows
    that it did not learn from.
    """
    if isinstance(subject, Comparison):
        if not (X is None and y is None and sample_weight is None):
            raise ParameterError("A comparison holds its own table. Call report(comparison) without one.")
        return report_of(study_comparison(subject))
    if not isinstance(subject, Estimator):
        raise ParameterError(f"Cannot report on {subject!r}. Give a rulewood estimator, or the result of compare.")
    if X is None or y is None:
        raise ParameterError("A report on an estimator needs a labelled table. Call report(estimator, X, y).")
    study = study_fitted if subject.__sklearn_is_fitted__() else study_learner
    return report_of(study(subject, X, y, sample_weight))


def report_of(study: Study) -> Report:
    title = f"Predicting {study.target}"
    html = pages.render(
        "report.html",
        title=title,
        study=study,
        summary=summary.summarise(study),
        comparison=tables.comparison_table(study.comparison) if study.comparison else None,
        columns=tables.column_table(study.check) if study.check else None,
        model=model_view.view(study.model) if study.model else None,
        metrics=tables.metric_table(study) if study.scores else None,
        confusion=tables.confusion(study.scores) if study.scores else None,
        curves=[Markup(picture.to_svg()) for picture in charts.curves(study)],
        sizes=Markup(charts.quality_by_size(study).to_svg()) if study.sizes else None,
    )
    return Report(title, html)
