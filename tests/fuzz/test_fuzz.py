"""The first inputs of ``python -m tests.fuzz``, without the bounds checks, for which every kernel compiles again."""

from collections import Counter

import pytest

from tests.fuzz.attempts import PARSERS, capped, outcomes

pytest.importorskip("resource")
N_INPUTS = {"csv": 100, "bif": 600, "model": 400}


@pytest.fixture(scope="module")
def child():
    with capped() as process:
        yield process


@pytest.mark.parametrize("parser", PARSERS)
def test_a_damaged_file_works_or_is_clearly_refused(child, parser, tmp_path):
    found = dict(outcomes(child, parser, range(N_INPUTS.get(parser, 200)), tmp_path))
    assert {number: outcome for number, outcome in found.items() if outcome not in ("used", "refused")} == {}
    assert sorted(Counter(found.values()).values())[-2] >= 10
