"""``--workers`` and ``--scheduler``."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.cli.paths import is_stream
from rulewood.cli.reading import ReadOptions
from rulewood.cli.settings import parse_costs
from rulewood.runtime.errors import DataError, ParameterError, import_extra

if TYPE_CHECKING:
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
    weights: str | None,
    cost: Sequence[str] | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    import_extra("distributed", "dask")
    from rulewood.assess.examples import find_columns
    from rulewood.cli.tables import announce_unlabelled
    from rulewood.cluster import connected, frames
    from rulewood.cluster.reading import pieces_of

    if is_stream(file):
        raise DataError("Workers cannot read a pipe. Save the table as a file, best as Parquet.")
    frames.distributed_learner(estimator)
    scratch = tempfile.TemporaryDirectory(prefix="rulewood-") if scheduler is None else nullcontext(None)
    with scratch as folder, connected(workers=workers, scheduler=scheduler) as client:
        pieces = pieces_of(client, file, reading, Path(folder) if folder else None)
        names = pieces.empty.columns
        label = find_columns([target], names, f"{file}: --target")[0]
        weight = weights and find_columns([weights], names, f"{file}: --weights")[0]
        dropped = set(find_columns(drop or (), names, f"{file}: --drop")) - {weight}
        if label in (weight, *dropped):
            raise ParameterError(f"--drop or --weights names the target, {label!r}. Leave that option out.")

        def surveyed(schema: "Schema", n_rows: int) -> None:
            if cost:
                estimator.set_params(costs=parse_costs(cost, schema.classes))
            if not weight and getattr(estimator, "class_weight", None) is None:
                announce_unlabelled(pieces.n_rows - n_rows, pieces.n_rows, label)

        table = pieces.labelled([name for name in names if name not in dropped], label)
        frames.fit(estimator, table, label, weight or None, surveyed)
