"""The model that a command reads, and the files that it may write."""

import glob
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike

if TYPE_CHECKING:
    from rulewood.models.model import Model


def load_model(path: Path) -> "Model":
    """The stored model alone, which scores and prints without scikit-learn."""
    from rulewood.models.file import read_file

    return read_file(path)[0]


def check_output(output: Path | None, *inputs: PathLike | None) -> None:
    """Refuse, before the work starts, an output that cannot be written or that would replace an input."""
    if output is None:
        return
    if output.is_dir():
        raise ParameterError(f"{output} is a folder. Name a file to write.")
    if not output.parent.is_dir():
        raise ParameterError(f"Cannot write {output}: there is no folder {output.parent}. Make it first.")
    for source in filter(None, inputs):
        paths = [source] if Path(source).exists() else glob.glob(os.fspath(source), recursive=True)  # noqa: PTH207
        if output.is_file() and any(output.samefile(path) for path in paths):
            raise ParameterError(f"Writing {output} would replace an input. Choose another name.")
