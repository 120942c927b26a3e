"""Sending rows down a tree whose nodes are in reading order: a node, all of its branch 0, then all of branch 1."""

import numpy as np

from rulewood.runtime.arrays import Bytes, Ints
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import kernel

COLUMN, SIZE, EXTRA_LEVELS, START, STOP = range(5)
"""The cells of a node."""
_BLOCK = 4096


def new_block() -> Ints:
    return np.empty((4, _BLOCK), dtype=np.int32)


@kernel
def partition(cells: Bytes, rows: Ints, column: int, side: Bytes, spare: Ints) -> int:
    """Move the rows of branch 0 to the front, keeping their order, and count them."""
    keep_apart()
    for place in range(rows.size):  # Reading in a pass of its own is faster: no read waits for a store's address.
        spare[place] = rows[place] ^ -np.int32(side[cells[rows[place], column]])
    n_left = 0
    for place in range(rows.size):
        marked = spare[place]
        rows[n_left], spare[place - n_left] = marked, ~marked
        n_left += marked >= 0
    rest = rows[n_left:]
    for place in range(rest.size):
        rest[place] = spare[place]
    return n_left


@kernel
def descend(nodes: Ints, sides: Bytes, root: int, cells: Bytes, rows: Ints, leaves: Ints, room: Ints) -> None:
    """Set ``leaves[row]`` to each row's leaf below ``root``. Rows go down in blocks, whose cells stay in the cache."""
    keep_apart()
    block, spare, waiting, stops = room[0], room[1], room[2], room[3]
    for first in range(0, rows.size, _BLOCK):
        some = rows[first : first + _BLOCK]
        for place in range(some.size):
            block[place] = some[place]
        start, depth, waiting[0], stops[0] = 0, 1, root, some.size
        while depth:
            depth -= 1
            node, stop = int(waiting[depth]), int(stops[depth])
            while nodes[node, SIZE] > 1:
                middle = start + partition(cells, block[start:stop], int(nodes[node, COLUMN]), sides[node], spare)
                right = node + 1 + nodes[node + 1, SIZE]
                if middle == start:
                    node = right
                else:
                    waiting[depth], stops[depth] = right, stop
                    node, depth, stop = node + 1, depth + (middle < stop), middle
            for place in range(start, stop):
                leaves[block[place]] = node
            start = stop
