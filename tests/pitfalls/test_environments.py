"""Case 40: unfriendly places to run."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rulewood.runtime import kernel_cache, progress
from rulewood.runtime.kernel import kernel
from tests.catalog import ESTIMATORS, each, quick
from tests.pitfalls.common import outputs
from tests.support import mixed_table


class Counting(progress.Listener):
    n_compiled = 0

    def compiling(self):
        self.n_compiled += 1


def call_afresh(step):
    """Call a kernel whose callee adds ``step``, as a new process would. Returns its result and whether it compiled."""
    scope = {"kernel": kernel, "STEP": step, "__name__": "rulewood.example"}
    exec("@kernel\ndef callee(x): return x + STEP\n@kernel\ndef caller(x): return callee(x)", scope)
    with progress.listening(listener := Counting()):
        return scope["caller"](1), listener.n_compiled > 0


def test_40_the_cache_is_used_but_never_when_stale_or_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_folders", lambda: [tmp_path])
    assert [call_afresh(1), call_afresh(1), call_afresh(5)] == [(2, True), (2, False), (6, True)]
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:200])
    assert [call_afresh(1), call_afresh(1)] == [(2, True), (2, False)]


def test_40_kernels_run_with_nowhere_to_cache_them(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(kernel_cache, "_folders", lambda: [tmp_path / "file" / "cache"])
    assert [call_afresh(2), call_afresh(2)] == [(3, True), (3, True)]


@each(ESTIMATORS)
def test_40_two_threads_fit_at_once_and_write_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table(0, n_rows=12_000 if name == "C45Classifier" else 1_000)
    y = np.unique(y, return_inverse=True)[1]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: outputs(quick(name).fit(X, y), X), range(2))
    assert_array_equal(first, second)
    assert not list(tmp_path.iterdir())


_FORK = """
import os, signal, sys
import rulewood as rw
assert not {"numba", "numpy", "polars", "sklearn"} & set(sys.modules)
import numpy as np
from tests.catalog import ESTIMATORS, quick
from tests.support import mixed_table
X, y = mixed_table(0, n_rows=40_000)
y = np.unique(y, return_inverse=True)[1]
tables = {name: (X, y) if name == "C45Classifier" else (X[:1_000].rechunk(), y[:1_000]) for name in ESTIMATORS}
def answers():
    return [quick(name).fit(*table).predict(table[0]).tolist() for name, table in tables.items()]
expected = answers()
if not os.fork():
    signal.alarm(300)
    os._exit(int(answers() != expected))
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_40_importing_loads_nothing_and_a_forked_child_can_fit(pytestconfig):
    assert subprocess.run([sys.executable, "-c", _FORK], cwd=pytestconfig.rootpath).returncode == 0


def test_40_a_tree_is_drawn_with_no_home_and_no_other_program(rulewood, model, tmp_path):
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "PATH"], str(tmp_path / "file" / "nowhere"))
    command = [sys.executable, "-m", "rulewood", "show", model, "--picture", "tree.svg"]
    assert subprocess.run(command, env=os.environ | nowhere).returncode == 0
    assert "Gentoo" in (tmp_path / "tree.svg").read_text()
