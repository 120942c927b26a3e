"""The arcs that a user names, checked and turned into positions."""

from collections.abc import Iterable, Sequence
from typing import Any

from rulewood.learn.bayes.search import Arc, Rules
from rulewood.models.elimination import parents_first
from rulewood.runtime.errors import ParameterError, suggestion
from rulewood.table.schema import match_names


def parent_lists(arcs: Iterable[Arc], n_variables: int) -> list[list[int]]:
    parents: list[list[int]] = [[] for _ in range(n_variables)]
    for parent, child in arcs:
        parents[child].append(parent)
    return parents


def named_arcs(given: Any, setting: str, names: Sequence[str], kept: Sequence[int], *, acyclic: bool) -> list[Arc]:
    """Arcs between positions in ``kept``, which lists some of ``names``. Those that touch the others are dropped."""
    usage = "Give a list of (parent, child) pairs of names, such as [('smoker', 'cancer')]."
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ParameterError(f"{setting} is {given!r}. {usage}")
    arcs, exact = {}, {name: position for position, name in enumerate(names)}

    def position(name: str) -> int:
        found = exact[name] if name in exact else match_names([name], names)[0]
        if found is None:
            raise ParameterError(f"{setting} names {name!r}, which is not a variable. {suggestion(name, names)}")
        if names.count(names[found]) > 1:
            raise ParameterError(f"{setting} names {name!r}, which is both a column and the target. Rename one.")
        return found

    for arc in given:
        if not (isinstance(arc, tuple | list) and len(arc) == 2 and all(isinstance(name, str) for name in arc)):
            raise ParameterError(f"{setting} holds {arc!r}. {usage}")
        arcs[position(arc[0]), position(arc[1])] = True
    if acyclic:
        parents_first(parent_lists(arcs, len(names)), names)
    renumbered = {old: new for new, old in enumerate(kept)}
    return [(renumbered[a], renumbered[b]) for a, b in arcs if a in renumbered and b in renumbered]


def named_rules(structure: Any, rules: Rules, names: Sequence[str], kept: Sequence[int]) -> Rules:
    """The same rules, with their arcs turned from names into positions. A given structure becomes the required arcs."""
    if structure is not None:
        if rules.required or rules.forbidden:
            raise ParameterError(
                "structure gives the whole graph, so required and forbidden do not apply. Drop either."
            )
        return Rules(required=named_arcs(structure, "structure", names, kept, acyclic=True))
    required = named_arcs(rules.required, "required", names, kept, acyclic=True)
    forbidden = named_arcs(rules.forbidden, "forbidden", names, kept, acyclic=False)
    for parent, child in set(required) & set(forbidden):
        raise ParameterError(
            f"The arc {names[kept[parent]]!r} -> {names[kept[child]]!r} is both required and forbidden. Choose one."
        )
    for child, parents in enumerate(parent_lists(required, len(kept))):
        if rules.max_parents is not None and len(parents) > rules.max_parents:
            raise ParameterError(
                f"required gives {names[kept[child]]!r} {len(parents)} parents, but max_parents is "
                f"{rules.max_parents}. Raise it, or require fewer."
            )
    return rules._replace(required=required, forbidden=forbidden)
