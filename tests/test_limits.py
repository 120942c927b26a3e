"""Past each limit the refusal is quick and clear, in a process that could not hold what was asked for."""

import contextlib
import gzip
import io
import zipfile

import numpy as np
import pytest

import rulewood as rw
from benchmarks.capped import Capped
from benchmarks.limits import dense_bif, many_classes, many_levels, wide_csv
from rulewood.cli.app import run
from rulewood.runtime import limits
from tests.reading.test_workbooks import TABLE, xlsx

pytest.importorskip("resource")
GIGABYTES, SECONDS = 2, 10
TRAIN = "train {} -t y -l c45"


def fit(path):
    table = rw.read_table(path)
    rw.C45Classifier().fit(table.drop("y"), table["y"])


def ask(path):
    network = rw.BayesianNetwork.from_bif(path)
    network.query("c0", {name: "a" for name in network.variables if name[0] == "e"})


def claiming(path, sizes):
    """A small zip whose members say that they unpack to these sizes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, size in sizes.items():
            archive.writestr(name, "{}")
            archive.getinfo(name).file_size = size


def arff(path, n_columns, n_rows):
    path.write_text("".join(f"@attribute x{at} real\n" for at in range(n_columns)) + "@data\n" + "{}\n" * n_rows)


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def many_parents(path):
    names = [f"c{at}" for at in range(27)]
    variables = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    path.write_text(f"{variables} probability ( {' '.join(names)} ) {{ default 0.5, 0.5; }}")


GIVEN = " ".join(f"--given=e{one}_{other}=a" for one in range(40) for other in range(one))
# For each file: how to write it, the call and the command that meet the limit, and what they say.
CASES = {
    "columns.csv": (lambda path: wide_csv(path, limits.MAX_COLUMNS + 1, 3), fit, TRAIN, "100,001 columns"),
    "columns.arff": (lambda path: arff(path, limits.MAX_COLUMNS + 1, 1), fit, TRAIN, "100,001 columns"),
    "levels.parquet": (
        lambda path: many_levels(limits.MAX_LEVELS + 1, limits.MAX_LEVELS + 1).write_parquet(path),
        fit,
        f"{TRAIN} --use id",
        "2,000,001 levels",
    ),
    "classes.csv": (
        lambda path: many_classes(limits.MAX_CLASSES + 1, 20_002).write_csv(path),
        fit,
        TRAIN,
        "10,001 classes",
    ),
    "line.csv": (lambda path: path.write_bytes(b"x,y\n" + b"1," * limits.MAX_LINE_BYTES), fit, TRAIN, "a line of over"),
    "large.arff": (lambda path: hollow(path, limits.MAX_TEXT_BYTES + 1), fit, TRAIN, "4,096 MiB"),
    "sparse.arff": (lambda path: arff(path, 10_000, 50_001), fit, TRAIN, "500,000,000 cells"),
    "corner.xlsx": (
        lambda path: path.write_bytes(xlsx(s=TABLE | {(2**20 - 1, 2**14 - 1): 1})),
        fit,
        TRAIN,
        "column XFD",
    ),
    "large.xlsx": (lambda path: claiming(path, {"xl/sharedStrings.xml": 2**33}), fit, TRAIN, "limit of 4 GiB"),
    "width.bif": (lambda path: dense_bif(path, 40), ask, f"query {{}} c0 {GIVEN}", "too wide"),
    "parents.bif": (many_parents, ask, "query {} c0", "67,108,864 probabilities"),
    "large.bif.gz": (
        lambda path: path.write_bytes(gzip.compress(bytes(2**24), 1) * 500),
        ask,
        "query {} c0",
        "limit of 64 MiB",
    ),
    "arrays.rwm": (
        lambda path: claiming(path, {"model.json": 2, "0.npy": 2**34}),
        rw.load,
        "show {}",
        "limit of 8 GiB",
    ),
    "document.rwm": (lambda path: claiming(path, {"model.json": 2**31}), rw.load, "show {}", "limit of 256 MiB"),
    "rules.txt": (lambda path: hollow(path, 2**33), rw.load_rules, None, "limit of 256 MiB"),
}


@pytest.fixture(scope="module")
def child():
    with contextlib.closing(Capped(GIGABYTES)) as process:
        yield process


def command(words):
    with contextlib.redirect_stderr(said := io.StringIO()):
        return run(words), said.getvalue().splitlines()[-1]


@pytest.mark.parametrize("name", CASES)
def test_a_file_past_a_limit_is_refused(child, name, tmp_path):
    write, call, line, message = CASES[name]
    write(path := tmp_path / name)
    with pytest.raises(rw.RulewoodError, match=message):
        child(SECONDS, call, path)
    if line:
        status, said = child(SECONDS, command, [str(path) if word == "{}" else word for word in line.split()])
        assert (status, said[:7], message in said) == (1, "Error: ", True), said


def fit_zeros(shape):
    rw.C45Classifier().fit(np.broadcast_to(0.0, shape), np.broadcast_to(0, shape[:1]))


@pytest.mark.parametrize("shape", [(limits.MAX_ROWS + 1, 1), (10**6, limits.MAX_COLUMNS + 1)])
def test_an_array_past_a_limit_is_refused(child, shape):
    with pytest.raises(rw.DataError, match="over the limit"):
        child(SECONDS, fit_zeros, shape)


def test_the_caps_hold(child):
    with pytest.raises(MemoryError):
        child(SECONDS, np.empty, GIGABYTES * 2**30, np.uint8)
    with pytest.raises(AssertionError, match="took over"):
        child(0.1, sum, range(10**12))
