"""Thin scikit-learn classes over the learners."""
