"""Cuts a job's files into splits: the units that one worker reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monolith.data.chunk import CHUNK_BYTES
from monolith.data.dumps import is_dump
from monolith.data.reading import cuts_of
from monolith.data.source import Data
from monolith_base.files import Location

# Each worker gets several, so that the last one matters little.
_SPLITS_PER_WORKER = 8
_MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES = 4 << 20, 32 << 20
_SMALL_FILE_BYTES = CHUNK_BYTES // 8


class Split(NamedTuple):
    """A file, a `part` of one, or several small ones. A part is row groups, or bytes of text."""

    files: Sequence[Location]
    part: range | None = None


def plan_splits(files: Sequence[Location], data: Data, workers: int = 1) -> list[Split]:
    """In the order of the rows. Every worker comes to the same."""
    sized = [(file, file.size()) for file in files]
    even = sum(size for _, size in sized) / workers / _SPLITS_PER_WORKER
    split_bytes = int(np.clip(even, _MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES))
    splits: list[Split] = []
    for are_small, run in itertools.groupby(sized, lambda each: _is_small(*each)):
        if are_small:
            splits += _bundles(run)
            continue
        for file, size in run:
            cuts = cuts_of(file, data, split_bytes) if workers > 1 and size > split_bytes else []
            parts = [range(*pair) for pair in itertools.pairwise(cuts)]
            splits += [Split([file], part) for part in parts] or [Split([file])]
    return splits


def _is_small(file: Location, size: int) -> bool:
    return size < _SMALL_FILE_BYTES and not is_dump(file)


def _bundles(sized: Iterator[tuple[Location, int]]) -> Iterator[Split]:
    bundle, room = [], CHUNK_BYTES
    for file, size in sized:
        bundle.append(file)
        if (room := room - size) <= 0:
            yield Split(bundle)
            bundle, room = [], CHUNK_BYTES
    if bundle:
        yield Split(bundle)
