import json
import shutil
from typing import NamedTuple

import pytest

from rulewood.cli.app import run
from tests.support import EXAMPLES


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def rulewood(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder that holds the examples. Words after the first are not split."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def command(line, *words):
        status = run([*line.split(), *map(str, words)])
        out, err = capfd.readouterr()
        return Ran(status, out, "".join(line for line in err.splitlines(True) if "compiles once" not in line))

    return command


@pytest.fixture
def model(rulewood):
    """The name of a saved tree for the penguins."""
    assert rulewood("train penguins.csv --target species --learner c45 --no-cv --output model.rwm").status == 0
    return "model.rwm"
