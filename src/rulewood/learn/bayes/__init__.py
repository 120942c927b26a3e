"""Naive Bayes and its relatives. Each goes from bin edges, to counts that add up over batches, to a Network."""
