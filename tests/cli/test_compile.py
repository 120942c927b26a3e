import os
import subprocess
import sys

import pytest

from rulewood.cli import compile as compiling
from rulewood.runtime import progress
from tests.support import EXAMPLES


def test_after_compile_a_learner_needs_no_compiling(tmp_path):
    def errors_of(*words):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        command = [sys.executable, "-m", "rulewood", *map(str, words)]
        return subprocess.run(command, env=environment, cwd=tmp_path, check=True, capture_output=True, text=True).stderr

    table = EXAMPLES / "penguins.csv"
    errors_of("compile", "oner")
    said = errors_of("train", table, "--target", "species", "--learner", "oner", "--output", "m.rwm")
    said += errors_of("predict", "m.rwm", table, "--reasons")
    assert "Saved" in said
    assert "compiles" not in said


@pytest.fixture
def started(monkeypatch):
    processes = []

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    monkeypatch.setattr(compiling, "thread_count", lambda n_jobs: 3)
    return processes


def test_helpers_start_once_at_the_first_miss_and_end_with_the_comparison(started):
    with compiling.compiling_beside(["oner", "c45", "forest"], 500, 2):
        assert not started
        progress.current().compiling()
        progress.current().compiling()
        assert [process.poll() for process in started] == [None, None]
    assert None not in [process.returncode for process in started]


def test_one_learner_gets_no_helper(started):
    with compiling.compiling_beside(["oner"], 500, 2):
        progress.current().compiling()
    assert not started
