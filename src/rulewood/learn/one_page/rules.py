"""The one-page rule list, and the shorter and longer lists on its curve."""

from collections.abc import Iterator

from rulewood.learn.one_page.curves import LONGEST_EXTENDED, RuleLists
from rulewood.learn.one_page.draft import Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.problem import pose
from rulewood.learn.one_page.pruning import within_budget
from rulewood.learn.one_page.rule_search import Counted, RuleSearch, tree_as_rules
from rulewood.learn.one_page.rule_wording import RuleWriter
from rulewood.learn.one_page.tree_search import best_tree, pilot
from rulewood.learn.result import Learned
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset


def learn_rules(
    data: Dataset, *, max_rules: int | None, max_conditions: int | None, costs: Floats | None, n_jobs: int | None
) -> Learned:
    problem = pose(data, costs, n_jobs)
    start = pilot(problem, P.rlam)
    tree = best_tree(problem, start, None if max_rules is None else 3 * max_rules)
    search, goal = RuleSearch(start.search, max_conditions), problem.priced(start.price * P.rp)
    # Cutting long rules short loses some, which new ones must replace.
    best = search.improved(search.counted(tree_as_rules(tree), goal), goal, P.ins if max_conditions is None else 20)
    others = []
    if max_rules is not None and best.rules.n_rules > max_rules:
        *others, best = best, *_thinnings(search, best, goal, max_rules)
        best = _exchanged(search, best, goal, max_rules)
    elif best.rules.n_rules < LONGEST_EXTENDED and P.curve:
        cheaper = problem.priced(start.price / 3)
        wide = start.search.extended(tree, problem.sample.all_rows(), cheaper)
        wide = within_budget(wide, cheaper, 2 * tree.n_leaves + 4)
        longest = search.swept(search.counted(tree_as_rules(wide), cheaper), cheaper)
        others = [longest, *_thinnings(search, longest, cheaper, best.rules.n_rules * 5 // 4 + 1)]
    if P.curve:
        others += _thinnings(search, best, goal, 1)
    writer = RuleWriter(problem, n_jobs)
    shapes = [*(writer.rule_set(other, exact=False) for other in others), writer.rule_set(best, exact=True)]
    lists = RuleLists({shape.n_rules: shape for shape in shapes})
    shape, record = lists.at(shapes[-1].n_rules, data.schema)
    return Learned(shape, record | lists.as_record())


def _thinnings(search: RuleSearch, state: Counted, goal: Goal, least: int) -> Iterator[Counted]:
    """Ever shorter lists, down to one of at most ``least`` rules."""
    while (n_rules := state.rules.n_rules) > least:
        share = 0.8 if n_rules < 30 else 0.5
        yield (state := search.thinned(state, goal, max(least, int(n_rules * share))))


def _exchanged(search: RuleSearch, best: Counted, goal: Goal, max_rules: int) -> Counted:
    """Add rules and delete as many, while that gives a better list."""
    best = search.settled(best, goal)
    for _ in range(5):
        rival = search.settled(search.thinned(search.enriched(best, goal), goal, max_rules), goal)
        if rival.score(goal) > best.score(goal) - 1e-6:
            break
        best = rival
    return best
