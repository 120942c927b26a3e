"""The model and the table that a command reads, and the files that it may write."""

import codecs
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rulewood.runtime.errors import DataError, ParameterError, RuleSyntaxError
from rulewood.runtime.files import PathLike
from rulewood.table.reading import ReadOptions, read_batches, read_table
from rulewood.table.reading.paths import files_of, sibling

if TYPE_CHECKING:
    import polars as pl

    from rulewood.models.model import Model

_MOST_OUTPUTS = 4_000_000  # Probabilities in one batch: with many classes they outweigh the rows that were read.


def is_stream(file: str) -> bool:
    """Whether it can be read only once."""
    path = Path(file)
    return file == "-" or (path.exists() and not (path.is_file() or path.is_dir()))


def holds_rules(path: Path) -> bool:
    """Whether a MODEL is text. A damaged model file is not, so that its message says what is wrong with it."""
    with path.open("rb") as file:
        head = file.read(512)
    is_text = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" not in head
    return is_text and not b"PK\x03\x04".startswith(head[:4])


def load_model(path: Path, file: str | None = None, reading: ReadOptions | None = None) -> "Model":
    """A saved model or written rules, without scikit-learn. Rules take from ``file`` any levels that they need."""
    if not holds_rules(path):
        from rulewood.models.file import read_file

        return read_file(path)[0]
    from rulewood.explain.rule_parser import parse_model, read_rule_file
    from rulewood.explain.rule_syntax import read_document

    text = read_rule_file(path)
    try:
        return parse_model(text, None, str(path))
    except RuleSyntaxError:
        if file is None or is_stream(file):
            raise
    read_document(text, str(path))  # No table mends the syntax, so do not read one for that.
    return parse_model(text, read_table(file, options=reading), str(path))


def scoring_batches(
    model: "Model",
    file: str,
    reading: ReadOptions,
    *,
    keep: Sequence[str] = (),
    labelled: bool = False,
    weights: str | None = None,
) -> Iterator["pl.DataFrame"]:
    """The file under the model's own schema, with the columns that it uses and, if ``labelled``, its target."""
    from rulewood.table.schema import Column, match_names

    schema = model.schema
    needed = [schema.names[position] for position in model.shape.used_columns()] + [schema.target] * labelled
    if weights is not None and schema.named and match_names([weights], needed)[0] is None:
        others = (column for column in schema.columns if column.name.casefold() != weights.casefold())
        schema, needed = replace(schema, columns=(*others, Column(weights, "number"))), [*needed, weights]
    n_rows = max(1, _MOST_OUTPUTS // schema.n_outputs)
    for batch in read_batches(file, schema=schema, needed=needed, keep=keep, options=reading):
        yield from batch.iter_slices(n_rows) if batch.height > n_rows else [batch]


def check_output(output: Path | None, *inputs: PathLike | None) -> None:
    """Refuse, before the work starts, an output that cannot be written or that would replace an input."""
    if output is None:
        return
    if output.is_dir():
        raise ParameterError(f"{output} is a folder. Name a file to write.")
    if not output.parent.is_dir():
        raise ParameterError(f"Cannot write {output}: there is no folder {output.parent}. Make it first.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise ParameterError(f"Cannot write {output}: permission denied. Choose another place.")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in _files_read(inputs)):
        raise ParameterError(f"Writing {output} would replace an input. Choose another name.")


def _files_read(sources: Iterable[PathLike | None]) -> Iterator[Path]:
    for source in filter(None, sources):
        with suppress(DataError):  # Reading will report it.
            for file in files_of(source, ReadOptions()):
                yield file.path
                if file.format == "C4.5":
                    yield from (sibling(file.path, suffix) for suffix in (".names", ".data"))
