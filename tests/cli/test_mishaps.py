"""What goes wrong around the program: a full disk, a kill, a closed pipe, a package that is not installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rulewood as rw
from rulewood.cli.app import app

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("model")
TABLE = "penguins.csv -t species"
WRITERS = {
    "out.rwm": f"train {TABLE} -l c45 --no-cv -o",
    "out.csv": "predict model.rwm penguins.csv -o",
    "out.parquet": "predict model.rwm penguins.csv -o",
    "out.json": "predict model.rwm penguins.csv --json -o",
    "out.sql": "export model.rwm --to sql -o",
    "out.md": "steps buys_computer.csv -t buys_computer -o",
    "out.svg": "show model.rwm --picture",
    "out.html": "evaluate model.rwm penguins.csv --report",
}


def python(script, **settings):
    return subprocess.run([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, timeout=600, **settings)


def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(rulewood):
    for name in WRITERS:
        Path(name).write_text("earlier")
    before = set(Path().iterdir())
    script = f"""
import resource
from rulewood.cli.app import run
resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
for name, line in {WRITERS}.items():
    assert run([*line.split(), name]) == 1
"""
    ran = python(script, stdout=subprocess.DEVNULL)
    errors = [line for line in ran.stderr.splitlines() if line.startswith("Error")]
    assert ran.returncode == 0, ran.stderr
    assert [error.partition(". ")[0] for error in errors] == [f"Error: {name}: File too large" for name in WRITERS]
    assert set(Path().iterdir()) == before
    assert {Path(name).read_text() for name in WRITERS} == {"earlier"}


def test_a_kill_at_any_point_of_saving_leaves_the_earlier_file():
    """The cap on a file's size chooses the byte at which the kill comes; the last comes just before the renaming."""
    earlier = Path("model.rwm").read_bytes()
    script = f"""
import os, resource, signal, rulewood as rw
model = rw.load("model.rwm")
model.set_params(max_depth=9)
for size in [*range(0, {len(earlier)} - 30, 199), None]:
    if not os.fork():
        if size is None:
            os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)
        else:
            signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        model.save("model.rwm")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""
    ran = python(script)
    assert ran.returncode == 0, ran.stderr
    assert Path("model.rwm").read_bytes() == earlier


PRINTERS = [
    "--help",
    "--version",
    f"train {TABLE} -l c45 --no-cv",
    f"train {TABLE} -l c45 --no-cv --json",
    "predict model.rwm penguins.csv",
    "predict model.rwm penguins.csv --json",
    "show model.rwm",
    "evaluate model.rwm penguins.csv",
    f"check {TABLE}",
    f"compare {TABLE} -l c45 --folds 2",
    "steps buys_computer.csv -t buys_computer",
    "export model.rwm --to sql",
    "export model.rwm --to onnx",
    "query net.bif rain",
    "compile oner",
]


def test_a_closed_pipe_ends_every_command_quietly():
    assert {command.name or command.callback.__name__ for command in app.registered_commands} <= {
        line.split()[0] for line in PRINTERS
    }
    rw.BayesianNetwork({"rain": {"yes": 0.2, "no": 0.8}}).to_bif("net.bif")
    script = f"""
import os, sys, warnings, rulewood.cli.app, rulewood.cli.tables, rulewood.assess.comparison, rulewood.estimators.trees
warnings.filterwarnings("ignore", ".* use of fork")  # The libraries' threads are idle.
from rulewood.cli import main
for line in {PRINTERS}:
    if not os.fork():
        main(line.split())
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), file=sys.stderr, flush=True)
"""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        lines = python(script, stdout=closed).stderr.splitlines()
    assert [line for line in lines if not line.startswith("Note: ")] == ["status 1"] * len(PRINTERS)


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("export model.rwm --to onnx -o out", "onnx", "onnx"),
        ("export model.rwm --to onnx -o out --verify penguins.csv", "onnxruntime", "onnx"),
        ("export model.rwm --to sql --verify penguins.csv", "duckdb", "sql"),
        ("export model.rwm --to pmml --verify penguins.csv", "jpmml_evaluator", "pmml"),
        (f"train {TABLE} --workers 2", "distributed", "dask"),
        (f"compare {TABLE} --workers 2", "distributed", "dask"),
    ],
)
def test_a_missing_extra_names_its_install_command(rulewood, monkeypatch, line, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    status, out, err = rulewood(line)
    assert (status, out) == (1, "")
    assert f'pip install ".[{extra}]"' in err


def test_a_full_device_gives_a_message(rulewood):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no device that is always full")
    for name in ("full.csv", "full.parquet"):
        Path(name).symlink_to("/dev/full")
        status, _, err = rulewood("predict model.rwm penguins.csv -o", name)
        assert (status, "No space left" in err) == (1, True)
