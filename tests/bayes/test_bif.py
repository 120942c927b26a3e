import gzip
import re

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rulewood as rw
from tests.bayes.oracles import random_network
from tests.support import AWKWARD

LOOSE = """// As other tools write it.
network "Dog Problem" { property "credal-set; constant" ; }
variable "light on" { /* two
   states */ type discrete[2] { "true" "false" }; property position = (73, 165); }
VARIABLE out{type discrete [ 3 ] {<5, 5-12, very high};}
variable bark { type discrete [2] { Asy/Patch, table }; }
probability ( out ) { table 0.33 0.33 0.33 ; }
probability ( "light on" "out" ) { table 0.6 0.05 1e-1 0.4 0.95 .9; }
probability ( bark | out, "light on" ) { default 0.5, 0.5; (very high, false) 0.25, 0.75; }
"""


def read(text, folder, name="net.bif"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return rw.BayesianNetwork.from_bif(folder / name)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (LOOSE, "a.bif"),
        (LOOSE.replace("\n", "\r\n").encode("utf-8-sig"), "a.bif"),
        (LOOSE.encode("utf-16"), "a.bif"),
        (gzip.compress(LOOSE.encode()), "a.gz"),
    ],
    ids=["plain", "windows", "utf-16", "gzip"],
)
def test_reads_the_formats_variants(content, name, tmp_path):
    network = read(content, tmp_path, name)
    assert network.states("out") == ["<5", "5-12", "very high"] and network.states("bark") == ["Asy/Patch", "table"]
    assert_allclose(network.table("out"), 1 / 3)
    assert_allclose(network.table("light on"), [[0.6, 0.4], [0.05, 0.95], [0.1, 0.9]])
    assert_allclose(network.table("bark")[..., 0], [[0.5, 0.5], [0.5, 0.5], [0.5, 0.25]])


def test_written_files_read_back_exactly(tmp_path):
    levels = [*AWKWARD, "", "// not a comment", "/*", "property", "}", "a b"]
    row = dict.fromkeys(levels, 1 / len(levels))
    awkward = rw.BayesianNetwork(
        {levels[0]: row} | {name: dict.fromkeys(levels, row) for name in levels[1:]},
        dict.fromkeys(levels[1:], levels[0]),
    )
    for network in (awkward, random_network(0)[0]):
        copy = read(network.to_bif(), tmp_path)
        assert copy.arcs == network.arcs
        for name in network.variables:
            assert copy.states(name) == list(map(str, network.states(name)))
            assert_array_equal(copy.table(name), network.table(name))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25, 0.75", "0.25", "line 9: there are 1 probabilities where 2 belong"),
        ("0.25, 0.75", "0.25, 0.25", "'bark' for out='very high', light on='false' add up to 0.5"),
        ("0.25, 0.75", "nan, 1", "line 9: expected a probability from 0 to 1"),
        ("default 0.5, 0.5;", "", "'bark' for out='<5', light on='true' are not given"),
        ("default", "(very high, false)", "given before"),
        ("(very high,", "(very hihg,", "Did you mean 'very high'"),
        ("| out", "| outt", "'outt' is not declared"),
        ("[ 3 ]", "[ 7 ]", "line 5: 'out' should have 7 different states"),
        ("( out ) { table", "( out | bark ) { default", "cycle"),
        ("probability ( out )", "//", "no probabilities for 'out'"),
        ("0.75; }", "0.75", "found the end of the file"),
        ("network", "<?xml", "line 2: expected 'network'"),
        (LOOSE, "", "declares no variable"),
    ],
)
def test_mistakes_are_named(old, new, message, tmp_path):
    with pytest.raises(rw.DataError, match=re.escape(message)):
        read(LOOSE.replace(old, new), tmp_path)


def test_a_file_that_is_no_text_is_named(tmp_path):
    with pytest.raises(rw.DataError, match="line 6, is not utf-8"):
        read(LOOSE.replace("bark", "bärk").encode("latin-1"), tmp_path)
    with pytest.raises(rw.DataError, match="cannot be unpacked"):
        read(gzip.compress(LOOSE.encode())[:-20], tmp_path, "a.gz")
