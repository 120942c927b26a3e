"""Text files in, and output files that appear whole or not at all."""

import gzip
import json
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from rulewood.runtime.errors import DataError, RulewoodError

PathLike: TypeAlias = str | os.PathLike[str]
BAD_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


def is_packed(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_text(
    path: PathLike,
    limit: int,
    refusal: type[RulewoodError] = DataError,
    *,
    encoding: str | None = None,
    remedy: str = "Save it as UTF-8.",
) -> str:
    """A whole file of at most ``limit`` bytes, unpacked if it ends in .gz. Line ends stay as they are.

    Without an ``encoding`` it is read as JSON would be: as UTF-8, or as the UTF-16 that PowerShell's ``>`` writes.
    """
    name, content = os.fspath(path), bytearray()
    try:
        with (gzip.open if is_packed(path) else open)(path, "rb") as file:
            size = file.seek(limit + 1) if is_packed(path) else Path(path).stat().st_size  # Neither takes memory.
            if is_packed(path):
                file.seek(0)
            while size <= limit and (piece := file.read(2**24)):  # A pipe has no size until it is read.
                content += piece
                size = max(size, len(content))
        if size > limit:
            raise refusal(f"{name} is over the limit of {limit >> 20:,} MiB for a file of its kind. Use a smaller one.")
        encoding = encoding or json.detect_encoding(content)
        return content.decode(encoding).removeprefix("\ufeff")
    except BAD_GZIP as error:
        raise refusal(f"{name} cannot be unpacked ({error}). Copy or export it again.") from error
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise refusal(f"{name}, line {line:,}, is not {encoding} text. {remedy}") from error


@contextmanager
def whole_file(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write to a draft beside ``path``, and put it in place only when the block ends well."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or device cannot be replaced.
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()  # Write through a symbolic link, not over it.
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)) and error.errno is not None:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def file_or_stdout(path: PathLike | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with whole_file(path) as file:
            yield file
