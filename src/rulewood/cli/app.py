"""The list of commands, and how each one ends: a result, or one message and an exit status."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

import typer

import rulewood
from rulewood.cli import terminal
from rulewood.cli.check import check
from rulewood.cli.compare import compare
from rulewood.cli.compile import compile_ahead
from rulewood.cli.evaluate import evaluate
from rulewood.cli.export import export
from rulewood.cli.predict import predict
from rulewood.cli.query import query
from rulewood.cli.show import show
from rulewood.cli.steps import steps
from rulewood.cli.train import train
from rulewood.runtime.errors import RulewoodError

COMMANDS: list[Callable[..., None]] = [
    train,
    predict,
    show,
    evaluate,
    check,
    compare,
    steps,
    export,
    query,
]


def _print_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"rulewood {rulewood.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Classifiers that people can read, on the tables that they really have.

    Start with: rulewood train FILE --target COL
    """


app = typer.Typer(
    callback=_overview,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Usage errors quote what the user typed.
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)
for command in COMMANDS:
    app.command()(command)
app.command("compile")(compile_ahead)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 1 for a mistake, 2 for wrong usage, 130 for Ctrl-C."""
    try:
        with terminal.attached():
            typer.main.get_command(app).main(arguments, prog_name="rulewood")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (RulewoodError, OSError, MemoryError) as error:
        terminal.note(f"Error: {_message(error)}")
    finally:
        _drop_unwritten_output()
    return 1


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns, or a smaller model."
    if isinstance(error, OSError) and error.strerror:
        if error.filename is None:
            return f"{error.strerror}."
        return f"{os.fsdecode(error.filename)}: {error.strerror}. Check the path, its permissions and the free space."
    return str(error)


def _drop_unwritten_output() -> None:
    """After a failed write, Python would try again as it exits, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
