"""``--report``."""

from pathlib import Path
from typing import TYPE_CHECKING

from rulewood.cli import terminal
from rulewood.cli.paths import check_output
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike

if TYPE_CHECKING:
    from rulewood.assess.report.study import Study


def check_report(page: Path | None, model: Path | None, *inputs: PathLike) -> None:
    """``model`` is the command's other output."""
    check_output(page, *inputs)
    if page is not None and model is not None and page.resolve() == model.resolve():
        raise ParameterError(f"The report would replace the model, {model}. Choose another name.")


def save_report(study: "Study", page: Path) -> None:
    from rulewood.assess.report import report_of

    report_of(study).save(page)
    terminal.note(f"Saved the report as {page}.")
