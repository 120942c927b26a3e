"""Peers that run as other programs, each timed by its own clock: Weka (set WEKA_JAR) and C5.0 (Rscript with C50)."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.harness import Run, Side
from benchmarks.tables import Case


def _frames(case: Case) -> list[pl.DataFrame]:
    parts = ((case.X, case.y), (case.X_test, case.y_test))
    return [pl.DataFrame(X).with_columns(label="c" + pl.Series(y).cast(pl.String)) for X, y in parts]


def _output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def weka(*learner: str) -> Side:
    """For example ``weka("weka.classifiers.rules.JRip")``, followed by any options."""

    def prepare(case: Case) -> Callable[[], Run]:
        jar, folder, frames = os.environ["WEKA_JAR"], tempfile.TemporaryDirectory(), _frames(case)
        header = "@relation table\n"
        for column in pl.concat(frames):
            kind = (
                "{" + ",".join(sorted(column.drop_nulls().unique())) + "}" if column.dtype == pl.String else "numeric"
            )
            header += f"@attribute {column.name} {kind}\n"
        for name, frame in zip(("train", "test"), frames, strict=True):
            rows = frame.write_csv(include_header=False, null_value="?")
            Path(folder.name, f"{name}.arff").write_text(f"{header}@data\n{rows}")

        def run() -> Run:
            files = ["-t", f"{folder.name}/train.arff", "-T", f"{folder.name}/test.arff", "-v"]
            java = ["java", "-Xmx8g", "-Xss64m", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", jar]
            report = _output([*java, learner[0], *files, *learner[1:]])
            seconds = re.findall(r"Time taken to build model: ([\d.]+)", report)[0]
            return Run(
                float(seconds), float(re.findall(r"Correctly Classified Instances +\d+ +([\d.]+)", report)[-1]) / 100
            )

        return run

    return prepare


_C50_FIGURES = ("Time", "Call", "Accuracy")
_C50_SCRIPT = """
library(C50)
rows <- read.csv("{path}", stringsAsFactors = TRUE, na.strings = "")
train <- seq_len({n_train})
call <- system.time(model <- C5.0(rows[train, -ncol(rows)], rows$label[train], rules = {rules}))
accuracy <- mean(predict(model, rows[-train, ]) == rows$label[-train])
cat(model$output, "\\nCall:", call[["elapsed"]], "Accuracy:", accuracy)
"""


@cache
def c50(*, rules: bool = False) -> Side:
    def prepare(case: Case) -> Callable[[], Run]:
        folder = tempfile.TemporaryDirectory()
        pl.concat(_frames(case)).write_csv(f"{folder.name}/rows.csv")

        def run() -> Run:
            script = _C50_SCRIPT.format(path=f"{folder.name}/rows.csv", n_train=len(case.y), rules=str(rules).upper())
            Path(folder.name, "fit.R").write_text(script)
            report = _output(["Rscript", f"{folder.name}/fit.R"])
            own, call, accuracy = (float(re.findall(rf"{word}: ([\d.]+)", report)[-1]) for word in _C50_FIGURES)
            return Run(own or min(call, 0.05), accuracy)  # Its own clock counts tenths of a second.

        return run

    return prepare
