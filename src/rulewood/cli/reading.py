"""The flags that say how to read a table, which every command that reads one takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from rulewood.table.reading.options import ReadOptions

__all__ = ["ReadOptions", "reads_tables"]

# For each field of ReadOptions: the flag's type, what it takes, and its help.
_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "sheet": (str, "NAME", "A workbook's sheet, by name or number."),
    "encoding": (str, "NAME", "A text file's encoding, if not UTF-8: cp1252, gbk, utf-16..."),
    "separator": (str, "CHAR", "The character between cells, or tab, comma, semicolon, space or pipe."),
    "decimal": (str, "CHAR", "The decimal mark, '.' or ','."),
    "day_first": (bool, None, "Whether 01/02/2024 is in February or in January."),
    "date_format": (str, "PATTERN", "The pattern of dates that are not recognised, such as %Y%m%d."),
    "header_row": (int, "N", "The row that holds the column names; 0 if there is none."),
    "skip_rows": (list[int], "N", "Leave this row out; -1 is the last. May be repeated."),
    "all_rows": (bool, None, "Rows that look like units, totals or a repeated header are data."),
    "ragged": (bool, None, "Fill short rows with gaps, and cut long ones."),
    "rename_duplicates": (bool, None, "Number repeated column names."),
    "text": (list[str], "COL", "Read this column as text. May be repeated."),
    "numbers": (list[str], "COL", "Read this column as numbers; its other cells are missing. May be repeated."),
    "missing": (list[str], "WORD", "This word means a missing value. May be repeated."),
}


def _parameter(field: str) -> inspect.Parameter:
    kind, metavar, wording = _FLAGS[field]
    flag = "--day-first/--month-first" if field == "day_first" else f"--{field.replace('_', '-')}"
    annotation = Annotated[kind | None, Option(flag, metavar=metavar, help=wording)]  # type: ignore[valid-type]
    return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags. It receives them as its keyword-only ``reading: ReadOptions``."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {field: value for field in _FLAGS if (value := arguments.pop(field)) is not None}
        command(**arguments, reading=ReadOptions(**given))

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "reading"]
    parameters = [*own, *map(_parameter, _FLAGS)]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
