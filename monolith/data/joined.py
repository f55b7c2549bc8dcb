"""The joiner's examples, from the topic or its dumps: their columns, and what the loss needs.

docs/sampling.md derives the masks, offsets and retractions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from monolith.data.chunk import Chunk
from monolith.data.formats.tf_examples import DTYPES, UnparsableRecord, parse_examples
from monolith.data.numbers import MAX_NUMBER, to_numbers
from monolith_features.label import Label
from monolith_streaming import examples as keys
from monolith_streaming.logs import as_bytes
from monolith_streaming.values import plain

_SAMPLE_RECORDS = 32
_OWN_DTYPES = {
    keys.VERSION: tf.int64,
    keys.TIME_MS: tf.int64,
    keys.NEGATIVE_RATE: tf.float32,
    keys.HAS_ACTION: tf.int64,
    keys.CORRECTS: tf.float32,
}


class JoinedParser:
    """Loggers may give one feature different types. It learns each one's from the records, and
    reads as text, more slowly, a chunk that does not fit."""

    def __init__(self, wanted: Sequence[str], optional: Sequence[str] = ()):
        self.unseen = set(wanted) - _OWN_DTYPES.keys()
        self._dtypes = dict.fromkeys([*wanted, *optional], tf.string) | _OWN_DTYPES
        self._type_changes = 0

    def parse(self, records: np.ndarray, places: np.ndarray) -> Chunk:
        for record in records[: _SAMPLE_RECORDS if self.unseen else 1]:
            self._as_text(record)
        if self._type_changes > len(self._dtypes):  # So the last chunk had mixed types.
            chunk = self._parse_slowly(records, places)
        else:
            try:
                chunk = Chunk(parse_examples(tf.constant(records), self._dtypes), places, "record")
                self._type_changes = 0
            except UnparsableRecord:
                chunk = self._parse_slowly(records, places)
        self.unseen -= {n for n in self.unseen if chunk.columns[n].null_count < len(chunk)}
        is_foreign = to_numbers(chunk.columns[keys.VERSION]) != keys.FORMAT_VERSION
        cause = f"is not {keys.FORMAT_VERSION}, as in the joiner's examples"
        chunk.refuse(np.flatnonzero(is_foreign), keys.VERSION, cause)
        return chunk

    def _parse_slowly(self, records: np.ndarray, places: np.ndarray) -> Chunk:
        self._type_changes = 0
        texts = [self._as_text(record) for record in records]
        serialized = tf.constant([text or b"" for text in texts])
        columns = parse_examples(serialized, dict.fromkeys(self._dtypes, tf.string))
        garbled = places[[text is None for text in texts]].tolist()
        return Chunk(columns, places, "record", dict.fromkeys(garbled, "it is no tf.train.Example"))

    def _as_text(self, record: bytes) -> bytes | None:
        try:
            given = tf.train.Example.FromString(record).features.feature
        except DecodeError:
            return None
        example = tf.train.Example()
        for name in self._dtypes:
            if name in given and (kind := given[name].WhichOneof("kind")):
                values = getattr(given[name], kind).value
                if kind == "float_list" and name not in _OWN_DTYPES:
                    values = plain(np.array(values, np.float32))
                texts = [as_bytes(value, name) for value in values]
                example.features.feature[name].bytes_list.value.extend(texts)
                dtype = _OWN_DTYPES.get(name, DTYPES[kind])
                self._type_changes += dtype != self._dtypes[name]
                self._dtypes[name] = dtype
        return example.SerializeToString()


class LossTerms(NamedTuple):
    """Fields of a `Batch`, each [examples, tasks]."""

    labels: np.ndarray
    label_mask: np.ndarray
    logit_offset: np.ndarray
    retraction: np.ndarray


def is_joined(chunk: Chunk) -> bool:
    return keys.VERSION in chunk.columns


def is_correction(chunk: Chunk) -> np.ndarray:
    return ~np.isnan(_numbers(chunk, keys.CORRECTS))


def event_times(chunk: Chunk) -> np.ndarray:
    times = _numbers(chunk, keys.TIME_MS) / 1000
    chunk.refuse(np.flatnonzero(~np.isfinite(times)), keys.TIME_MS, "is not a time")
    return times


def loss_terms(chunk: Chunk, labels: np.ndarray, tasks: Sequence[Label]) -> LossTerms:
    """`labels` is NaN where there is none."""
    rate, before = _numbers(chunk, keys.NEGATIVE_RATE), _numbers(chunk, keys.CORRECTS)
    is_rate = (rate > 0) & (rate <= 1)
    chunk.refuse(np.flatnonzero(~is_rate), keys.NEGATIVE_RATE, "is not above 0 and at most 1")
    is_wild = np.abs(before) > MAX_NUMBER
    chunk.refuse(np.flatnonzero(is_wild), keys.CORRECTS, "is not a number from -1e12 to 1e12")
    before = np.where(is_wild, 0, before)
    rate = np.where(is_rate, rate, 1)[:, None]
    is_first, before = np.isnan(before)[:, None], before[:, None]
    was_sure = (_numbers(chunk, keys.HAS_ACTION) == 1)[:, None]
    has_label = np.isfinite(labels)

    was_positive = np.hstack([task.is_positive(before) for task in tasks])
    turns_positive = (labels == 1) & ~is_first & ~was_positive
    mask = np.where(is_first, np.where(was_sure & (labels == 0), rate, has_label), turns_positive)
    binary = labels, mask, -np.log(rate), rate * turns_positive

    change, mask = labels - np.nan_to_num(before), np.where(is_first & ~was_sure, 1, rate)
    regression = change, mask * has_label, 0, rate * (has_label & ~is_first)

    is_regression = [task.regression for task in tasks]
    terms = (np.where(is_regression, *pair) for pair in zip(regression, binary, strict=True))
    return LossTerms._make(np.nan_to_num(term).astype(np.float32) for term in terms)


def _numbers(chunk: Chunk, name: str) -> np.ndarray:
    return to_numbers(chunk.columns[name])
