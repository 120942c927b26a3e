"""The model file: a zip of one versioned JSON document and ``.npy`` arrays. Loading runs no code."""

import hashlib
import json
import math
import os
import pkgutil
import zipfile
import zlib
from functools import cache, partial
from importlib import import_module
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

import rulewood.models
from rulewood.models.codec import from_document, to_document
from rulewood.models.model import Model
from rulewood.models.shape import require
from rulewood.runtime.errors import ExportError, ModelFileError
from rulewood.runtime.files import PathLike, whole_file
from rulewood.runtime.limits import MAX_DOCUMENT_BYTES, MAX_MODEL_BYTES
from rulewood.runtime.threads import parallel_map

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_ARRAY_HEADER_BYTES, _CHECKSUM_BYTES = 128, 80
_BYTES_WORTH_A_THREAD = 2**21
_BYTES_AT_A_TIME = 2**18
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError, ValueError, OSError)


class _Unreadable(Exception):
    """Why a file that may well be sound cannot be opened, and the remedy."""


def write_file(path: PathLike, content: Any, settings: Any = None) -> None:
    """Store a model, with the JSON ``settings`` of the estimator that made it."""
    arrays: list[NDArray[Any]] = []
    document = {"format": "rulewood", "version": FORMAT_VERSION, "settings": settings}
    document["model"] = to_document(content, arrays)
    arrays = [np.asarray(array, order="C") for array in arrays]
    text, array_bytes = _text(document), sum(array.nbytes + _ARRAY_HEADER_BYTES for array in arrays)
    if excess := _excess(len(text) + _CHECKSUM_BYTES, array_bytes):
        raise ExportError(f"This model {excess}. Train a smaller one.")
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        jobs: list[partial[Any]] = [partial(_write_arrays, archive, arrays), partial(_checksum, text, arrays)]
        _, checksum = parallel_map(lambda job: job(), jobs, None if array_bytes > _BYTES_WORTH_A_THREAD else 1)
        text = f'{{"checksum": "{checksum}", '.encode() + text[1:]
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED, compresslevel=1)


def _write_arrays(archive: zipfile.ZipFile, arrays: list[NDArray[Any]]) -> None:
    """As they are: deflating a forest takes longer than growing it."""
    for position, array in enumerate(arrays):
        member = zipfile.ZipInfo(f"{position}.npy")  # It has a fixed date, so the same model gives the same bytes.
        with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as stream:
            np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
            stream.write(_bytes_of(array))


def _excess(document_bytes: int, array_bytes: int) -> str | None:
    if document_bytes > MAX_DOCUMENT_BYTES:
        return f"has {document_bytes >> 20:,} MiB of JSON, over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a file"
    if array_bytes > MAX_MODEL_BYTES:
        return f"has {array_bytes / 2**30:,.1f} GiB of arrays, over the limit of {MAX_MODEL_BYTES >> 30} GiB for a file"
    return None


def _text(document: dict[str, Any]) -> bytes:
    return json.dumps(document, sort_keys=True).encode()


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _checksum(text: bytes, arrays: list[NDArray[Any]]) -> str:
    digest = hashlib.sha256(text)
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(_bytes_of(array))
    return digest.hexdigest()


@cache
def _register_shapes() -> None:
    for module in pkgutil.iter_modules(rulewood.models.__path__):  # Each shape registers itself when imported.
        import_module(f"rulewood.models.{module.name}")


def read_file(path: PathLike) -> tuple[Model, Any]:
    """The checked model, and the settings stored with it."""
    _register_shapes()
    name = os.fspath(path)
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            document, arrays = _unpack(file)
            model = from_document(document["model"], Model, arrays)
            with np.errstate(all="ignore"):
                model.validate()
        except _Unreadable as error:
            raise ModelFileError(f"{name} {error}") from None
        except _DAMAGE as error:
            raise ModelFileError(
                f"{name} is not a rulewood model file, or is damaged or truncated ({error}). Save the model again."
            ) from error
    return model, document.get("settings")


def _unpack(file: IO[bytes]) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        require(_DOCUMENT in archive.namelist(), f"no {_DOCUMENT}")
        require(
            all(m.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members), "an unknown packing"
        )
        size = archive.getinfo(_DOCUMENT).file_size
        if excess := _excess(size, sum(member.file_size for member in members) - size):
            raise _Unreadable(f"{excess}. Check where it came from: rulewood writes none so large.")
        with archive.open(_DOCUMENT) as stream:
            document = json.loads(stream.read(size))
        require(isinstance(document, dict) and document.get("format") == "rulewood", "another format")
        require(type(document.get("version")) is int and document["version"] > 0, "no format version")
        if document["version"] > FORMAT_VERSION:
            raise _Unreadable(
                f"has format version {document['version']}, from a newer rulewood; this one reads up to version "
                f"{FORMAT_VERSION}. Upgrade rulewood."
            )
        arrays = [_read_array(archive, f"{position}.npy") for position in range(len(members) - 1)]
    require(document.pop("checksum", None) == _checksum(_text(document), arrays), "been altered since it was saved")
    return document, arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as stream:
        # The header is checked first, since NumPy allocates whatever size it claims.
        require(np.lib.format.read_magic(stream) == (1, 0), "an array in an unknown format")
        try:
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
        except Exception as error:  # NumPy lets its parser's own errors through.
            raise ModelFileError("it has an array with a damaged header") from error
        require(dtype.kind in "fiub" and not by_columns and len(shape) <= 32, "an array of an unknown type")
        require(all(0 <= size <= MAX_MODEL_BYTES for size in shape), "an array of the wrong size")
        require(
            math.prod(shape) * dtype.itemsize == archive.getinfo(name).file_size - stream.tell(),
            "an array of the wrong size",
        )
        array = np.empty(shape, dtype)
        room = _bytes_of(array)
        for start in range(0, len(room), _BYTES_AT_A_TIME):
            room[start : start + _BYTES_AT_A_TIME] = stream.read(_BYTES_AT_A_TIME)
        return array
