"""The Bayesian Interchange Format (BIF 0.15), for discrete variables."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, suggestion
from rulewood.runtime.files import PathLike, read_text
from rulewood.runtime.limits import MAX_BIF_BYTES, MAX_NETWORK_CELLS, MAX_PARENTS

_WORD = r'(?:[^\s,;(){}\[\]|"/]|/(?![/*]))++'
_TOKEN = re.compile(rf'//[^\r\n]*+|/\*.*?(?:\*/|\Z)|("(?:[^"\\]|\\.)*+"?|{_WORD}|\S)', re.DOTALL)
_BARE, _QUOTED = re.compile(_WORD), re.compile(r'"((?:[^"\\]|\\.)*+)"', re.DOTALL)


class Node(NamedTuple):
    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats
    """One axis for each parent, then one for the states. NaN where nothing was given."""


def read_bif(path: PathLike) -> list[Node]:
    """The variables of a BIF file, in the order that it declares them."""
    return parse_bif(read_text(path, MAX_BIF_BYTES), os.fspath(path))


def parse_bif(text: str, source: str = "The text") -> list[Node]:
    return _Parser(text, source).nodes()


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        self.tokens = (found for found in _TOKEN.finditer(text) if found[1])
        self.token, self.place, self.last_place = "", 0, 0
        self.states: dict[str, dict[str, int]] = {}
        self.found: dict[str, Node] = {}
        self.n_cells = 0
        self.take()

    def error(self, problem: str, place: int | None = None) -> DataError:
        line = self.text.count("\n", 0, self.last_place if place is None else place) + 1
        return DataError(f"{self.source}, line {line}: {problem}")

    def unexpected(self, wanted: str) -> DataError:
        seen = repr(self.token[:40]) if self.token else "the end of the file"
        return self.error(f"expected {wanted} but found {seen}. Check that this is a whole BIF file.", self.place)

    def take(self) -> str:
        taken, found, self.last_place = self.token, next(self.tokens, None), self.place
        self.token, self.place = (found[1], found.start()) if found else ("", self.place)
        return taken

    def accept(self, word: str) -> bool:
        return self.token.lower() == word and bool(self.take())

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected(repr(word))

    def name(self, wanted: str = "a name") -> str:
        if quoted := _QUOTED.fullmatch(self.token):
            self.take()
            return re.sub(r'\\([\\"])', r"\1", quoted[1])
        if not _BARE.fullmatch(self.token):
            raise self.unexpected(wanted)
        return self.take()

    def names(self, closing: str, n_wanted: int) -> list[str]:
        """A list with commas, where a name may then hold spaces, or without."""
        groups: list[list[str]] = [[]]
        while not self.accept(closing):
            if self.accept(","):
                groups.append([])
            else:
                groups[-1].append(self.name(f"a name or {closing!r}"))
        words = [word for group in groups for word in group]
        return words if len(words) == n_wanted else [" ".join(group) for group in groups if group]

    def numbers(self, n_wanted: int) -> Floats:
        numbers = []
        while not self.accept(";"):
            if self.accept(","):
                continue
            try:
                numbers.append(float(self.token))
            except ValueError:
                raise self.unexpected("a probability or ';'") from None
            if not 0 <= numbers[-1] <= 1.01:
                raise self.unexpected("a probability from 0 to 1")
            self.take()
        if len(numbers) != n_wanted:
            raise self.error(
                f"there are {len(numbers):,} probabilities where {n_wanted:,} belong. Give one for each state."
            )
        return np.array(numbers)

    def entries(self) -> Iterator[None]:
        """Stop at each entry of a block, other than its properties."""
        self.expect("{")
        while not self.accept("}"):
            if self.accept("property"):
                end = re.compile(r'(?:[^;"]|"[^"\n]*+"|")*+;').match(self.text, self.last_place)
                if end is None:
                    raise self.error("this property never ends. Put ';' after it.")
                self.tokens = (found for found in _TOKEN.finditer(self.text, end.end()) if found[1])
                self.take()
            elif not self.accept(";"):
                yield

    def nodes(self) -> list[Node]:
        while self.token:
            if self.accept("network"):
                while self.token != "{":
                    self.name("the network's name or '{'")
                for _ in self.entries():
                    raise self.unexpected("'property' or '}'")
            elif self.accept("variable"):
                self.variable()
            elif self.accept("probability"):
                self.probability()
            else:
                raise self.unexpected("'network', 'variable' or 'probability'")
        if not self.states:
            raise DataError(f"{self.source} declares no variable. Check that it is a BIF file.")
        if bare := [name for name in self.states if name not in self.found]:
            raise DataError(f"{self.source} gives no probabilities for {bare[0]!r}. Add its probability block.")
        return [self.found[name] for name in self.states]

    def variable(self) -> None:
        name = self.name()
        for _ in self.entries():
            for word in ("type", "discrete", "["):
                self.expect(word)
            if name in self.states:
                raise self.error(f"{name!r} is declared twice. Keep one.")
            if not re.fullmatch(r"0*[1-9][0-9]{0,8}", self.token[:20]):
                raise self.unexpected("the number of states")
            size = int(self.take()[:20])
            self.expect("]")
            self.expect("{")
            states = self.names("}", size)
            self.states[name] = {state: code for code, state in enumerate(states)}
            if not size == len(states) == len(self.states[name]):
                raise self.error(f"{name!r} should have {size:,} different states. Correct the number or the list.")
        if name not in self.states:
            raise self.error(f"{name!r} has no states. Add a line such as: type discrete [ 2 ] {{ yes, no }};")

    def family(self) -> list[str]:
        self.expect("(")
        family: list[str] = []
        while not (family and self.accept(")")):
            if not (self.accept(",") or (len(family) == 1 and self.accept("|"))):
                family.append(name := self.name())
                if name not in self.states:
                    raise self.error(f"{name!r} is not declared above. {suggestion(name, list(self.states))}")
        if family[0] in self.found or len(set(family)) < len(family):
            raise self.error(f"{family[0]!r} has two probability blocks, or a variable twice in one. Keep one.")
        self.n_cells += math.prod(len(self.states[name]) for name in family[: MAX_PARENTS + 1])
        if len(family) > MAX_PARENTS + 1 or self.n_cells > MAX_NETWORK_CELLS:
            raise self.error(
                f"the table of {family[0]!r} passes the limit of {MAX_PARENTS} parents, or of {MAX_NETWORK_CELLS:,} "
                "probabilities in all. Give it fewer parents."
            )
        return family

    def probability(self) -> None:
        child, *parents = self.family()
        n_states = len(self.states[child])
        table, default = np.full([*(len(self.states[name]) for name in parents), n_states], np.nan), None
        for _ in self.entries():
            if self.accept("default"):
                default = self.numbers(n_states)
                continue
            if self.accept("table"):  # Here the child's states change most slowly.
                cells, given = table, np.moveaxis(self.numbers(table.size).reshape(n_states, *table.shape[:-1]), 0, -1)
            elif self.accept("("):
                cells, given = table[self.setting(parents)], self.numbers(n_states)
            else:
                raise self.unexpected("'table', 'default', '(' or '}'")
            if not np.isnan(cells).all():
                raise self.error(f"these probabilities of {child!r} were given before. Keep one set.")
            cells[...] = given
        if default is not None:
            np.copyto(table, default, where=np.isnan(table))
        self.found[child] = Node(child, tuple(self.states[child]), tuple(parents), table)

    def setting(self, parents: list[str]) -> tuple[int, ...]:
        states = self.names(")", len(parents))
        if len(states) != len(parents):
            raise self.error(f"there are {len(states)} states for {len(parents)} parents. Give one for each.")
        for parent, state in zip(parents, states, strict=True):
            if state not in self.states[parent]:
                raise self.error(f"{parent!r} has no state {state!r}. {suggestion(state, list(self.states[parent]))}")
        return tuple(self.states[parent][state] for parent, state in zip(parents, states, strict=True))


def _word(text: str) -> str:
    return text if _BARE.fullmatch(text) and text.isprintable() else '"' + re.sub(r'([\\"])', r"\\\1", text) + '"'


def bif_lines(nodes: Sequence[Node]) -> Iterator[str]:
    """Probabilities are written in full, so that reading them back gives the same network."""
    words = {node.name: [_word(state) for state in node.states] for node in nodes}
    yield "network unknown {\n}"
    for node in nodes:
        states = ", ".join(words[node.name])
        yield f"variable {_word(node.name)} {{\n  type discrete [ {len(node.states)} ] {{ {states} }};\n}}"
    for node in nodes:
        given = f" | {', '.join(map(_word, node.parents))}" if node.parents else ""
        yield f"probability ( {_word(node.name)}{given} ) {{"
        rows = node.table.reshape(-1, len(node.states)).tolist()
        for setting, row in zip(product(*(words[parent] for parent in node.parents)), rows, strict=True):
            start = f"({', '.join(setting)})" if setting else "table"
            yield f"  {start} {', '.join(map(repr, row))};"
        yield "}"
