"""All that commands print: results on standard output; notices and progress on standard error."""

import io
import json
import re
import shutil
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rulewood.assess.text import json_ready
from rulewood.runtime import progress
from rulewood.runtime.errors import RulewoodWarning

# What a terminal would obey rather than show: control characters, and those that reorder text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_json(result: Any) -> None:
    """One JSON document. NumPy values become plain ones, and numbers that JSON lacks become null."""
    print(json.dumps(json_ready(result), indent=2, default=str), flush=True)


def report(result: Any, as_json: bool) -> None:
    """Print a result that has ``to_dict``."""
    if as_json:
        say_json(result.to_dict())
    else:
        say(str(result))


def note(text: str) -> None:
    """A line for the person at the terminal. Library code calls ``runtime.errors.notice`` instead."""
    print(printable(text), file=sys.stderr, flush=True)


def screen_lines() -> int:
    return max(40, shutil.get_terminal_size().lines - 4)


class _Display(progress.Listener):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self._bars: Any = None

    def note_once(self, text: str) -> None:
        with self._lock:
            if text not in self._said:
                self._said.add(text)
                note(text)

    def compiling(self) -> None:
        self.note_once("Note: each learner compiles once for this machine, in some seconds. Later runs are quick.")

    def task(self, label: str, total: float) -> AbstractContextManager[progress.Advance]:
        if not sys.stderr.isatty() and self._bars is None:
            return super().task(label, total)
        from rulewood.cli.bars import Bars

        with self._lock:
            self._bars = self._bars or Bars()
        return self._bars.task(printable(label), total)


@contextmanager
def attached() -> Iterator[None]:
    """Send the library's warnings and progress to standard error."""
    display = _Display()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), progress.listening(display):
        warnings.simplefilter("always", RulewoodWarning)
        warnings.showwarning = lambda message, *where, **more: display.note_once(f"Note: {message}")
        yield
