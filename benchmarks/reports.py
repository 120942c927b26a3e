"""How long a report takes to write and to open in Chromium, and how long worked steps take.

python -m benchmarks.reports
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import rulewood as rw
from benchmarks.browser import chromium
from rulewood.estimators.catalog import learner_class

_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def noisy_table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10)).round(3)
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) > 0


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def visit(browser, path):
    """The seconds until the page is painted, then until it is repainted after each click."""
    page = browser.new_page()
    actions = {
        "open": lambda: page.goto(path.as_uri()),
        "sort": lambda: page.evaluate("rules.open = true; rules.querySelector('th:last-child button').click()"),
        "unfold all": lambda: page.evaluate("document.querySelector('[data-unfold]').click()"),
    }
    times = {name: seconds(action) + seconds(lambda: page.evaluate(_PAINTED)) for name, action in actions.items()}
    page.close()
    return times


def large_tree():
    model, table = rw.CARTClassifier(prune=False).fit(*noisy_table(34_500)), noisy_table(10_000)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "report.html"
        writing = [seconds(lambda: rw.report(model, *table).save(path)) for _ in range(2)][-1]
        print(f"{model.n_leaves_:,} leaves, {path.stat().st_size / 1e6:.1f} MB, written in {writing:.2f} s")
        visits = [visit(browser, path) for _ in range(3)]
    for name in visits[0]:
        times = [each[name] for each in visits]
        print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


def worked_steps():
    table = noisy_table(20_000)
    for name in ("id3", "c45", "cart", "ripper", "naive-bayes", "bagging", "adaboost"):
        rw.steps(name, *noisy_table(2_000))
        fit, steps = seconds(partial(learner_class(name)().fit, *table)), seconds(partial(rw.steps, name, *table))
        print(f"{name}: fit {fit:.3f} s, steps {steps:.3f} s")


if __name__ == "__main__":
    large_tree()
    worked_steps()
