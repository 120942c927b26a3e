"""The parts of a document, which may become text, Markdown or HTML. All of their text is plain."""

import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rulewood.assess.text import paragraphs, table_text


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Listing:
    """Lines whose spacing matters."""

    text: str


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Collection[int] = (0,)
    """The columns of words. The others are figures, aligned on the right."""
    marked: int | None = None
    """The row that won."""


Block: TypeAlias = Heading | Listing | Table | str
"""A string is a paragraph."""

_LINE_WIDTH = 100
_HEADING_SIGNS = {1: "", 2: "== ", 3: "-- "}
_MARKDOWN_SIGNS = re.compile(
    r"[\\`*\[\]|~$&#]|<(?!=? |[=\d][^\s@]*(?: |$))|(?<![^\W_])_|_(?![^\W_])|^[->+=]|(?<=\d)[.)](?= )"
)


def as_text(blocks: Iterable[Block]) -> str:
    return paragraphs(*map(_text, blocks))


def as_markdown(blocks: Iterable[Block]) -> str:
    return paragraphs(*map(_markdown, blocks))


def _text(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{_HEADING_SIGNS[block.level]}{block.text}"
    if isinstance(block, Table):
        rows = [[*row, "<-" * (place == block.marked)] for place, row in enumerate(block.rows)]
        return table_text([[*block.head, ""], *rows], block.left)
    if isinstance(block, Listing):
        return block.text
    return textwrap.fill(block, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{'#' * block.level} {_escaped(block.text)}"
    if isinstance(block, Listing):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}text\n{block.text}\n{fence}"
    if isinstance(block, Table):
        rule = [":--" if place in block.left else "--:" for place in range(len(block.head))]
        rows = [
            [f"**{cell}**" if place == block.marked and cell else cell for cell in map(_escaped, row)]
            for place, row in enumerate(block.rows)
        ]
        return "\n".join(f"| {' | '.join(row)} |" for row in (map(_escaped, block.head), rule, *rows))
    return _escaped(block)


def _escaped(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup."""
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(text.split()))
