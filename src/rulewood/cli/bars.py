"""Progress bars on a terminal. Short work draws nothing, and never loads Rich."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rulewood.runtime.progress import Advance

_PATIENCE = 0.5  # Seconds before a task gets a bar.
_MOST_BARS = 3


@dataclass(eq=False)
class _Task:
    label: str
    total: float
    done: float = 0.0
    began: float = field(default_factory=time.monotonic)


class Bars:
    """Opening a task costs next to nothing, since an ensemble opens one for each member."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: list[_Task] = []
        self._live: Any = None

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Advance]:
        task = _Task(label, total)

        def advance(amount: float) -> None:
            with self._lock:
                task.done += amount

        with self._lock:
            self._tasks.append(task)
            if len(self._tasks) == 1:
                self._timer = threading.Timer(_PATIENCE, self._start)
                self._timer.daemon = True
                self._timer.start()
        try:
            yield advance
        finally:
            with self._lock:
                self._tasks.remove(task)
                if not self._tasks:
                    self._stop()

    def _start(self) -> None:
        from rich.console import Console
        from rich.live import Live

        with self._lock:
            if self._tasks and self._live is None:
                console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
                self._live = Live(console=console, get_renderable=self._drawing, transient=True, redirect_stdout=False)
                self._live.start(refresh=True)

    def _stop(self) -> None:
        self._timer.cancel()
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _drawing(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        grid, now = Table.grid(padding=(0, 1)), time.monotonic()
        for task in self._tasks[:_MOST_BARS]:
            if now - task.began >= _PATIENCE:
                share = f"{min(1, task.done / task.total):4.0%}" if task.total else ""
                bar = ProgressBar(task.total or None, task.done, width=30)
                grid.add_row(Text(task.label), bar, Text(f"{share} {now - task.began:.0f} s"))
        return grid
