"""Local search for the rule list with the least loss for its size, starting from a tree."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.draft import Draft, Goal, fill_losses
from rulewood.learn.one_page.growing import grow
from rulewood.learn.one_page.routing import COLUMN, EXTRA_LEVELS, SIZE
from rulewood.learn.one_page.rule_draft import RuleDraft
from rulewood.learn.one_page.rule_matching import GONE, first_matches, matches_of, new_marks
from rulewood.learn.one_page.rule_revision import Pass, revise
from rulewood.learn.one_page.search import Search
from rulewood.learn.one_page.splitting import ENTROPY
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.table.layout import transposed

_ROOM = 16
"""For conditions in a rule. A tree of under 2 ** 16 leaves needs no more."""
_CLASSES_TRIED = 6
_DOUBT = 0.15
"""Until it is counted, a new rule is taken to cover this share of rows at random, and otherwise its own class."""
_NO_MATCHES: Bytes = np.empty((0, 0), dtype=np.uint8)


class Counted(NamedTuple):
    """A list, and how it fares on the sample."""

    rules: RuleDraft
    first: Ints
    """The rule that fires for each row."""
    counts: Floats
    losses: Floats
    """For each rule, the loss of a row of each class."""

    def score(self, goal: Goal) -> float:
        return float((self.counts * self.losses).sum() + self.rules.prices(goal).sum())


def tree_as_rules(tree: Draft) -> RuleDraft:
    """The same model as a list. Each node's smaller branch comes first, so the larger needs no condition for it."""
    rules, n_done, nodes = RuleDraft.empty(tree.n_leaves, _ROOM), 0, tree.nodes.tolist()
    pending: list[tuple[int, tuple[tuple[int, int], ...]]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if nodes[node][SIZE] == 1:
            for above, branch in path:
                rules.append(n_done, nodes[above][COLUMN], nodes[above][EXTRA_LEVELS], tree.sides[above] == branch)
            n_done += 1
            continue
        children = node + 1, node + 1 + nodes[node + 1][SIZE]
        left, right = ((nodes[child][SIZE], tree.counts[child].sum()) for child in children)
        branch = int(right < left)
        pending += [(children[1 - branch], path), (children[branch], (*path, (node, branch)))]
    return rules


class RuleSearch:
    def __init__(self, search: Search, max_length: int | None) -> None:
        self.sample, self.work, self.rows = search.sample, search.work, search.sample.all_rows()
        self.n_classes, self.max_length = search.n_classes, min(max_length or _ROOM, _ROOM - 1)
        self.codes, self.marks = transposed(self.sample.cells), new_marks(len(self.rows))

    def counted(self, rules: RuleDraft, goal: Goal, first: Ints | None = None) -> Counted:
        """Rules that fire for no row are left out, and the last that is left needs no conditions."""
        sample = self.sample
        if first is None:
            first = first_matches(matches_of(rules, self.codes), self.rows, 0)
        places = first * np.int64(self.n_classes) + sample.y
        cells = np.bincount(places, sample.weights, rules.n_rules * self.n_classes)
        counts = cells.astype(np.float64).reshape(-1, self.n_classes)
        fires = counts.sum(axis=1) > 0
        rules, counts = rules.only(fires), counts[fires]
        rules.lengths[-1], losses = 0, np.empty_like(counts)
        fill_losses(counts, goal, losses)
        return Counted(rules, (np.cumsum(fires, dtype=np.int32) - 1).take(first), counts, losses)

    def swept(self, state: Counted, goal: Goal) -> Counted:
        """Revise each rule in turn, and delete those that do not pay."""
        rules, last = state.rules.copy(), state.rules.n_rules - 1
        gone, matches = np.zeros(len(self.rows), dtype=np.uint8), matches_of(rules, self.codes)
        progress = Pass(self.codes, gone, self.marks, state.first.copy(), matches, state.losses)
        for rule in range(last):
            revise(rules, rule, self.sample, progress, goal, self.max_length, self.work)
        return self.counted(rules, goal, np.where(gone, progress.fired, np.int32(last)))

    def improved(self, state: Counted, goal: Goal, n_rounds: int) -> Counted:
        state = self.settled(self.swept(state, goal), goal)
        for _ in range(n_rounds):
            if (richer := self.enriched(state, goal)) is state:
                break
            state = self.settled(richer, goal)
        return state

    def settled(self, state: Counted, goal: Goal) -> Counted:
        for _ in range(2):
            before, state = state, self.swept(state, goal)
            if state.score(goal) > before.score(goal) - 0.3 * goal.test_price:
                break
        return state

    def worths(self, state: Counted, goal: Goal) -> Floats:
        """What each rule but the last saves, less its price."""
        sample, rules = self.sample, state.rules
        second = first_matches(matches_of(rules, self.codes), self.rows, np.minimum(state.first + 1, rules.n_rules - 1))
        leans = (state.losses[second, sample.y] - state.losses[state.first, sample.y]) * sample.weights
        return (np.bincount(state.first, leans) - rules.prices(goal))[:-1]

    def thinned(self, state: Counted, goal: Goal, n_rules: int) -> Counted:
        """Delete the rules that are worth least, and let the others take over their rows."""
        if state.rules.n_rules <= n_rules:
            return state
        kept = np.ones(state.rules.n_rules, dtype=np.bool_)
        kept[np.argsort(self.worths(state, goal), kind="stable")[: len(kept) - n_rules]] = False
        return self.swept(self.counted(state.rules.only(kept), goal), goal)

    def enriched(self, state: Counted, goal: Goal) -> Counted:
        """Try a new rule for each of the classes that lose most, at the head of the list and at its end."""
        lost = (state.counts * state.losses).sum(axis=0)
        for label in np.argsort(-lost, kind="stable")[:_CLASSES_TRIED].tolist():
            for place in sorted({0, state.rules.n_rules - 1}, reverse=True):
                if lost[label] > goal.test_price and place < state.rules.n_rules:
                    state = self._with_new_rule(state, goal, label, place)
        return state

    def _with_new_rule(self, state: Counted, goal: Goal, label: int, place: int) -> Counted:
        sample, is_open = self.sample, state.first >= place
        imagined, losses = state.counts.sum(axis=0, keepdims=True), np.append(state.losses[:1], state.losses, axis=0)
        imagined *= _DOUBT / imagined.sum()
        imagined[0, label] += 1 - _DOUBT
        fill_losses(imagined, goal, losses[:1])
        leans = (state.losses - losses[0]).take(state.first * np.int64(self.n_classes) + sample.y)
        rows = np.flatnonzero(is_open & (np.abs(leans) > 0.05)).astype(np.int32)
        leans *= sample.weights
        rule, gone = self._seed(rows, leans, goal), ~is_open * np.uint8(GONE)
        progress = Pass(self.codes, gone, self.marks, state.first + 1, _NO_MATCHES, losses)
        revise(rule, 0, sample, progress, goal, self.max_length, self.work)
        covered = np.flatnonzero(matches_of(rule, self.codes)[0])
        saved = np.bincount(state.first[covered], leans[covered], state.rules.n_rules)
        place = len(saved) - 1 - int(np.cumsum(saved[::-1]).argmax())
        order = np.insert(np.arange(len(saved)), place, len(saved))
        first = state.first + (state.first >= place)
        first[covered] = np.minimum(first[covered], place)
        rival = self.counted(RuleDraft.joined([state.rules, rule]).only(order), goal, first)
        return rival if rival.score(goal) < state.score(goal) - 1e-6 else state

    def _seed(self, rows: Ints, leans: Floats, goal: Goal) -> RuleDraft:
        """Follow the richer branch of greedy splits between the rows that want the rule and those that do not."""
        rule, space, best, best_length = RuleDraft.empty(1, _ROOM), Draft.empty(3, 2), -np.inf, 0
        wishes = self.sample._replace(y=(leans > 0).astype(np.int32), weights=np.abs(leans))
        free, wanted = Goal(np.empty((0, 0)), 0.0, -1.0, goal.level_price), leans.take(rows).clip(0).sum()
        for length in range(1, min(self.max_length, 8) + 1):
            if wanted - length * goal.test_price < max(best, 0):
                break
            stump = grow(space, wishes, rows, self.work.columns, self.work.columns[None], ENTROPY, free, self.work)
            if len(stump.nodes) == 1:
                break
            column, (against, in_favour) = space.nodes[0, COLUMN], space.counts[1:].T
            branch = int(in_favour[1] * against[0] > in_favour[0] * against[1])
            rule.append(0, column, space.nodes[0, EXTRA_LEVELS], space.sides[0] == branch)
            rows, wanted = rows[space.sides[0].take(self.codes[column].take(rows)) == branch], in_favour[branch]
            if (worth := wanted - against[branch] - length * goal.test_price) > best:
                best, best_length = worth, length
        rule.lengths[0] = best_length
        return rule
