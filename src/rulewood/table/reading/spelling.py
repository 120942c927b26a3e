"""Which spellings mean the same thing, and which mean nothing."""

import re
import unicodedata
from collections.abc import Callable, Iterable

SPREADSHEET_ERRORS = frozenset(
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"]
)
GAP_WORDS = frozenset(
    ["", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "none", "<na>", "\\n", "?", "-", "--", "–", "—", "."]
    + [error.lower() for error in SPREADSHEET_ERRORS]
)
"""In lower case. They mean a missing value among numbers, dates and Booleans; among text, NA is Namibia."""
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None, 0: None}
_UNCURLED = str.maketrans("‘’“”–—", "''\"\"--")
_FIGURE = re.compile(r"[(+\-−$€£¥ ]*[.,]?\d[\d.,'/: \xa0T+-]*(?:[eE][+-]?\d+)?[)%$€£¥Z ]*")


def tidy(text: str) -> str:
    """Without the differences that nobody can see."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).replace("\r\n", "\n")).strip()


def folded(text: str) -> str:
    """The same for spellings that differ in case, character width, spacing, curled quotes or a final full stop."""
    words = " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().translate(_UNCURLED).split())
    return words[:-1] if words.endswith(".") and words[-2:-1].isalnum() else words


def folded_name(name: str) -> str:
    """The same for Passenger Id, PassengerId and passenger_id too."""
    return re.sub("[ _]", "", folded(name))


def is_gap(text: str) -> bool:
    return text.strip().lower() in GAP_WORDS


def is_figure(text: str) -> bool:
    """Whether a cell looks like a number, a date or a time, in any of the usual spellings."""
    return len(text) < 50 and _FIGURE.fullmatch(text.strip()) is not None


class Vocabulary:
    """Known names or levels. Another spelling finds the one that it stands for, if there is only one."""

    def __init__(self, words: Iterable[str], fold: Callable[[str], str] = folded) -> None:
        self.words, self._fold = set(words), fold
        self._loose: dict[str, str | None] = {}

    def find(self, text: str) -> str | None:
        for spelling in (text, tidy(text)):
            if spelling in self.words:
                return spelling
        if not self._loose:
            for word in self.words:
                key = self._fold(word)
                self._loose[key] = None if key in self._loose else word
        return self._loose.get(self._fold(text))
