"""python -m benchmarks.rule_growth [LEARNER...]: how a rule learner's time grows with the rows and the rules found."""

import sys
import warnings
from functools import partial

from benchmarks.harness import timed
from benchmarks.tables import case
from rulewood.estimators.catalog import learner_class


def main() -> None:
    warnings.simplefilter("ignore")
    print("| learner | table | rules | fit, s | ns a row and rule | accuracy | predict, ms |\n" + "|---" * 7 + "|")
    tables = [f"{table}:{rows}" for table in ("dense", "flights") for rows in (20_000, 50_000, 100_000, 200_000)]
    for name in sys.argv[1:] or ["ripper"]:
        model, warm_up = learner_class(name)(), case("flights:2000")
        model.fit(warm_up.X, warm_up.y).predict(warm_up.X)
        for table in [*tables, "letter"]:
            rows = case(table)
            fit, _ = timed(partial(model.fit, rows.X, rows.y))
            predict, predicted = timed(partial(model.predict, rows.X_test))
            each, accuracy = fit * 1e9 / len(rows.y) / model.n_rules_, (predicted == rows.y_test).mean()
            figures = f"{model.n_rules_} | {fit:.3g} | {each:.0f} | {accuracy:.4f} | {predict * 1e3:.1f}"
            print(f"| {name} | {table} | {figures} |")


if __name__ == "__main__":
    main()
