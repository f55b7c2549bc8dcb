"""Reads a split as chunks, with numbers and times as its files spell them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monolith.data import joined
from monolith.data.chunk import Chunk, among
from monolith.data.dumps import is_dump
from monolith.data.formats.arrow import read_memory
from monolith.data.formats.text import count_lines
from monolith.data.numbers import DecimalMark
from monolith.data.reading import aligned, column_names, is_empty_file, naming, read_chunks
from monolith.data.small_files import read_together
from monolith.data.source import Data
from monolith.data.splits import Split
from monolith.data.times import TimeParser
from monolith.data.transformer import Transformer
from monolith_base.errors import InputError
from monolith_base.files import Location

# Files whose times lie further apart than this may spell them differently.
_PLAUSIBLE_SECONDS = 20 * 365 * 86400


class TimedChunk(NamedTuple):
    chunk: Chunk
    times: np.ndarray
    source: str
    locate: Callable[[int], tuple[object, int]]  # From a place in the chunk to one in a file.

    def describe_first_bad(self) -> str:
        place = min(self.chunk.bad)
        source, number = self.locate(place)
        return f"{source}, {self.chunk.unit} {number}: {self.chunk.bad[place]}"


class _Spelling:
    """A file's first rows settle it."""

    def __init__(self, data: Data, transformer: Transformer):
        self.decimal_mark = DecimalMark(transformer.number_columns, data.decimal)
        self._times = TimeParser(data.time or "", data.time_format)
        self._time_column, self._id_columns = data.time, transformer.id_columns
        self._optional = transformer.optional

    def read(self, chunk: Chunk) -> np.ndarray:
        """Rewrites its numbers, and returns its times."""
        chunk.add_empty(self._optional)
        self.decimal_mark.normalize(chunk)
        self.decimal_mark.refuse_grouped_ids(chunk, self._id_columns)
        if joined.is_joined(chunk):
            return joined.event_times(chunk)
        if not self._time_column:
            return np.zeros(len(chunk))
        times = self._times.parse(chunk.columns[self._time_column])
        cause = "is not a time in the file's spelling; data.time_format can give that"
        chunk.refuse(np.flatnonzero(~np.isfinite(times)), self._time_column, cause)
        return times


class SplitReader:
    def __init__(self, data: Data, transformer: Transformer):
        self._data, self._transformer = data, transformer
        self._required = sorted({*transformer.columns, *([data.time] if data.time else [])})
        self._spelling_of = functools.lru_cache(1)(self._learn_spelling)

    def read(self, split: Split) -> Iterator[TimedChunk]:
        """A split with no files is the table that the data holds."""
        if not split.files:
            chunks = read_memory(self._data.path, self._required, self._transformer.optional)
            yield from self._timed("the table", chunks)
        elif split.part:
            yield from self._read_part(split.files[0], split.part)
        elif len(split.files) > 1 and (together := self._read_together(split.files)):
            yield together
        else:
            for file in split.files:
                yield from self._timed(str(file), read_chunks(file, self._wanted(file), self._data))

    def _wanted(self, file: Location) -> list[str]:
        required, optional = self._required, self._transformer.optional
        if is_dump(file):  # Its records need not all have the same columns.
            return self._transformer.columns + optional
        if not optional or is_empty_file(file, self._data):
            return required
        return required + among(optional, column_names(file, self._data))

    def _timed(
        self, source: str, chunks: Iterable[Chunk], spelling: _Spelling | None = None
    ) -> Iterator[TimedChunk]:
        spelling = spelling or _Spelling(self._data, self._transformer)
        for chunk in chunks:
            with naming(source):
                times = spelling.read(chunk)
            yield TimedChunk(chunk, times, source, lambda place: (source, place))

    def _read_part(self, file: Location, part: range) -> Iterator[TimedChunk]:
        def locate_line(place: int) -> tuple[Location, int]:
            return file, place + count_lines(file, part.start)

        if not (part := aligned(file, part, wanted := self._wanted(file), self._data)):
            return
        chunks = read_chunks(file, wanted, self._data, part)
        for timed in self._timed(
            str(file), chunks, self._spelling_of(file) if part.start else None
        ):
            yield timed._replace(locate=locate_line) if timed.chunk.unit == "line" else timed

    def _learn_spelling(self, file: Location) -> _Spelling:
        spelling = _Spelling(self._data, self._transformer)
        chunks = read_chunks(file, self._wanted(file), self._data)
        next(self._timed(str(file), chunks, spelling), None)
        return spelling

    def _read_together(self, files: Sequence[Location]) -> TimedChunk | None:
        """None on any sign that they must be read one by one, which also names the right one."""
        with contextlib.suppress(InputError), naming(str(files[0])):
            wanted = self._wanted(files[0])
            if self._transformer.optional and any(self._wanted(file) != wanted for file in files):
                return None
            if not (bundle := read_together(files, wanted, self._data)):
                return None
            spelling = _Spelling(self._data, self._transformer)
            times = spelling.read(bundle.chunk)
            is_doubtful = bundle.chunk.bad or spelling.decimal_mark.is_guessed_comma
            if len(times) and not is_doubtful and np.ptp(times) < _PLAUSIBLE_SECONDS:
                return TimedChunk(bundle.chunk, times, str(files[0]), bundle.locate)
        return None
