"""The model and the table that a command reads, and the files that it may write."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike
from rulewood.table.reading import ReadOptions, read_batches

if TYPE_CHECKING:
    import polars as pl

    from rulewood.models.model import Model


def load_model(path: Path) -> "Model":
    """The stored model alone, which scores and prints without scikit-learn."""
    from rulewood.models.file import read_file

    return read_file(path)[0]


def scoring_batches(
    model: "Model", file: str, reading: ReadOptions, *, keep: Sequence[str] = (), labelled: bool = False
) -> Iterator["pl.DataFrame"]:
    """The file under the model's own schema, with the columns that it uses and, if ``labelled``, its target."""
    schema = model.schema
    needed = [schema.names[position] for position in model.shape.used_columns()] if schema.named else []
    return read_batches(file, schema=schema, needed=needed + [schema.target] * labelled, keep=keep, options=reading)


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
