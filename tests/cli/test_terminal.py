import io
import os
import signal
import subprocess
import sys
import threading
import time

import polars as pl
import pytest

from rulewood.cli import bars, paths, terminal
from rulewood.runtime import progress

TRAIN = "train penguins.csv --target species --learner c45"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -t species -l c45", "absent.csv"),
        ("train penguins.csv -t specie -l c45", "Did you mean 'species'"),
        ("train penguins.csv -t species -l c54", "Did you mean 'c45'"),
        (f"{TRAIN} --regression", "predicts classes only"),
        (f"{TRAIN} --set depth", "NAME=VALUE"),
        (f"{TRAIN} --set maxdepth=2", "Did you mean 'max_depth'"),
        (f"{TRAIN} --set max_depth=deep", "max_depth is 'deep'"),
        ("train penguins.csv -t species -l bagging --set estimator__max_depth=2", "--set estimator="),
        (f"{TRAIN} --cost Adelie=2", "ACTUAL:PREDICTED=N"),
        (f"{TRAIN} --cost Adelie:Gentoo=-1", "0 or more"),
        (f"{TRAIN} --cost Adelie:Emperor=2", "does not name two classes"),
        (f"{TRAIN} --drop isle", "--drop names 'isle'"),
        (f"{TRAIN} --drop species", "names the target"),
        (f"{TRAIN} --weights body_mass_g", "is missing in data row 4"),
        (f"{TRAIN} --weights island", "'Torgersen' in data row 1"),
        (f"{TRAIN} --encoding klingon", "no text encoding"),
        (f"{TRAIN} --output penguins.csv", "would replace an input"),
        (f"{TRAIN} --output nowhere/model.rwm", "no folder nowhere"),
        (f"{TRAIN} --output .", "is a folder"),
        ("evaluate model.rwm penguins.csv --target island", "which the model reads"),
        ("show absent.rwm", "absent.rwm: No such file"),
        ("show penguins.csv", "penguins.csv"),
        ("predict model.rwm penguins.csv --output model.rwm", "would replace an input"),
        ("predict model.rwm peng*.csv --output ./penguins.csv", "would replace an input"),
        ("predict model.rwm . --output penguins.csv", "would replace an input"),
        ("predict model.rwm penguins.csv --keep tag", "'tag'"),
        ("predict model.rwm buys_computer.csv", "flipper_length_mm"),
        ("evaluate model.rwm penguins.csv --target kind", "'kind'"),
    ],
)
def test_a_mistake_gives_one_message(rulewood, model, line, message):
    status, out, err = rulewood(line)

    assert (status, out) == (1, "")
    assert err.startswith("Error: ")
    assert message in err
    assert len(err.splitlines()) == 1


def test_wrong_usage_has_its_own_status(rulewood):
    status, _, err = rulewood("train penguins.csv")
    assert (status, "--target" in err) == (2, True)


def test_the_tables_text_is_neither_markup_nor_terminal_control(rulewood, monkeypatch):
    levels = ["[bold]a[/nope]", "b\x1b[2J"] * 20
    pl.DataFrame({"[red]x\x07": levels, "y": levels}).write_parquet("t.parquet")
    commands = ["train t.parquet -t y -l c45 -o m.rwm", "show m.rwm --rules", "check t.parquet -t y"]
    results = [rulewood(line) for line in (*commands, "evaluate m.rwm t.parquet")]
    assert "b\x1b[2J" in rulewood("predict m.rwm t.parquet").out  # Data for a program is left as it is.
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    for status, out, err in (*results, rulewood("predict m.rwm t.parquet")):
        assert status == 0
        assert "[bold]a[/nope]" in out
        assert "b\\x1b[2J" in out
        assert not {"\x1b", "\x07"} & set(out + err)


def test_compiling_is_announced_once_and_tasks_are_silent_without_a_terminal(capsys):
    with terminal.attached(), progress.task("Growing", 2) as advance:
        progress.current().compiling()
        advance(1)
        progress.current().compiling()

    (line,) = capsys.readouterr().err.splitlines()
    assert "compiles once" in line


def test_long_work_draws_a_bar_on_a_terminal(monkeypatch):
    drawn = threading.Event()

    class Screen(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "[b]Growing" in text and "25%" in text:
                drawn.set()
            return super().write(text)

    monkeypatch.setattr(bars, "_PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setenv("TERM", "xterm")
    with terminal.attached(), progress.task("[b]Growing", 4) as advance:
        advance(1)
        assert drawn.wait(30)
    assert sys.stderr is screen


def started(*arguments, **streams):
    return subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **streams)


def test_help_and_predict_import_only_what_they_need(model):
    script = f"""
import sys
from rulewood.cli.app import run
assert run(["train", "--help"]) == 0 and not {{"numpy", "polars", "numba"}} & set(sys.modules)
assert run(["predict", "{model}", "penguins.csv"]) == run(["show", "{model}"]) == 0
assert run(["evaluate", "{model}", "penguins.csv"]) == 0 and "sklearn" not in sys.modules
"""
    process = started("-c", script)
    _, err = process.communicate()
    assert process.returncode == 0, err


def test_ctrl_c_stops_the_work_and_leaves_no_file(rulewood, model, monkeypatch, tmp_path):
    def interrupted(frames):
        yield from frames
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(30)

    real = paths.read_batches
    monkeypatch.setattr(paths, "read_batches", lambda *given, **settings: interrupted(real(*given, **settings)))
    previous, before = signal.signal(signal.SIGINT, signal.default_int_handler), set(tmp_path.iterdir())
    try:
        assert rulewood("predict", model, "penguins.csv", "-o", "p.csv") == (130, "", "")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert set(tmp_path.iterdir()) == before
