"""Long work reports here. The library shows nothing; the command line installs a listener that draws bars."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]


class Listener:
    """Hears about work in hand, possibly from several threads at once. This one ignores it."""

    def compiling(self) -> None:
        """A kernel is about to be compiled."""

    def task(self, label: str, total: float) -> AbstractContextManager[Advance]:
        return nullcontext(lambda amount: None)


_listener = ContextVar("rulewood_listener", default=Listener())  # noqa: B039 (it holds no state)


def current() -> Listener:
    return _listener.get()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(label: str, total: float) -> AbstractContextManager[Advance]:
    """Open a piece of work of size ``total``; call the result with each amount done.

    A size of 0 means that it is not known. Tasks may nest.
    """
    return current().task(label, total)


class _CompilingOnly(Listener):
    def __init__(self, outer: Listener) -> None:
        self.outer = outer

    def compiling(self) -> None:
        self.outer.compiling()


def without_tasks() -> AbstractContextManager[None]:
    """Keep the enclosed work's tasks from the listener."""
    return listening(_CompilingOnly(current()))
