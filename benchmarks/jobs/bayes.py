"""Naive Bayes and its relatives. Networks without a class have their own command, ``benchmarks.networks``."""

from functools import partial

from sklearn.naive_bayes import GaussianNB

import rulewood as rw
from benchmarks.harness import AccuracyRow, SpeedRow, fitting, scoring
from benchmarks.peers import weka

_gaussian = partial(rw.NaiveBayesClassifier, numeric="gaussian")
WEKA_TAN = ("weka.classifiers.bayes.BayesNet", "-D", "-Q", "weka.classifiers.bayes.net.search.local.TAN")
_BOTH = ("dense", "flights")

ACCURACY = [
    AccuracyRow("naive-bayes", rw.NaiveBayesClassifier, "weka-nb-discretized"),
    AccuracyRow("naive-bayes-gaussian", _gaussian, "weka-nb"),
    AccuracyRow("naive-bayes-kernel", partial(rw.NaiveBayesClassifier, numeric="kernel"), "weka-nb"),
    AccuracyRow("tan", rw.TANClassifier, "weka-tan"),
    AccuracyRow("aode", rw.AODEClassifier, "weka-tan"),
    AccuracyRow("kdb", rw.KDBClassifier, "weka-tan"),
    AccuracyRow("bayes-net", rw.BayesNetClassifier, "weka-tan"),
]

SPEED = [
    SpeedRow("gaussian-nb", ("dense", "letter", "wide", "small"), fitting(_gaussian), {"sklearn": fitting(GaussianNB)}),
    SpeedRow("gaussian-nb-scoring", ("dense", "letter"), scoring(_gaussian), {"sklearn": scoring(GaussianNB)}),
    SpeedRow("naive-bayes", _BOTH, fitting(rw.NaiveBayesClassifier), {}),
    SpeedRow("tan", _BOTH, fitting(rw.TANClassifier), {"weka": weka(*WEKA_TAN)}),
    SpeedRow("aode", _BOTH, fitting(rw.AODEClassifier), {}),
    SpeedRow("kdb", _BOTH, fitting(rw.KDBClassifier), {}),
    SpeedRow("bayes-net", _BOTH, fitting(rw.BayesNetClassifier), {}),
    SpeedRow("tan-scoring", _BOTH, scoring(rw.TANClassifier), {}),
    SpeedRow("aode-scoring", _BOTH, scoring(rw.AODEClassifier), {}),
    SpeedRow("kdb-scoring", _BOTH, scoring(rw.KDBClassifier), {}),
]
