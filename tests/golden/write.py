"""python -m tests.golden.write: save the models of the current format version that this folder lacks."""

import json
from pathlib import Path

import numpy as np

import rulewood as rw
from rulewood.models.file import FORMAT_VERSION
from tests.support import mixed_table

FOLDER = Path(__file__).parent
MODELS = {
    "spreading-tree": lambda: rw.C45Classifier(costs={("c2", "c1"): 4}),
    "one-page-tree": rw.TreeClassifier,
    "regression-tree": lambda: rw.CARTRegressor(max_depth=3),
    "forest": lambda: rw.RandomForestClassifier(n_estimators=3, max_depth=3),
    "boosted-forest": lambda: rw.GradientBoostingClassifier(n_estimators=3),
    "rule-list": rw.RipperClassifier,
    "voting-rules": rw.C45RulesClassifier,
    "one-page-rules": rw.RuleSetClassifier,
    "gaussian-network": lambda: rw.NaiveBayesClassifier(numeric="gaussian"),
    "kernel-network": lambda: rw.NaiveBayesClassifier(numeric="kernel"),
    "dependent-network": rw.KDBClassifier,
    "averaged-networks": rw.AODEClassifier,
    "voting-committee": lambda: rw.BaggingClassifier(estimator=rw.OneRClassifier(), n_estimators=3),
    "median-committee": lambda: rw.AdaBoostRegressor(n_estimators=3),
}


def main():
    X, y = mixed_table(0, n_rows=120)
    rows = json.loads(json.dumps(mixed_table(1, n_rows=12, gaps=0.25)[0].to_dicts(), default=str))
    for name, make in MODELS.items():
        path = FOLDER / f"v{FORMAT_VERSION}-{name}.rwm"
        if not path.exists():
            model = make()
            model.fit(X, np.unique(y, return_inverse=True)[1] if model.is_regressor else y).save(path)
            methods = ["predict"] if model.is_regressor else ["predict", "predict_proba"]
            expected = {method: getattr(model, method)(rows).tolist() for method in methods}
            path.with_suffix(".json").write_text(json.dumps({"rows": rows, "expected": expected}) + "\n")


if __name__ == "__main__":
    main()
