"""The grammar of printed rules. Everything stays text here; ``rule_parser`` gives it types."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, TypeVar

from rulewood.explain.rule_text import CUT, FIRST_MATCH, OTHERS, VOTING
from rulewood.explain.wording import KEYWORD
from rulewood.runtime.errors import RuleSyntaxError

T = TypeVar("T")

_SPACE = re.compile(r"[^\S\n]*+(?:#[^\n]*+)?")
_BLANK_LINES = re.compile(r"(?:\s++|#[^\n]*+)*+")
_QUOTED = re.compile(r"""`(?:[^`]++|``)*+`|"(?:[^"\n]++|"")*+"|'(?:[^'\n]++|'')*+'""")
_OPERATOR = re.compile(r"<=|>=|!=|<>|==|=|<|>")
_AMOUNT = r"\d[\d,]*+(?:\.\d++)?"
_ROWS, _WRONG = re.compile(rf"({_AMOUNT}) rows?\b"), re.compile(rf"({_AMOUNT}) wrong\b")
_NUMBER = re.compile(r"(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_HEADING = re.compile(r"\w++ for ")
_TWO_TESTS = re.compile(r"(?i)[-\d.]++ and ")
_REVERSED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ENDS = {"name": "<>=!", "value": "", "item": ","}
"""What ends each kind of unquoted text, besides brackets and keywords."""


def _bare(ends: str, *, any_case: bool) -> re.Pattern[str]:
    keyword = KEYWORD + (r"|(?<!\S)(?i:and|then)(?!\S)" if any_case else "")
    return re.compile(rf"(?:(?!{keyword}|:(?!\S))[^{ends}`;{{}}()\[\]#\n])++")


_BARE = {(kind, loose): _bare(ends, any_case=loose) for kind, ends in _ENDS.items() for loose in (False, True)}


class Test(NamedTuple):
    line: int
    name: str
    bounds: tuple[tuple[str, str], ...] = ()
    """Each is an operator (``<``, ``<=``, ``>`` or ``>=``) and a value."""
    values: tuple[str, ...] | None = None
    """Those that pass, or with ``negated`` fail. None of them at all asks whether the value is missing."""
    negated: bool = False
    or_missing: bool = False


@dataclass
class WrittenRule:
    line: int
    tests: list[Test]
    label: str
    rows: float = 0.0
    wrong: float = 0.0
    vote: float | None = None
    shares: list[tuple[str, float]] = field(default_factory=list)
    other_share: float | None = None


class Declared(NamedTuple):
    line: int
    type: str
    time_zone: str | None = None
    levels: list[tuple[str, float]] | None = None
    """Each with its training rows, or 0."""


@dataclass
class Document:
    source: str
    rules: list[WrittenRule] = field(default_factory=list)
    target: str | None = None
    voting: bool = False
    classes: Declared | None = None
    columns: dict[str, Declared] = field(default_factory=dict)
    n_unnamed: tuple[int, int] | None = None
    """The line that says that columns match by position, and how many there are."""
    costs: list[tuple[int, str, str, float]] = field(default_factory=list)
    """Line, actual, predicted and cost."""

    def fail(self, line: int, cause: str) -> NoReturn:
        raise RuleSyntaxError(f"{self.source}, line {line}: {cause}")


def read_document(text: str, source: str) -> Document:
    reader = _Reader(text, Document(source))
    while reader.find_statement():
        reader.statement()
        if not reader.at_end_of_line():
            reader.fail("the end of the line")
    rules = reader.document.rules
    if not rules or rules[-1].tests:
        line = rules[-1].line if rules else 1
        reader.document.fail(line, "the rules must end with a default. Add a line such as: ELSE no")
    return reader.document


class _Reader:
    def __init__(self, text: str, document: Document) -> None:
        self.text, self.document, self.place, self.line = text, document, 0, 1
        self.any_case = False
        """Whether the rule began with a small ``if``, so that small ``and`` and ``then`` are keywords too."""

    def find_statement(self) -> bool:
        self._take(_BLANK_LINES)
        self.any_case = False
        return self.place < len(self.text)

    def at_end_of_line(self) -> bool:
        self._skip_space()
        return self.text[self.place : self.place + 1] in ("", "\n")

    def fail(self, wanted: str) -> NoReturn:
        rest = self.text[self.place : self.place + 40].partition("\n")[0].strip()
        hint = ""
        if re.match(r"(?i)or\b", rest):
            hint = " For OR, write two rules, or list levels as in: colour in {red, blue}"
        elif rest and wanted.startswith(("AND", "the end")):
            hint = " Put a name or level that holds punctuation or a keyword between backticks."
        self.document.fail(self.line, f"expected {wanted}, but found {repr(rest) if rest else 'nothing more'}.{hint}")

    def statement(self) -> None:
        document, start = self.document, self.place
        if self._word("IF", any_case=True) or self._word("ELSE", any_case=True):
            self._rule(self.text[start : self.place])
        elif self._word(FIRST_MATCH) or self._word(VOTING):
            document.voting = self.text[start : self.place] == VOTING
        elif self._word(CUT):
            document.fail(self.line, "these rules were cut to fit. Print them all, with describe() or `show`.")
        elif self._word("Classes:"):
            document.classes = self._declared(document.classes)
        elif self._word("Columns:"):
            document.n_unnamed = self.line, int(min(self._number("a number of columns"), 1e9))
            self._expect("by position")
        elif self._word("Column"):
            name = self._text("name", "a column's name")
            self._expect(":")
            document.columns[name] = self._declared(document.columns.get(name))
        elif self._word("Cost of predicting"):
            self._cost()
        elif not document.rules and self._take(_HEADING):
            document.target = self._text("name", "the target's name")
            self._expect(":")
            self._take(re.compile(r"[^\n]*+"))
        else:
            self.fail("a rule that starts with IF or ELSE, or a comment that starts with #")

    def _rule(self, opening: str) -> None:
        line, tests, rules = self.line, [], self.document.rules
        if rules and not rules[-1].tests:
            self.document.fail(line, f"the ELSE on line {rules[-1].line} must be the last rule. Move it down.")
        self.any_case = not opening.isupper()
        if opening.upper() == "IF":
            tests.append(self._test())
            while self._joining_word("AND"):
                tests.append(self._test())
            if not self._joining_word("THEN"):
                self.fail("AND or THEN")
        elif self._word("IF", any_case=self.any_case):
            self.document.fail(line, "write IF in place of ELSE IF: the rules are tried in order.")
        rule = WrittenRule(line, tests, self._level("a class"))
        if self._word("("):
            self._list(lambda: self._fact(rule), ")")
        if self._word("["):
            rule.shares = self._list(self._share, "]", or_else=";")
            if self._word(";"):
                self._expect(OTHERS)
                rule.other_share = self._number("a probability")
                self._expect("]")
        rules.append(rule)

    def _test(self) -> Test:
        bracketed = self._word("(")
        test = self._comparison(Test(self.line, self._text("name", "a column's name")))
        if self._word("or missing", any_case=True):
            test = test._replace(or_missing=True)
        if bracketed and not self._word(")"):
            self.fail("')'")
        return test

    def _comparison(self, test: Test) -> Test:
        if self._word("is missing"):
            return test._replace(values=(), or_missing=True)
        if self._word("is not missing"):
            return test._replace(values=(), negated=True)
        if (negated := self._word("not in")) or self._word("in"):
            self._expect("{")
            return test._replace(values=tuple(self._list(lambda: self._text("item", "a level"), "}")), negated=negated)
        if not (operator := self._take(_OPERATOR)):
            self.fail(f"<, <=, >, >=, =, !=, in, not in or is missing after {test.name!r}")
        if operator[0] not in _REVERSED:
            return test._replace(values=(self._level("a value"),), negated=operator[0] in ("!=", "<>"))
        second = self._text("name", "a value")
        if not (last := self._take(_OPERATOR)):
            return test._replace(bounds=((operator[0], second),))
        if last[0] not in _REVERSED or last[0][0] != operator[0][0] or _TWO_TESTS.match(second):
            self.document.fail(self.line, "join two conditions with AND, or write a range as: 1 < x <= 2")
        bounds = (_REVERSED[operator[0]], test.name), (last[0], self._text("name", "a value"))
        return test._replace(name=second, bounds=bounds)

    def _fact(self, rule: WrittenRule) -> None:
        if rows := self._take(_ROWS):
            rule.rows = float(rows[1].replace(",", ""))
        elif wrong := self._take(_WRONG):
            rule.wrong = float(wrong[1].replace(",", ""))
        elif self._word("vote"):
            rule.vote = self._number("a vote")
        else:
            self.fail("a count such as (20 rows, 3 wrong), or a vote such as (vote 2)")

    def _share(self) -> tuple[str, float]:
        if (label := self._quoted()) is None:
            label, _, number = self._text("item", "a class and its probability").rpartition(" ")
            if not label or not _NUMBER.fullmatch(number):
                self.document.fail(self.line, "give each class with its probability, as in: [yes 0.9, no 0.1]")
            return label.rstrip(), float(number)
        return label, self._number("a probability")

    def _declared(self, earlier: Declared | None) -> Declared:
        if earlier is not None:
            self.document.fail(self.line, f"line {earlier.line} declares this already. Delete one of them.")
        line, word = self.line, self._take(re.compile(r"[a-z]++\b"))
        zone = self._text("item", "a time zone") if self._word("in") else None
        levels = self._list(self._counted_level, "}") if self._word("{") else None
        return Declared(line, word[0] if word else "text", zone, levels)

    def _counted_level(self) -> tuple[str, float]:
        counted = WrittenRule(self.line, [], self._text("item", "a name"))
        if self._word("("):
            self._list(lambda: self._fact(counted), ")")
        return counted.label, counted.rows

    def _cost(self) -> None:
        line, predicted = self.line, self._quoted()
        if predicted is None:
            predicted = self._text("item", "a class").removesuffix(" when it")
        else:
            self._expect("when it")
        self._expect("is")
        actual = self._text("item", "a class")
        self._expect(":")
        self.document.costs.append((line, actual, predicted, self._number("a cost of 0 or more")))

    def _list(self, item: Callable[[], T], closing: str, or_else: str | None = None) -> list[T]:
        """Items and commas up to ``closing``, which is taken, or ``or_else``, which is not."""
        items: list[T] = []
        while not self._word(closing):
            if items and or_else and self.text.startswith(or_else, self.place):
                break
            if items and not self._word(","):
                self.fail(f"',' or {closing!r}")
            self._take(_BLANK_LINES)
            items.append(item())
        return items

    def _level(self, wanted: str) -> str:
        if (quoted := self._quoted()) is not None:
            return quoted
        text = self._text("value", wanted)
        if re.search(r"\s[<>=!]", text):
            self.document.fail(self.line, f"{text!r} is not {wanted}. Join conditions with AND, in capitals.")
        return text

    def _text(self, kind: str, wanted: str) -> str:
        if (quoted := self._quoted()) is not None:
            return quoted
        return (self._take(_BARE[kind, self.any_case]) or self.fail(wanted))[0].rstrip()

    def _quoted(self) -> str | None:
        if found := self._take(_QUOTED):
            return found[0][1:-1].replace(found[0][0] * 2, found[0][0])
        if self.text.startswith(("`", "'", '"'), self.place):
            self.document.fail(self.line, f"a {self.text[self.place]} is never closed. Add the closing one.")
        return None

    def _number(self, wanted: str) -> float:
        return float((self._take(_NUMBER) or self.fail(wanted))[0])

    def _expect(self, word: str) -> None:
        if not self._word(word):
            self.fail(repr(word))

    def _joining_word(self, word: str) -> bool:
        """Take AND or THEN, which may begin a new line."""
        before = self.place, self.line
        self._take(_BLANK_LINES)
        if self._word(word, any_case=self.any_case):
            self._take(_BLANK_LINES if word == "AND" else _SPACE)
            return True
        self.place, self.line = before
        return False

    def _word(self, word: str, *, any_case: bool = False) -> bool:
        self._skip_space()
        end = self.place + len(word)
        found = self.text[self.place : end]
        if found != word and not (any_case and found.lower() == word.lower()):
            return False
        if word[-1].isalpha() and re.match(r"[^\s(){}#`]", self.text[end : end + 1]):
            return False
        self.place = end
        return True

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._skip_space()
        if found := pattern.match(self.text, self.place):
            self.place, self.line = found.end(), self.line + found[0].count("\n")
        return found

    def _skip_space(self) -> None:
        self.place = _SPACE.match(self.text, self.place).end()  # type: ignore[union-attr]
