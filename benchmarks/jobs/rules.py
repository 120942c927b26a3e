"""The classic rule learners, beside Weka's and C5.0's."""

import rulewood as rw
from benchmarks.harness import AccuracyRow, SpeedRow, fitting
from benchmarks.peers import c50, weka

_TABLES = ("dense:20000", "flights:20000")

ACCURACY = [
    AccuracyRow("ripper", lambda: rw.RipperClassifier(), "weka-jrip"),
    AccuracyRow("part", lambda: rw.PARTClassifier(), "weka-part"),
    AccuracyRow("c45-rules", lambda: rw.C45RulesClassifier(), "c50-rules"),
    AccuracyRow("cn2", lambda: rw.CN2Classifier(), "weka-part"),
    AccuracyRow("cn2-unordered", lambda: rw.CN2Classifier(ordered=False), "weka-part"),
    AccuracyRow("oner", lambda: rw.OneRClassifier(), "weka-oner"),
]

SPEED = [
    SpeedRow("ripper", _TABLES, fitting(lambda: rw.RipperClassifier()), {"JRip": weka("weka.classifiers.rules.JRip")}),
    SpeedRow("part", _TABLES, fitting(lambda: rw.PARTClassifier()), {"Weka": weka("weka.classifiers.rules.PART")}),
    SpeedRow("c45-rules", _TABLES, fitting(lambda: rw.C45RulesClassifier()), {"C5.0": c50(rules=True)}),
    SpeedRow("cn2", _TABLES, fitting(lambda: rw.CN2Classifier()), {}),
    SpeedRow("oner", _TABLES, fitting(lambda: rw.OneRClassifier()), {"Weka": weka("weka.classifiers.rules.OneR")}),
]
