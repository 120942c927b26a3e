"""Named queries that read one another, put together under WITH."""

import re

from rulewood.export.sql.dialects import Dialect

_REFERENCE = re.compile("\0([^\0]*)\0([^\0]*)\0")  # No name or literal of the user's holds this character.
_MOST_NESTED = 12


def reference(name: str, alias: str = "") -> str:
    """An earlier query in a FROM clause."""
    return f"\0{name}\0{alias}\0"


def with_queries(queries: list[tuple[str, str]], final: str, dialect: Dialect) -> str:
    """Where there are more queries than an engine can name, most are written out where they are read."""
    is_crowded = len(queries) > dialect.max_queries
    named: list[str] = []
    nested: dict[str, tuple[int, str]] = {}

    def resolved(found: re.Match[str]) -> str:
        name, alias = found.groups()
        if name in nested:
            return f"(\n{nested[name][1]}\n) AS {alias or name}"
        return f"{name} AS {alias}" if alias else name

    for name, query in queries:
        depth = 1 + max((nested[other][0] for other, _ in _REFERENCE.findall(query) if other in nested), default=0)
        text = _REFERENCE.sub(resolved, query)
        if is_crowded and depth < _MOST_NESTED and name != "_ranked":
            nested[name] = depth, text
        else:
            named.append(f"{name} AS (\n{text}\n)")
    dialect.check_limit(len(named), dialect.max_queries, "named queries")
    return ("WITH " + ",\n".join(named) + "\n") * bool(named) + _REFERENCE.sub(resolved, final)
