"""One tree of gradient boosting."""

import heapq
from typing import Any

import numpy as np

from rulewood.cluster.binary import BinaryDraft
from rulewood.cluster.growing import Runs
from rulewood.cluster.survey import Survey
from rulewood.learn.ensembles.best_first import BoostingRules, open_children, set_values
from rulewood.runtime.arrays import Ints, Longs
from rulewood.runtime.kernel import kernel


class BestFirstDraft(BinaryDraft):
    """The tree that always splitting the best leaf gives, in about as many passes as it has levels.

    Each pass splits all the leaves that would be chosen if no better one turned up. Those displaced later are undone.
    """

    def __init__(self, survey: Survey, recipe: Any, plan: BoostingRules) -> None:
        super().__init__(survey, recipe, recipe.seed, plan.directions, **plan.limits())
        self.plan, self.chosen, self.is_asked = plan, np.zeros(0, np.int32), {0}

    def may_split(self, nodes: Longs) -> Any:
        return (self.nodes["gain"][nodes] > 0) & (self.depth[nodes] + 1 < (self.plan.max_depth or np.inf))

    def search(self, nodes: Ints, runs: Runs) -> None:
        self.find_splits(nodes, runs, self.plan.n_columns)
        self.chosen = self._best_first()
        fresh = self.chosen[self.routes["child"][self.chosen] == 0]
        self.split(fresh)
        _open_all(self.nodes, fresh, self.directions, self.rules, self.sums)
        # The children of the last split that there is room for will never be split.
        firsts = self.routes["child"][self.chosen[: self.plan.max_leaves - 2]]
        firsts = firsts[self.depth[firsts] < (self.plan.max_depth or np.inf)].tolist()
        wanted = [node for first in firsts for node in (first, first + 1) if node not in self.is_asked]
        self.is_asked.update(wanted)
        self.waiting = np.append(self.waiting, np.array(wanted, np.int32))

    def _best_first(self) -> Ints:
        gains, child = self.nodes["gain"].tolist(), self.routes["child"].tolist()
        chosen: list[int] = []
        heap = [(-gains[0], 0)]
        while heap and heap[0][0] < 0 and len(chosen) < self.plan.max_leaves - 1:
            chosen.append(node := heapq.heappop(heap)[1])
            for other in (child[node], child[node] + 1) if child[node] else ():
                heapq.heappush(heap, (-gains[other], other))
        return np.array(chosen, np.int32)

    def finished(self) -> tuple[Any, Any]:
        """The records and the routes of the nodes that stand."""
        firsts = self.routes["child"][self.chosen]
        kept = np.append(0, np.column_stack([firsts, firsts + 1])).astype(np.intp)
        child = np.zeros(self.n_nodes, np.int32)
        child[self.chosen] = 1 + 2 * np.arange(len(self.chosen))
        nodes, routes = self.nodes[kept], self.routes[kept]
        nodes["child"] = routes["child"] = child[kept]
        set_values(nodes, float(self.plan.learning_rate), self.rules)
        return nodes, routes


@kernel
def _open_all(nodes: Any, parents: Ints, directions: Ints, search: Any, sums: Longs) -> None:
    for parent in parents:
        first = nodes[parent].child
        open_children(nodes[parent], nodes[first], nodes[first + 1], directions[nodes[parent].column], search)
        for child in range(first, first + 2):
            sums[child, 0], sums[child, 1] = nodes[child].gradient, nodes[child].mass
