"""Terms for any shape. A committee's are the weighted mean of its members', stretched to reach its output."""

from dataclasses import replace

import numpy as np

from rulewood.explain.terms.additive import Additive, on_output_scale
from rulewood.explain.terms.forest import forest_terms
from rulewood.explain.terms.network import network_terms
from rulewood.explain.terms.rules import rule_terms
from rulewood.models.committee import Committee, as_votes
from rulewood.models.forest import Forest
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats, Ints


def additive_form(shape: Shape, *, approximate: bool = False) -> Additive:
    if isinstance(shape, Forest):
        return forest_terms(shape, approximate=approximate)
    if isinstance(shape, RuleSet):
        return rule_terms(shape)
    if isinstance(shape, Network):
        return network_terms(shape)
    if isinstance(shape, Committee):
        return _committee_terms(shape, approximate)
    raise TypeError(f"No terms for a {type(shape).__name__}")


def _committee_terms(committee: Committee, approximate: bool) -> Additive:
    members = map(_as_voter, committee.members) if committee.combine == "vote" else committee.members
    parts = [on_output_scale(additive_form(member, approximate=approximate)) for member in members]
    base = committee.shares @ [part.base for part in parts]

    def terms(values: Floats, n_jobs: int | None) -> Floats:
        total = np.zeros((values.shape[1], len(values), len(base)))
        for share, part in zip(committee.shares, parts, strict=True):
            total += share * part.terms(values, n_jobs)
        if committee.combine != "mean":
            _stretch(total, committee.outputs(values, n_jobs) - base - total.sum(axis=1), committee.used_columns())
        return total

    return Additive(base, terms)


def _as_voter(member: Shape) -> Shape:
    """The member with votes in place of its probabilities, where its shape can hold them."""
    if isinstance(member, Forest) and member.is_single_tree:
        return replace(member, values=as_votes(member.values))
    if isinstance(member, RuleSet):
        return replace(member, probabilities=as_votes(member.probabilities))
    if not len(member.used_columns()):  # No column could take the step from its probabilities to its vote.
        return _as_voter(RuleSet(((),), outputs := member.outputs(np.zeros((1, 1))), outputs))
    return member


def _stretch(terms: Floats, rest: Floats, used: Ints) -> None:
    """Share ``rest`` among the terms that point its way, by size; if there is none, evenly among the used columns."""
    pull = np.maximum(0, terms * np.sign(rest)[:, None])
    pull[:, used] += ~pull.any(axis=1, keepdims=True)
    if len(used):
        terms += pull / pull.sum(axis=1, keepdims=True) * rest[:, None]
