"""The model file: a zip of one versioned JSON document and ``.npy`` arrays. Loading runs no code."""

import hashlib
import json
import math
import os
import pkgutil
import zipfile
import zlib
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

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_ARRAY_HEADER_BYTES = 128
_LARGEST_TO_COMPRESS = 2**18  # Deflating a big forest would take longer than growing it.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError, ValueError, OSError)


class _Unreadable(Exception):
    """Why a file that may well be sound cannot be opened, and the remedy."""


def write_file(path: PathLike, content: Any, settings: Any = None) -> None:
    """Store a model, with the JSON ``settings`` of the estimator that made it."""
    arrays: list[NDArray[Any]] = []
    document = {"format": "rulewood", "version": FORMAT_VERSION, "settings": settings}
    document["model"] = to_document(content, arrays)
    arrays = [np.asarray(array, order="C") for array in arrays]
    text = json.dumps(document | {"checksum": _checksum(document, arrays)}).encode()
    if excess := _excess(len(text), sum(array.nbytes + _ARRAY_HEADER_BYTES for array in arrays)):
        raise ExportError(f"This model {excess}. Train a smaller one.")
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_DOCUMENT, compressed=True), text)
        for position, array in enumerate(arrays):
            member = _member(f"{position}.npy", compressed=array.nbytes <= _LARGEST_TO_COMPRESS)
            with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


def _excess(document_bytes: int, array_bytes: int) -> str | None:
    if document_bytes > MAX_DOCUMENT_BYTES:
        return f"has {document_bytes >> 20:,} MiB of JSON, over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a file"
    if array_bytes > MAX_MODEL_BYTES:
        return f"has {array_bytes / 2**30:,.1f} GiB of arrays, over the limit of {MAX_MODEL_BYTES >> 30} GiB for a file"
    return None


def _member(name: str, *, compressed: bool) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # It has a fixed date, so the same model gives the same bytes.
    member.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    return member


def _checksum(document: dict[str, Any], arrays: list[NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def read_file(path: PathLike) -> tuple[Model, Any]:
    """The checked model, and the settings stored with it."""
    for module in pkgutil.iter_modules(rulewood.models.__path__):  # Each shape registers itself when imported.
        import_module(f"rulewood.models.{module.name}")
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
    require(document.pop("checksum", None) == _checksum(document, arrays), "been altered since it was saved")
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
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
