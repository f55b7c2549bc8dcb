"""The records of the examples topic: a tf.train.Example of features, labels and these keys."""

import functools
from collections.abc import Mapping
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


def encode_row(
    cells: Mapping[str, Any], time_ms: int, labels: tuple[tuple[str, float], ...]
) -> bytes:
    """An example that needed no pairing. It counts as a row of a file does."""
    parts = [_encode_row_outcome(time_ms, labels)]
    for name, cell in cells.items():
        if type(cell) is str and cell.isascii():  # Most are, and protobuf takes ten times as long.
            parts += _before_text(name, len(cell)), cell.encode()
        else:
            parts.append(to_example({name: cell}).SerializeToString())
    return b"".join(parts)


@functools.lru_cache(4096)
def _before_text(name: str, size: int) -> bytes:
    """An example of one text ends with that text."""
    return to_example({name: bytes(size)}).SerializeToString().removesuffix(bytes(size))


@functools.lru_cache
def _encode_row_outcome(time_ms: int, labels: tuple[tuple[str, float], ...]) -> bytes:
    example = Example()
    example.features.feature[TIME_MS].int64_list.value.append(time_ms)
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
