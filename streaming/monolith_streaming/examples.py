"""The records of the examples topic: a tf.train.Example of features, labels and these keys."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from monolith_streaming.logs import to_example
from monolith_streaming.messages import Example

FORMAT_VERSION = 1

VERSION = "monolith/version"
REQUEST_ID = "monolith/request_id"
ITEM_ID = "monolith/item_id"
TIME_MS = "monolith/time_ms"
NEGATIVE_RATE = "monolith/negative_rate"  # The share of examples with no action that were kept.
HAS_ACTION = "monolith/has_action"  # 1 if this one was therefore sure to be kept.
CORRECTS = "monolith/corrects"  # Only in a correction: the value that its one label had before.
# Features that a ranker adds to those that it logs.
SCORE, MODEL_VERSION, POSITION = (f"monolith/served/{n}" for n in ("score", "version", "position"))
RESERVED = (VERSION, REQUEST_ID, ITEM_ID, TIME_MS, NEGATIVE_RATE, HAS_ACTION, CORRECTS)


def encode_example(
    pairing: Any, time_ms: int, labels: Mapping[str, float], corrects: float | None = None
) -> bytes:
    """Serialized examples parse as their merge, so the features stay as they are."""
    example = Example()
    added = example.features.feature
    added[REQUEST_ID].bytes_list.value.append(pairing.request_id.encode())
    added[ITEM_ID].bytes_list.value.append(pairing.item_id.encode())
    added[TIME_MS].int64_list.value.append(time_ms)
    outcome = _encode_outcome(tuple(labels.items()), pairing.negative_rate, corrects)
    return pairing.features + example.SerializeToString() + outcome


def encode_rows(
    rows: Sequence[Mapping[str, Any]],
    times_ms: Sequence[int],
    labels: Mapping[str, Sequence[float]],
) -> list[bytes]:
    """Examples that needed no pairing, and count as the rows of a file do. `labels` take the place
    of the rows' own cells, and have NaN for none."""
    encode_outcome = functools.partial(_encode_row_outcome, tuple(labels))
    outcomes = map(encode_outcome, zip(times_ms, *labels.values(), strict=True))
    records: list[bytes] = []
    # By column, so that no line of Python runs for each cell.
    for names, group in itertools.groupby(rows, tuple):
        alike = list(group)
        parts: list[Iterable[bytes]] = [itertools.islice(outcomes, len(alike))]
        columns = zip(*(row.values() for row in alike), strict=True)
        for name, cells in zip(names, columns, strict=True):
            parts += () if name in labels else _encode_cells(name, cells)
        records += map(b"".join, zip(*parts, strict=True))
    return records


def _encode_cells(name: str, cells: Sequence[Any]) -> list[Iterable[bytes]]:
    """In one part or two. Most are text, for which protobuf would be far slower."""
    try:
        texts = list(map(str.encode, cells))
    except (TypeError, UnicodeError):
        return [[to_example({name: cell}).SerializeToString() for cell in cells]]
    sizes = list(map(len, texts))
    heads = {size: _before_text(name, size) for size in set(sizes)}
    return [map(heads.__getitem__, sizes), texts]


@functools.lru_cache(1024)
def _before_text(name: str, size: int) -> bytes:
    """An example of one text ends with that text."""
    return to_example({name: bytes(size)}).SerializeToString().removesuffix(bytes(size))


@functools.lru_cache
def _encode_row_outcome(names: tuple[str, ...], outcome: tuple) -> bytes:
    example, (time_ms, *values) = Example(), outcome
    example.features.feature[TIME_MS].int64_list.value.append(time_ms)
    labels = tuple(pair for pair in zip(names, values, strict=True) if not math.isnan(pair[1]))
    return example.SerializeToString() + _encode_outcome(labels, 1.0, None, is_sure=True)


@functools.lru_cache
def _encode_outcome(
    labels: tuple[tuple[str, float], ...],
    negative_rate: float,
    corrects: float | None,
    is_sure: bool = False,
) -> bytes:
    example = Example()
    added = example.features.feature
    added[VERSION].int64_list.value.append(FORMAT_VERSION)
    added[NEGATIVE_RATE].float_list.value.append(negative_rate)
    added[HAS_ACTION].int64_list.value.append(int(is_sure or any(value for _, value in labels)))
    if corrects is not None:
        added[CORRECTS].float_list.value.append(corrects)
    for kind, value in labels:
        added[kind].float_list.value.append(value)
    return example.SerializeToString()
