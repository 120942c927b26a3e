"""Which files a path, folder or glob stands for."""

import glob
import os
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from rulewood.runtime.errors import DataError, listing
from rulewood.runtime.files import PathLike
from rulewood.table.reading.options import ReadOptions

Format: TypeAlias = Literal["CSV", "Parquet", "workbook", "ARFF", "C4.5"]
_FORMATS: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "CSV"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
    ".arff": "ARFF",
}


class File(NamedTuple):
    path: Path
    format: Format
    partitioned: bool = False
    """Whether folders named column=value lie between the source and this file."""

    def __str__(self) -> str:
        return "standard input" if self.path == Path("-") else str(self.path)


def files_of(source: PathLike, options: ReadOptions) -> list[File]:
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"The source is a {type(source).__name__}. Give the path of a file or folder, or a glob.")
    root = Path(source).expanduser()
    if root.is_dir():
        paths = [path for path in root.rglob("*") if suffix_of(path) in _FORMATS and _visible(path.relative_to(root))]
    elif root.exists() or root == Path("-"):
        paths = [root]
    elif glob.escape(str(root)) != str(root):
        paths = [Path(path) for path in glob.glob(str(root), recursive=True)]  # noqa: PTH207 (it may be absolute)
        paths = [path for path in paths if _visible(Path(path.name))]
    else:
        raise DataError(f"There is no file {str(root)!r}. Check the name and the folder.")
    files = [
        File(path, _format_of(path, options), any("=" in part for part in set(path.parent.parts) - set(root.parts)))
        for path in sorted(paths, key=_natural_order)
        if not path.is_dir()
    ]
    if not files:
        raise DataError(f"There is no CSV, Parquet, xlsx or ARFF file in {str(root)!r}. Check the name and the folder.")
    examples = {file.format: str(file) for file in files}
    if len(examples) > 1:
        raise DataError(
            f"{root} holds files of several formats: {listing(list(examples.values()))}. "
            f"Choose one with a glob, such as '*{files[0].path.suffix}'."
        )
    return files


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _visible(path: Path) -> bool:
    """Spark, Dask and Excel leave markers and lock files beside the data."""
    return not any(part.startswith((".", "_", "~$")) for part in path.parts)


def _natural_order(path: Path) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split("([0-9]+)", str(path)))]


def _format_of(path: Path, options: ReadOptions) -> Format:
    suffix = suffix_of(path)
    if suffix in (".data", ".test", ".cases") and options.header_row is None and sibling(path, ".names").exists():
        return "C4.5"
    return "C4.5" if suffix == ".names" else _FORMATS.get(suffix, "CSV")


def sibling(path: Path, suffix: str) -> Path:
    """The file of the same name with another extension, which may be in capitals."""
    capitals = path.with_suffix(suffix.upper())
    return capitals if capitals.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)
