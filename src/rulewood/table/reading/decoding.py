"""A file's bytes as text, in the encoding that the user names. None is ever guessed."""

import gzip
import io
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from rulewood.runtime.errors import DataError
from rulewood.runtime.files import BAD_GZIP, is_packed, read_text
from rulewood.runtime.limits import MAX_TEXT_BYTES
from rulewood.table.reading.paths import File

_SIGNATURES = {b"PK\3\4": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls", b"PAR1\x15": ".parquet", b"\x1f\x8b": ".csv.gz"}
_NAME_THE_ENCODING = (
    "Name the encoding that it was saved in with --encoding: cp1252 (Western Windows), gbk (Chinese Windows), "
    "utf-16 or another."
)


def text_lines(file: File, encoding: str) -> list[str]:
    text = read_text(file.path, MAX_TEXT_BYTES, encoding=encoding, remedy=_NAME_THE_ENCODING)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def plain_path(file: File, encoding: str, cleanup: ExitStack) -> Path:
    """A UTF-8 file that can be read twice: this one, or a temporary copy of a pipe, a .gz or another encoding."""
    if encoding == "utf-8" and not is_packed(file.path) and file.path.is_file():
        return file.path
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rulewood-"))) / "table"
    with ExitStack() as opened:
        stream: Any = sys.stdin.buffer if file.path == Path("-") else opened.enter_context(file.path.open("rb"))
        stream = gzip.GzipFile(fileobj=stream) if is_packed(file.path) else stream
        out: IO[Any] = opened.enter_context(copy.open("wb"))
        if encoding != "utf-8":
            stream = io.TextIOWrapper(stream, encoding, newline="")
            opened.callback(stream.detach)
            out = opened.enter_context(io.TextIOWrapper(out, "utf-8", newline=""))  # type: ignore[type-var]
        try:
            shutil.copyfileobj(stream, out)
        except UnicodeError as error:
            raise DataError(f"{file} is not {encoding} text. {_NAME_THE_ENCODING}") from error
        except BAD_GZIP as error:
            raise DataError(f"{file} cannot be unpacked ({error}). Copy or export it again.") from error
    return copy


def decoded(data: bytes, place: str, first_line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise DataError(f"{place}, line {line:,}, is not utf-8 text. {_NAME_THE_ENCODING}") from error


def check_is_text(start: bytes, place: str) -> None:
    """Refuse, by its first bytes, a file that is no CSV whatever it is called."""
    for signature, suffix in _SIGNATURES.items():
        if start.startswith(signature):
            raise DataError(f"{place} is not text: it starts like a {suffix} file. Rename it to end in {suffix}.")
    if b"\0" in start[:4]:
        raise DataError(f"{place} is not utf-8 text. {_NAME_THE_ENCODING}")
