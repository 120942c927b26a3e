"""The one-page rule list, and the shorter and longer lists on its curve."""

from collections.abc import Iterator
from itertools import chain
from operator import call

from rulewood.learn.one_page.curves import RuleLists
from rulewood.learn.one_page.draft import Goal
from rulewood.learn.one_page.problem import pose
from rulewood.learn.one_page.pruning import within_budget
from rulewood.learn.one_page.rule_search import Counted, RuleSearch, tree_as_rules
from rulewood.learn.one_page.rule_wording import RuleWriter
from rulewood.learn.one_page.tree_search import best_tree, on_enough_rows, pilot
from rulewood.learn.result import Learned
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.runtime.threads import parallel_map
from rulewood.table.dataset import Dataset

_SIZE_SHARE = 0.012
_CONDITION_PRICE = 0.8
"""As a share of the price of a test in the tree, which serves more rows."""
_LONGEST_EXTENDED = 20
"""A list with this many rules is the longest on its curve."""
_CURVE_ROWS = 3_000
_EFFORT = 60_000_000
"""About the most rules times rows: each pass of the search tries every rule on the rows that reach it."""


def learn_rules(
    data: Dataset, *, max_rules: int | None, max_conditions: int | None, costs: Floats | None, n_jobs: int | None
) -> Learned:
    problem = pose(data, costs, n_jobs)
    start = pilot(problem, _SIZE_SHARE, n_jobs, max(200, _EFFORT // len(problem.sample.y)))
    problem, tree = start.problem, best_tree(start, None if max_rules is None else 3 * max_rules, with_rivals=False)
    shaping, goal = on_enough_rows(start.search, tree.n_leaves), problem.priced(start.price * _CONDITION_PRICE)
    search, writer = RuleSearch(shaping, max_conditions), RuleWriter(problem, n_jobs)
    # Cutting long rules short loses some, which new ones must replace.
    best = search.improved(search.counted(tree_as_rules(tree), goal), goal, 3 if max_conditions is None else 20)
    longer = []
    if max_rules is not None and best.rules.n_rules > max_rules:
        *longer, best = best, *_thinnings(search, best, goal, max_rules, 0.85)
        best = _exchanged(search, best, goal, max_rules)
    elif best.rules.n_rules < _LONGEST_EXTENDED:
        cheaper = problem.priced(start.price / 3)
        wide = within_budget(shaping.extended(tree, shaping.sample.all_rows(), cheaper), cheaper, 2 * tree.n_leaves + 4)
        longest = search.swept(search.counted(tree_as_rules(wide), cheaper), cheaper)
        longer = [longest, *_thinnings(search, longest, cheaper, best.rules.n_rules * 4 // 3 + 1, 0.7)]

    def others() -> list[RuleSet]:
        brief = RuleSearch(shaping.thinned(max(_CURVE_ROWS, len(shaping.sample.y) // 4)), max_conditions)
        shorter = _thinnings(brief, brief.counted(best.rules, goal), goal, 1, 0.7)
        return [writer.rule_set(other, exact=False) for other in (*longer, *shorter)]

    def chosen() -> list[RuleSet]:
        if shaping is start.search:
            return [writer.rule_set(best, exact=True)]
        whole = RuleSearch(start.search, max_conditions)
        return [writer.rule_set(whole.swept(whole.counted(best.rules, goal), goal), exact=True)]

    shapes = list(chain(*parallel_map(call, (others, chosen), 1 if shaping is start.search else n_jobs)))
    lists = RuleLists({shape.n_rules: shape for shape in shapes})
    shape, record = lists.at(shapes[-1].n_rules, data.schema)
    return Learned(shape, record | lists.as_record())


def _thinnings(search: RuleSearch, state: Counted, goal: Goal, least: int, share: float) -> Iterator[Counted]:
    """Ever shorter lists, each with about that share of the rules before it, down to at most ``least`` rules."""
    while (n_rules := state.rules.n_rules) > least:
        shorter = min(n_rules - 1, round(n_rules * (share if n_rules < _LONGEST_EXTENDED else share**2)))
        yield (state := search.thinned(state, goal, max(least, shorter)))


def _exchanged(search: RuleSearch, best: Counted, goal: Goal, max_rules: int) -> Counted:
    """Add rules and delete as many, while that gives a better list."""
    best = search.settled(best, goal)
    for _ in range(5):
        rival = search.settled(search.thinned(search.enriched(best, goal), goal, max_rules), goal)
        if rival.score(goal) > best.score(goal) - 1e-6:
            break
        best = rival
    return best
