import os
import shutil

import pytest

from benchmarks.exports import ENGINES, SERVERS
from tests.cli.conftest import model, rulewood  # noqa: F401
from tests.support import needs


def at_hand(target):
    if target in SERVERS:
        needs(SERVERS[target] in os.environ, f"{SERVERS[target]} is not set; .ci/databases.sh starts a server")
    needs(target != "pmml" or shutil.which("java"), "the PMML evaluator needs Java")
    return target


@pytest.fixture(params=list(ENGINES))
def target(request):
    """Each engine in turn."""
    return at_hand(request.param)


@pytest.fixture(params=["duckdb", "sqlite", *SERVERS])
def database(request):
    return at_hand(request.param)
