"""Every learner's operations, through every interface, on awkward shapes of table."""

from benchmarks.wide.shapes import TABLES, table

__all__ = ["TABLES", "table"]
