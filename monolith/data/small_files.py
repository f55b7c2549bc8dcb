"""Reads small files as one chunk, since what a chunk costs hardly depends on its size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monolith.data.chunk import CHUNK_BYTES, Chunk, folded
from monolith.data.folders import partitions_of
from monolith.data.formats import delimited
from monolith.data.reading import format_of, read_chunks
from monolith.data.source import Data
from monolith_base.files import Location

# Compressed files may prove to be large.
_MAX_BYTES = 16 * CHUNK_BYTES


class Bundle(NamedTuple):
    """Its chunk numbers the lines or rows of one file after another."""

    chunk: Chunk
    files: Sequence[Location]
    sizes: Sequence[int]  # How many numbers each file takes.

    def locate(self, place: int) -> tuple[Location, int]:
        ends = np.cumsum(self.sizes)
        number = int(np.searchsorted(ends, place))
        return self.files[number], int(place - ends[number] + self.sizes[number])


def read_together(files: Sequence[Location], wanted: Sequence[str], data: Data) -> Bundle | None:
    """None if they differ too much."""
    names = set(map(folded, wanted))
    if all(
        format_of(file, data) == "csv" and names.isdisjoint(map(folded, partitions_of(file)))
        for file in files
    ) and (read := delimited.read_together(files, wanted, data, _MAX_BYTES)):
        return Bundle(read[0], files, read[1])
    return _concatenated(files, wanted, data)


def _concatenated(files: Sequence[Location], wanted: Sequence[str], data: Data) -> Bundle | None:
    chunks, places, sizes, taken, room = [], [], [], 0, _MAX_BYTES
    for file in files:
        size = 0
        for chunk in read_chunks(file, wanted, data):
            room -= sum(column.get_total_buffer_size() for column in chunk.columns.values())
            if chunk.bad or room < 0:
                return None
            if len(chunk):
                chunks.append(chunk)
                places.append(chunk.places + taken)
                size = int(chunk.places[-1])
        sizes.append(size)
        taken += size
    if len({(chunk.unit, *(chunk.columns[name].type for name in wanted)) for chunk in chunks}) != 1:
        return None
    columns = {name: pa.concat_arrays([chunk.columns[name] for chunk in chunks]) for name in wanted}
    return Bundle(Chunk(columns, np.concatenate(places), chunks[0].unit), files, sizes)
