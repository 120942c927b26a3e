"""Bagging, random forests, AdaBoost and gradient boosting."""
