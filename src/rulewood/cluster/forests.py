"""Random forests and bagging."""

from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.growing import grow
from rulewood.cluster.members import MemberDraft
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import Targets, Weigh, as_given, resampled, thinned
from rulewood.cluster.shards import Block, Shards
from rulewood.cluster.subtrees import grow_subtrees
from rulewood.estimators.members import base_learner
from rulewood.learn.ensembles.bin_trees import as_forest
from rulewood.learn.ensembles.depth_first import GrownTree, TreeRules
from rulewood.learn.ensembles.draws import Sampling
from rulewood.learn.ensembles.folding import fold
from rulewood.learn.ensembles.random_forest import as_voter
from rulewood.learn.result import Learned, as_shares
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset

_TREES_AT_A_TIME = 32


def learn_forest(estimator: Any, table: Partitions) -> Learned:
    return _forest(estimator, table, estimator.tree_rules(len(table.survey.usable)))


def learn_bagging(estimator: Any, table: Partitions) -> Learned:
    """Any base learner but the default needs the rows themselves, so each member is one task on the whole table."""
    vote = getattr(estimator, "voting", "soft") == "hard"
    if estimator.estimator is None:
        return _forest(estimator, table, TreeRules(), vote=vote)
    sampling, members = estimator.sampling(table.survey.n_rows), []
    fit = partial(_member, estimator.estimator, sampling)
    with progress.task("Bagging", sampling.n_members) as advance:
        for future in table.client.map(fit, sampling.member_seeds(), data=table.whole, pure=False):
            members.append(future.result())
            advance(1)
    return fold(members, np.ones(len(members)), "vote" if vote else "mean")


def _member(base: Any, sampling: Sampling, seed: int, data: Dataset) -> Learned:
    return base_learner(base, data, 1)(data.reweighted(sampling.draw(data.weights, seed)), seed)


def _drawn(seed: int, replace: bool, share: float, mean_weight: float, block: Block, state: Any) -> Floats:
    if replace:
        return resampled(block.weights, block, seed, share / mean_weight, mean_weight)
    return thinned(block.weights, block, seed, share)


def grow_members(
    shards: Shards, rules: TreeRules, weighings: dict[int, Weigh], weight: float, states: Any = None
) -> list[GrownTree]:
    """A tree for each seed. ``weight`` is about what each weighing adds up to."""
    survey = shards.survey
    most = 2 * weight + 50 * survey.weight / survey.n_rows

    def grown(weighings: dict[int, Weigh]) -> dict[int, MemberDraft]:
        drafts = [
            MemberDraft(survey, Targets.of(shards, weigh, most, entropy=rules.entropy), rules, seed)
            for seed, weigh in weighings.items()
        ]
        grow(shards, drafts, states)
        grow_subtrees(shards, drafts, states)
        return dict(zip(weighings, drafts, strict=True))

    drafts = grown(weighings)
    drafts |= grown({seed: as_given for seed, draft in drafts.items() if not draft.has_rows})  # It drew no row.
    return [draft.finished() for draft in drafts.values()]


def _forest(estimator: Any, table: Partitions, rules: TreeRules, *, vote: bool = False) -> Learned:
    survey, shards, members = table.survey, Shards(table), []
    sampling = estimator.sampling(survey.n_rows)
    share, seeds = sampling.n_draws / survey.n_rows, sampling.member_seeds()
    with progress.task("Growing trees", len(seeds)) as advance:
        for start in range(0, len(seeds), _TREES_AT_A_TIME):
            weighings: dict[int, Weigh] = {
                seed: partial(_drawn, seed, sampling.replace, share, survey.weight / survey.n_rows)
                for seed in seeds[start : start + _TREES_AT_A_TIME]
            }
            members += grow_members(shards, rules, weighings, max(1.0, share) * survey.weight)
            advance(len(weighings))
    trees = [as_voter(member.tree) if vote else member.tree for member in members]
    importances = as_shares(np.sum([as_shares(member.gains) for member in members], axis=0))
    return Learned(as_forest(trees, survey.bins, 1 / len(trees), None), {"importances": importances})
