"""python -m benchmarks.limits [CASE...]: processor time and peak memory for inputs that just reach each limit."""

import argparse
import contextlib
import io
import re
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.capped import Capped, Ended
from rulewood.cli.app import run
from rulewood.runtime import limits


def wide_csv(path: Path, n_columns: int, n_rows: int) -> None:
    cells = np.random.default_rng(0).integers(10, size=(n_rows, n_columns))
    cells[:, -1] = cells[:, 0] > 4
    names = [*(f"x{at}" for at in range(n_columns - 1)), "y"]
    np.savetxt(path, cells, "%d", ",", header=",".join(names), comments="")


def many_levels(n_levels: int, n_rows: int) -> pl.DataFrame:
    rows = pl.int_range(n_rows)
    return pl.select(id=pl.format("v{}", rows % n_levels), x=rows % 7, y=rows % 7 > 2)


def many_classes(n_classes: int, n_rows: int) -> pl.DataFrame:
    labels = np.arange(n_rows) % n_classes
    return pl.DataFrame({"x": labels // 100, "z": labels % 100, "y": [f"c{label}" for label in labels]})


def dense_bif(path: Path, n_causes: int) -> list[str]:
    """Each pair of causes has an effect. Returns the effects: given them all, a query joins every cause."""
    pairs = [(one, other) for one in range(n_causes) for other in range(one)]
    families = [f"c{at}" for at in range(n_causes)] + [f"e{one}_{other} | c{one}, c{other}" for one, other in pairs]
    names = [family.split()[0] for family in families]
    path.write_text(
        "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in names)
        + "".join(f"probability ( {family} ) {{ default 0.4, 0.6; }}\n" for family in families)
    )
    return names[n_causes:]


def _command(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said := io.StringIO()):
        if run(list(map(str, words))):
            raise rw.RulewoodError(said.getvalue().splitlines()[-1])


def _train_and_predict(table: Path, learner: str, *more: str) -> None:
    model = table.with_suffix(".rwm")
    _command("train", table, "-t", "y", "-l", learner, "--no-cv", "-o", model, *more)
    with table.open() as lines:
        table.with_stem("new").write_text("".join(islice(lines, 1_001)))
    _command("predict", model, table.with_stem("new"), "-o", table.with_stem("out"))


def columns(folder: Path, learner: str) -> None:
    wide_csv(folder / "t.csv", limits.MAX_COLUMNS, 50)
    _train_and_predict(folder / "t.csv", learner)


def levels(folder: Path, learner: str) -> None:
    many_levels(limits.MAX_LEVELS, limits.MAX_LEVELS).write_csv(folder / "t.csv")
    _train_and_predict(folder / "t.csv", learner, "--use", "id")


def classes(folder: Path, learner: str) -> None:
    many_classes(limits.MAX_CLASSES, 2 * limits.MAX_CLASSES).write_csv(folder / "t.csv")
    _train_and_predict(folder / "t.csv", learner)


def width(folder: Path) -> None:
    effects = dense_bif(folder / "t.bif", 24)
    _command("query", folder / "t.bif", "c0", *(f"--given={name}=a" for name in effects))


def model_file(folder: Path) -> None:
    estimator = rw.C45Classifier().fit([[0], [1]], [0, 1])
    estimator.model_ = replace(estimator.model_, record={"filling": np.zeros((limits.MAX_MODEL_BYTES - 2**20) // 8)})
    estimator.save(folder / "t.rwm")
    del estimator
    _command("show", folder / "t.rwm")


def arff(folder: Path) -> None:
    """A twentieth of the limit, in numbers of five digits."""
    row = ",".join(f"{number:.4f}" for number in np.random.default_rng(0).random(50)) + "\n"
    header = "".join(f"@attribute x{at} real\n" for at in range(50))
    (folder / "t.arff").write_text(f"{header}@data\n{row * (limits.MAX_TEXT_BYTES // 20 // len(row))}")
    rw.read_table(folder / "t.arff")


def sheet(folder: Path) -> None:
    """A table of two rows, with a stray value as far out as is allowed."""
    import xlsxwriter

    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        cells = book.add_worksheet()
        for row, values in enumerate([range(20), range(20, 40)]):
            cells.write_row(row, 0, values)
        cells.write(limits.MAX_SPARSE_SHEET_CELLS // 20 - 1, 0, 1)
    rw.read_table(folder / "t.xlsx", header_row=0)


def _measured(case, *arguments: object) -> str:
    try:
        case(*arguments)
    except (rw.RulewoodError, MemoryError) as error:
        return f"refused: {error}"
    return f"{int(re.findall(r'VmHWM:.*?([0-9]+)', Path('/proc/self/status').read_text())[0]) / 1e6:.1f}"


def main() -> None:
    by_learner, others = (columns, levels, classes), (width, model_file, arff, sheet)
    cases = {case.__name__: case for case in (*by_learner, *others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--learners", nargs="+", default=["tree", "c45", "ripper", "naive-bayes", "forest"])
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--gigabytes", type=float, default=12)
    options = parser.parse_args()
    print("| limit | learner | processor time, s | peak memory, GB |\n|---|---|---|---|")
    for name in options.cases:
        for learner in [[one] for one in options.learners] if cases[name] in by_learner else [[]]:
            with tempfile.TemporaryDirectory() as folder, contextlib.closing(Capped(options.gigabytes)) as child:
                try:
                    peak = child(options.seconds, _measured, cases[name], Path(folder), *learner)
                except Ended as error:
                    peak = str(error)
                seconds = f"{child.seconds:.1f}" if child.seconds else "compiled: run again"
                print(f"| {name} | {''.join(learner)} | {seconds} | {peak} |", flush=True)


if __name__ == "__main__":
    main()
