"""``rulewood check``."""

from rulewood.cli import options, terminal
from rulewood.cli.reading import ReadOptions, reads_tables


@reads_tables
def check(
    file: options.TableFile,
    target: options.Target,
    drop: options.Drop = None,
    regression: options.Regression = False,
    sample: options.Sample = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Summarise a table, and look for leaks, identifiers and other traps."""
    from rulewood.assess import checking
    from rulewood.cli.tables import read_labelled

    X, y, _ = read_labelled(file, reading, target, drop=drop, sample=sample)
    terminal.report(checking.check(X, y, regression=regression), as_json)
