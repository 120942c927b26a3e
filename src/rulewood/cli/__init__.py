"""The command line. A command's module imports heavy libraries inside its function, so that help is quick."""

import _thread
import gc
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NoReturn


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Set up the process, run one command and exit."""
    gc.set_threshold(1_000_000)  # Imports make many lasting objects, which the collector would search again and again.
    sys.unraisablehook = _interrupt_again
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: PTH123, SIM115
    try:
        from rulewood.cli.app import run

        status = run(arguments)
    except KeyboardInterrupt:
        status = 130
    if status == 130 and threading.active_count() > 1:  # Shutting down under a thread that still works can crash.
        os._exit(status)
    gc.freeze()  # Nor need the collector search them on the way out.
    sys.exit(status)


def _interrupt_again(lost: Any) -> None:
    """While Numba compiles, Ctrl-C tends to land in a callback from LLVM, which cannot pass it on."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.02, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)
