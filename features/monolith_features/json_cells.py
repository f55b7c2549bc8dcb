"""JSON values as a column, for files and for requests alike."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

# Arguments of a JSON decoder. Numbers keep their spelling, so no id passes through a double.
AS_SPELLED: dict[str, Any] = {
    "parse_int": str,
    "parse_float": str,
    "parse_constant": {"Infinity": "inf", "-Infinity": "-inf"}.get,
}
RULE = "must be a value or a flat list of values"


def to_column(values: Sequence[Any], text: pa.DataType) -> tuple[pa.Array, list[int]]:
    """A column of `text` or of lists of it, and the rows that break the RULE."""
    has_lists = list in set(map(type, values))
    try:
        if not has_lists:
            return pa.array(values, text), []
        lists = [v if isinstance(v, list | None) else [v] for v in values]
        return pa.array(lists, pa.list_(text)), []
    except (pa.ArrowException, UnicodeError):
        cells = [_as_text(value) for value in values]
        nested = [row for row, cell in enumerate(cells) if cell is None]
        if has_lists:
            return pa.array(cells, pa.list_(text)), nested
        return pa.array([cell[0] if cell else None for cell in cells], text), nested


def _as_text(value: Any) -> list[bytes | None] | None:
    """A cell as a list of texts, or None if it is nested."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None
    spelled = (str(int(item)) if isinstance(item, int) else item for item in items)
    return [s.encode(errors="backslashreplace") if isinstance(s, str) else s for s in spelled]
