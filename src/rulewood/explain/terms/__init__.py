"""A model's output as a base plus one term for each column."""
