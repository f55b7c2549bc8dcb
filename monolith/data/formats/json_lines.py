"""One JSON object a line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monolith.data.chunk import CHUNK_BYTES, Chunk, EmptyFile, find_columns, folded
from monolith.data.formats.text import open_text, read_line
from monolith.data.source import Data
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_features import json_cells

_SAMPLE_LINES = 1000
_DOTS = "name a nested field with dots, like user.id"
_DECODER = json.JSONDecoder(**json_cells.AS_SPELLED)
_MAX_DEPTH = 16


def names(file: Location, data: Data, wanted: Sequence[str] = ()) -> Sequence[str]:
    """A key may be absent from most lines, so this reads on until it has met all the `wanted`."""
    keys: dict[str, None] = {}
    missing, first_error = set(map(folded, wanted)), None
    for line, _, record in _records(file, data):
        if isinstance(record, str):
            first_error = first_error or f"line {line}: {record}"
            if line > _SAMPLE_LINES and not keys:
                break
        elif not record.keys() <= keys.keys():
            keys |= dict.fromkeys(record)
            missing -= set(map(folded, record))
        if keys and line >= _SAMPLE_LINES and not missing:
            break
    if not keys:
        raise InputError(first_error) if first_error else EmptyFile
    return list(keys)


def read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]:
    present = names(file, data, wanted)
    keys = {name: present[c] for name, c in find_columns(wanted, present).items()}
    rows: dict[int, dict] = {}
    bad: dict[int, str] = {}
    held, read_keys = 0, set(keys.values())
    for line, size, record in _records(file, data, part):
        if isinstance(record, str):
            bad[line] = record
        elif not read_keys <= record.keys() and (cause := _other_case(record, read_keys)):
            bad[line] = cause
        else:
            rows[line] = record
        held += size
        if held >= CHUNK_BYTES:
            yield _chunk(rows, keys, bad)
            rows, bad, held = {}, {}, 0
    yield _chunk(rows, keys, bad)


def _records(
    file: Location, data: Data, part: range | None = None
) -> Iterator[tuple[int, int, dict | str]]:
    """Each line's number, its size, and its object or what is wrong with it."""
    with open_text(file, data.encoding, part) as text:
        for number, line in enumerate(iter(lambda: read_line(text), ""), start=1):
            if line.isspace():
                continue
            record: dict | str = "it is not a JSON object; JSON Lines has one on each line"
            try:
                if line.lstrip().startswith("{"):
                    record = _DECODER.decode(line)
                    if line.count("{") > 1:
                        record = _flattened(record)
            except json.JSONDecodeError as error:
                record = f"it is not a whole JSON object: {error.msg} at character {error.pos + 1}"
            except RecursionError:
                record = "it is nested too deeply"
            yield number, len(line), record


def _flattened(record: Any, depth: int = 0) -> dict:
    """With nested fields also under dotted names. Objects in a list give a list for each field."""
    if depth > _MAX_DEPTH:
        return record
    nested: dict[str, Any] = {}
    lists: dict[str, list] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            for name, inner in _flattened(value, depth + 1).items():
                nested[f"{key}.{name}"] = inner
        elif isinstance(value, list):
            objects = (item for item in value if isinstance(item, dict))
            for item in objects:
                for name, inner in _flattened(item, depth + 1).items():
                    lists.setdefault(f"{key}.{name}", []).append(inner)
    return nested | lists | record


def _other_case(record: dict, keys: set[str]) -> str | None:
    """An absent key is an empty cell, unless the line may just spell it differently."""
    others = {folded(key): key for key in record.keys() - keys}
    if not others:
        return None
    for key in sorted(keys - record.keys()):
        if other := others.get(folded(key)):
            return f"it has the key {other!r} where other lines have {key!r}"
    return None


def _chunk(rows: dict[int, dict], keys: dict[str, str], bad: dict[int, str]) -> Chunk:
    columns, lines = {}, np.fromiter(rows, np.int64)
    for name, key in keys.items():
        values = [row.get(key) for row in rows.values()]
        columns[name], nested = json_cells.to_column(values, pa.string())
        for row in nested:
            bad.setdefault(int(lines[row]), f"column {name!r} {json_cells.RULE}; {_DOTS}")
    return Chunk(columns, lines, bad=bad)
