"""``--workers`` and ``--scheduler``."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.cli import terminal
from rulewood.cli.paths import is_stream
from rulewood.cli.reading import ReadOptions
from rulewood.cli.settings import parse_costs
from rulewood.runtime.errors import DataError, ParameterError, import_extra

if TYPE_CHECKING:
    from rulewood.assess.checking import Check
    from rulewood.assess.validation import FoldMap
    from rulewood.estimators.base import Estimator
    from rulewood.table.schema import Schema

Workers = Annotated[
    int | None, Option("--workers", metavar="N", min=1, max=512, help="Work on N new Dask workers on this machine.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at tcp://HOST:PORT.")
]


@contextmanager
def fold_map_on(workers: int | None, scheduler: str | None) -> "Iterator[FoldMap | None]":
    if workers is None and scheduler is None:
        yield None
        return
    from rulewood.cluster import connected, fold_map

    with connected(workers=workers, scheduler=scheduler):
        yield fold_map


def refuse_on_a_cluster(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ParameterError(
                f"--{name} needs the rows in memory. Leave out either it, or --workers and --scheduler."
            )


def fit_on_cluster(
    estimator: "Estimator",
    file: str,
    reading: ReadOptions,
    target: str,
    *,
    drop: Sequence[str] | None,
    use: Sequence[str],
    weights: str | None,
    cost: Sequence[str] | None,
    workers: int | None,
    scheduler: str | None,
    announce: "Callable[[Check], None]",
) -> "tuple[Check, list[str]]":
    """Returns the check of the table, and the identifiers that were left out."""
    import_extra("distributed", "dask")
    from rulewood.assess.examples import find_columns
    from rulewood.cli.tables import announce_unlabelled
    from rulewood.cluster import connected, frames
    from rulewood.cluster.reading import pieces_of
    from rulewood.cluster.screening import check_table

    if is_stream(file):
        raise DataError("Workers cannot read a pipe. Save the table as a file, best as Parquet.")
    frames.distributed_learner(estimator)
    scratch = tempfile.TemporaryDirectory(prefix="rulewood-") if scheduler is None else nullcontext(None)
    with scratch as folder, connected(workers=workers, scheduler=scheduler) as client:
        pieces = pieces_of(client, file, reading, Path(folder) if folder else None)
        names = pieces.empty.columns
        label = find_columns([target], names, f"{file}: --target")[0]
        weight = find_columns([weights], names, f"{file}: --weights")[0] if weights else None
        dropped = set(find_columns(drop or (), names, f"{file}: --drop")) - {weight}
        if label in (weight, *dropped):
            raise ParameterError(f"--drop or --weights names the target, {label!r}. Leave that option out.")
        kept = [name for name in names if name not in dropped]
        table, regression = pieces.labelled(kept, label), estimator.is_regressor
        check, n_sampled = check_table(client, table, label, weight, pieces.n_rows, regression=regression, use=use)
        if not weight:
            announce_unlabelled(pieces.n_rows - check.n_rows, pieces.n_rows, label)
        if n_sampled:
            terminal.note(f"The checks for leaks and identifiers saw {n_sampled:,} random rows. Training uses all.")
        left_out = check.leave_out(find_columns(use, kept, "--use"))
        announce(check)

        def surveyed(schema: "Schema") -> None:
            if cost:
                estimator.set_params(costs=parse_costs(cost, schema.classes))

        table = pieces.labelled([name for name in kept if name not in left_out], label)
        frames.fit(estimator, table, label, weight, surveyed)
    return check, left_out
