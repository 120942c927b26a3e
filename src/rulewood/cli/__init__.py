"""The command line. A command's module imports heavy libraries inside its function, so that help is quick."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(1_000_000)  # Imports make many lasting objects, which the collector would search again and again.
    from rulewood.cli.app import run

    status = run(arguments)
    gc.freeze()  # Nor need it search them on the way out.
    sys.exit(status)
