"""Learners: functions from an encoded Dataset to a model shape."""
