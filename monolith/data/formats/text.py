"""Opens a file as lines of text."""

import io
from collections.abc import Callable
from typing import IO

import pyarrow as pa

from monolith.data.chunk import CHUNK_BYTES, MAX_ROW_BYTES
from monolith_base.errors import InputError
from monolith_base.files import Location

COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2"}


def open_bytes(file: Location) -> IO[bytes]:
    return pa.input_stream(file.open(), COMPRESSIONS.get(file.name.lower().rpartition(".")[2]))


def open_text(file: Location, encoding: str, part: range | None = None) -> IO[str]:
    """A `part` is bytes of a file that `can_seek_lines`."""
    if part is None:
        return io.TextIOWrapper(open_bytes(file), encoding)
    return io.TextIOWrapper(open_bytes(file).get_stream(part.start, len(part)), encoding)  # type: ignore[attr-defined]


def can_seek_lines(file: Location, encoding: str) -> bool:
    is_compressed = file.name.lower().rpartition(".")[2] in COMPRESSIONS
    return not is_compressed and "a\n".encode(encoding).endswith(b"a\n")


def first_line_start(
    file: Location, within: range, is_row: Callable[[bytes, int], bool]
) -> int | None:
    """Of the lines that start `within` these bytes, and that `is_row` accepts."""
    if not within.start:
        return 0
    with io.BufferedReader(file.open()) as stream:  # type: ignore[type-var]
        stream.seek(within.start - 1)
        before = stream.readline(MAX_ROW_BYTES)
        while (start := stream.tell()) in within and (line := stream.readline(MAX_ROW_BYTES)):
            if before.endswith(b"\n") and is_row(line, start):
                return start
            before = line
    return None


def count_lines(file: Location, stop: int) -> int:
    """Those before this byte."""
    with open_text(file, "latin-1", range(stop)) as text:
        return sum(block.count("\n") for block in iter(lambda: text.read(CHUNK_BYTES), ""))


def read_line(text: IO[str]) -> str:
    line = text.readline(MAX_ROW_BYTES)
    if len(line) == MAX_ROW_BYTES:
        raise InputError(f"a line is longer than {MAX_ROW_BYTES >> 20} MiB")
    return line
