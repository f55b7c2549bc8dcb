"""Numbers as files spell them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monolith.data.chunk import Chunk, may_contain

# Of a label or a weight. The square of a gradient must fit in float32.
MAX_NUMBER = 1e12
# 1,234 could have either kind of comma, and so says nothing.
_DECIMAL_COMMA = r"^\s*[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}|\d+(\.\d{3})+),\d+)\s*$"
_GROUPED_BY_POINTS = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?\s*$"
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "null", "none", "\\n"), np.nan
)


class DecimalMark:
    """Learns one file's decimal mark from its first fractions, and rewrites commas as points."""

    def __init__(self, columns: Sequence[str], given: str | None):
        self._columns = columns
        self._mark = self._given = given

    @property
    def is_guessed_comma(self) -> bool:
        return self._mark == "," and not self._given

    def normalize(self, chunk: Chunk) -> None:
        columns = {name: chunk.columns[name] for name in self._columns}
        with_commas = {name: c for name, c in columns.items() if may_contain(c, b",")}
        with_points = {name: c for name, c in columns.items() if may_contain(c, b".")}
        if not self._mark:
            has_fraction = any(matches(c, _DECIMAL_COMMA).any() for c in with_commas.values())
            if has_fraction and not any(_stray_points(c).any() for c in with_points.values()):
                self._mark = ","
            elif with_points:
                self._mark = "."
        if self._mark != ",":
            for name, column in with_commas.items():
                chunk.refuse(
                    np.flatnonzero(matches(column, r"^[-+\d\s.]*,[\d\s.,]*$")),
                    name,
                    'has a comma. If that is the decimal mark, set data.decimal: ","; '
                    "otherwise save numbers without thousands separators",
                )
            return
        for name, column in with_points.items():
            stray = np.flatnonzero(_stray_points(column))
            chunk.refuse(stray, name, "has a point, but the decimal mark is a comma")
        for name, column in (with_commas | with_points).items():
            chunk.columns[name] = pc.replace_substring(
                pc.replace_substring(column, ".", ""), ",", "."
            )

    def refuse_grouped_ids(self, chunk: Chunk, names: Iterable[str]) -> None:
        """A spreadsheet that writes decimal commas may write the id 1000 as 1.000, which is 1."""
        if not self.is_guessed_comma:
            return
        for name in sorted(names):
            column = chunk.columns[name]
            if may_contain(column, b"."):
                chunk.refuse(
                    np.flatnonzero(matches(column, r"^\s*[1-9]\d{0,2}(\.\d{3}){1,2}\s*$")),
                    name,
                    "may have thousands separators. Save ids without them, "
                    'or set data.decimal: "," to take ids as they are',
                )


def _stray_points(column: pa.Array) -> np.ndarray:
    """Where a point cannot be a thousands separator."""
    return matches(column, r"\.") & ~matches(column, _GROUPED_BY_POINTS)


def matches(column: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(column, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def to_numbers(column: pa.Array) -> np.ndarray:
    """NaN for an empty cell, and infinity for one that is not a number."""
    try:
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return np.array([_to_number(value) for value in column.to_pylist()], float)


def _to_number(value: Any) -> float:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    try:
        return float(_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return np.nan if value is None else np.inf
