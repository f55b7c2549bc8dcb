"""Some rows of a file, on their way to a batch."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monolith_base.errors import InputError, suggestion

# Large enough to spread the cost of Python over many rows, small enough to hold several at once.
CHUNK_BYTES = 2 << 20
# A longer line, cell or record is refused.
MAX_ROW_BYTES = 16 << 20


class EmptyFile(InputError):
    def __init__(self) -> None:
        super().__init__("the file is empty")


@dataclasses.dataclass
class Chunk:
    """`places` has each row's line or row number. `bad` has a cause for each place that is bad,
    whether or not its row made it into `columns`."""

    columns: dict[str, pa.Array]
    places: np.ndarray
    unit: str = "line"
    bad: dict[int, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._as_written = dict(self.columns)

    def __len__(self) -> int:
        return len(self.places)

    def add_empty(self, names: Iterable[str]) -> None:
        """Those of these columns that it lacks."""
        empty = dict.fromkeys(set(names) - self.columns.keys(), pa.nulls(len(self)))
        self.columns |= empty
        self._as_written |= empty

    def refuse(self, rows: Iterable[int], column: str, cause: str) -> None:
        for row in rows:
            value = shown(self._as_written[column][row].as_py())
            self.bad.setdefault(int(self.places[row]), f"column {column!r}: {value} {cause}")

    def good_rows(self) -> np.ndarray:
        return np.flatnonzero(~np.isin(self.places, list(self.bad)))


def shown(value: Any) -> str:
    text = "an empty cell" if value in (None, "", b"") else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def rows_per_chunk(total_rows: int, total_bytes: int) -> int:
    return int(np.clip(2 * CHUNK_BYTES * total_rows / max(total_bytes, 1), 512, 16384))


def may_contain(column: pa.Array, byte: bytes) -> bool:
    """A fast look at a text column's bytes, to spare most columns a slow one at each cell."""
    is_text = column.type in (pa.string(), pa.large_string(), pa.binary())
    return is_text and byte in bytes(column.buffers()[2] or b"")


def folded(name: str) -> str:
    return name.strip().casefold()


def among(wanted: Iterable[str], present: Iterable[str]) -> list[str]:
    """Those that `find_columns` would find."""
    names = set(map(folded, present))
    return [name for name in wanted if folded(name) in names]


def find_columns(wanted: Iterable[str], present: Sequence[str]) -> dict[str, int]:
    """Where each wanted column is. Letter case counts only where it tells two columns apart."""
    by_name: dict[str, list[int]] = {}
    for c, name in enumerate(present):
        by_name.setdefault(folded(name), []).append(c)
    found = {}
    for name in wanted:
        alike = by_name.get(folded(name), [])
        matches = [c for c in alike if present[c] == name] or alike
        if not matches:
            raise InputError(f"there is no column {name!r}; {suggestion(name, present)}")
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {name!r}")
        found[name] = matches[0]
    return found
