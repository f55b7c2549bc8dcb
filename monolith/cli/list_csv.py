"""What `monolith recommend` prints."""

import csv
import re
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

# A spreadsheet would run these. Ids such as -a1 and @ann stay as they are.
_FORMULA = re.compile(r"=|\+(?!\d+$)|[-@].*[^\w.-]", re.DOTALL)


def print_lists(tables: Iterable[pa.Table]) -> None:
    """Each has the columns user, rank, item and score."""
    out = csv.writer(sys.stdout, lineterminator="\n")
    for number, table in enumerate(tables):
        if not number:
            out.writerow(map(_as_text, table.column_names))
        for user, rank, item, score in zip(*(c.to_pylist() for c in table.columns), strict=True):
            out.writerow([_as_text(user), rank, _as_text(item), f"{score:.7g}"])


def _as_text(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
