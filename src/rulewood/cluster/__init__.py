"""Learning from a Dask DataFrame. Workers hold the rows and count them; the client adds the counts and decides.

Every task is a pure function of its inputs, so Dask can run it again when a worker dies, with the same result.
"""

from rulewood.cluster.clients import connected, fold_map

__all__ = ["connected", "fold_map"]
