import warnings

import pytest

import rulewood as rw
from rulewood.table.reading import delimited


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """Read text as a file. What the user is told gathers in ``read.notices``."""

    def read_text(content, name="table.csv", **settings):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            table = rw.read_table(saved(content, name), **settings)
        read_text.notices = "\n".join(str(warning.message) for warning in heard)
        return table

    return read_text


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
