"""Which files a path, folder or glob stands for, and their bytes as UTF-8."""

import codecs
import glob
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias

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
_SIGNATURES = {b"PK\3\4": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls", b"PAR1\x15": ".parquet", b"\x1f\x8b": ".csv.gz"}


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


def plain_path(file: File, encoding: str, cleanup: ExitStack) -> Path:
    """A UTF-8 file that can be read twice: this one, or a temporary copy of a pipe, a .gz or another encoding."""
    packed = file.path.suffix.lower() == ".gz"
    if encoding == "utf-8" and not packed and file.path.is_file():
        return file.path
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rulewood-"))) / "table"
    with ExitStack() as opened:
        stream: Any = sys.stdin.buffer if file.path == Path("-") else opened.enter_context(file.path.open("rb"))
        stream = gzip.GzipFile(fileobj=stream) if packed else stream
        out: IO[Any] = opened.enter_context(copy.open("wb"))
        if encoding != "utf-8":
            stream = io.TextIOWrapper(stream, encoding, newline="")
            opened.callback(stream.detach)
            out = opened.enter_context(io.TextIOWrapper(out, "utf-8", newline=""))  # type: ignore[type-var]
        try:
            shutil.copyfileobj(stream, out)
        except UnicodeError as error:
            raise _undecodable(str(file), encoding) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{file} cannot be unpacked ({error}). Copy or export it again.") from error
    return copy


def decoded(data: bytes, place: str, first_line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise _undecodable(f"{place}, line {line:,},", "utf-8") from error


def check_is_text(start: bytes, place: str) -> None:
    """Name what a file really is, from its first bytes."""
    for signature, suffix in _SIGNATURES.items():
        if start.startswith(signature):
            raise DataError(f"{place} is not text: it starts like a {suffix} file. Rename it to end in {suffix}.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start[:4]:
        raise DataError(f"{place} is not UTF-8 text: it starts like UTF-16. If it is, pass --encoding utf-16.")


def text_lines(file: File, encoding: str) -> list[str]:
    with ExitStack() as cleanup:
        data = plain_path(file, encoding, cleanup).read_bytes()
    check_is_text(data, str(file))
    return decoded(unix_lines(data.removeprefix(codecs.BOM_UTF8)), str(file)).split("\n")


def unix_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _undecodable(place: str, encoding: str) -> DataError:
    return DataError(
        f"{place} is not {encoding} text. Name the encoding that it was saved in with --encoding: "
        "cp1252 (Western Windows), gbk (Chinese Windows), utf-16 or another."
    )
