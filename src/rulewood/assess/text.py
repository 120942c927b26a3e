"""Results as aligned plain text, and as plain values for JSON."""

import math
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

_WIDEST_PADDED = 48  # One long name should not push every other row's figures off the screen.


def _width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(sign) else 1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text)


def table_text(rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> str:
    """Columns are aligned on the right, but for those in ``left``."""
    rows = [[cell.replace("\n", "\\n").replace("\t", "\\t") for cell in row] for row in rows]
    widths = [min(_WIDEST_PADDED, max(map(_width, column))) for column in zip(*rows, strict=True)]

    def padded(position: int, cell: str) -> str:
        room = " " * (widths[position] - _width(cell))
        return cell + room if position in left else room + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def number_text(value: float, style: str) -> str:
    return "-" if math.isnan(value) else format(value, style)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_ready(value: Any) -> Any:
    """With plain values for NumPy's, and None for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
