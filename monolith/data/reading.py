"""Picks a file's reader, and puts the file's name on whatever goes wrong."""

import contextlib
import dataclasses
import errno
import importlib
from collections.abc import Iterator, Sequence
from types import ModuleType

import pyarrow as pa

from monolith.data.chunk import Chunk, EmptyFile, folded
from monolith.data.folders import partitions_of
from monolith.data.formats import FORMATS, sparse_text
from monolith.data.formats.text import (
    COMPRESSIONS,
    can_seek_lines,
    first_line_start,
    open_text,
    read_line,
)
from monolith.data.source import Data
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ops.startup import load_tensorflow

_BY_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
_LINES_TO_RECOGNIZE = 20


def column_names(file: Location, data: Data, sought: Sequence[str] = ()) -> Sequence[str]:
    """The file's own, and then those that its folders give. JSON Lines is read until it has shown
    all that are `sought`."""
    with naming(str(file)):
        reader, data = _reader(file, data)
        is_json = data.format == "jsonl"
        own = reader.names(file, data, sought) if is_json else reader.names(file, data)
    return [*own, *(key for key in partitions_of(file) if folded(key) not in map(folded, own))]


def read_chunks(
    file: Location, wanted: Sequence[str], data: Data, part: range | None = None
) -> Iterator[Chunk]:
    """An empty file has none. A `part` must be `aligned`, and its lines count from its start."""
    with naming(str(file)), contextlib.suppress(EmptyFile):
        if not file.size():
            return
        reader, data = _reader(file, data)
        partitions = {folded(key): value for key, value in partitions_of(file).items()}
        own = reader.names(file, data) if partitions.keys() & map(folded, wanted) else wanted
        outside = partitions.keys() - map(folded, own)
        constants = {name: partitions[folded(name)] for name in wanted if folded(name) in outside}
        inside = [name for name in wanted if name not in constants] or own[:1]
        for chunk in reader.read(file, inside, data, part):
            added = {n: pa.repeat(pa.scalar(v, "string"), len(chunk)) for n, v in constants.items()}
            yield dataclasses.replace(chunk, columns=chunk.columns | added)


def cuts_of(file: Location, data: Data, size: int) -> list[int]:
    """The bounds of parts of about `size` bytes, or none if the file can only be read whole."""
    with naming(str(file)):
        if (kind := format_of(file, data)) == "parquet":
            return _reader(file, data)[0].cuts(file, size)
        if FORMATS[kind].is_text and can_seek_lines(file, data.encoding):
            return [*range(0, total := file.size(), size), total]
        return []


def aligned(file: Location, part: range, wanted: Sequence[str], data: Data) -> range:
    """Bytes of text move on to where rows start, so that neighbouring parts still meet."""
    with naming(str(file)):
        reader, data = _reader(file, data)
        if data.format == "parquet":
            return part
        own = [name for name in wanted if folded(name) not in map(folded, partitions_of(file))]
        is_row = reader.row_test(file, own, data) if data.format == "csv" else lambda *_: True
        if (start := first_line_start(file, part, is_row)) is None:
            return range(0)
        rest = range(part.stop, file.size())
        return range(start, first_line_start(file, rest, is_row) or rest.stop)


def is_empty_file(file: Location, data: Data) -> bool:
    """Whether it lacks even a header."""
    try:
        return not (file.size() and column_names(file, data))
    except InputError as error:
        return isinstance(error.__context__, EmptyFile)


def format_of(file: Location, data: Data) -> str:
    if data.format:
        return data.format
    suffixes = [s for s in file.name.lower().split(".")[1:] if s not in COMPRESSIONS] or [""]
    if suffixes[-1] in ("xlsx", "xls", "ods", "zip"):
        raise InputError(f"a .{suffixes[-1]} file cannot be read; save or unpack it as CSV")
    if known := _BY_SUFFIX.get(suffixes[-1].partition("-")[0]):
        return known
    if data.separator or data.columns:
        return "csv"
    with open_text(file, data.encoding) as text:
        lines = [read_line(text) for _ in range(_LINES_TO_RECOGNIZE)]
    kinds = [sparse_text.recognize(line) for line in lines if line.strip()[:1] not in ("", "#")]
    usual = max(dict.fromkeys(kinds), key=kinds.count, default=None)
    return usual if usual and kinds[0] else "csv"


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{source}: it is not {getattr(error, 'encoding', 'such')} text. Save it as UTF-8, "
            "or set data.encoding; if it is no text file, set data.format"
        ) from None
    except (InputError, OSError, pa.ArrowException) as error:
        # Arrow's word for a damaged file is an OSError too, but one with no number.
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT):
            raise OSError(error.errno, error.strerror, source) from None
        raise InputError(f"{source}: {error}") from None


def _reader(file: Location, data: Data) -> tuple[ModuleType, Data]:
    """And the settings with the format filled in."""
    kind = format_of(file, data)
    if FORMATS[kind].needs_tensorflow:
        load_tensorflow()
    module = importlib.import_module(f"monolith.data.formats.{FORMATS[kind].reader}")
    return module, dataclasses.replace(data, format=kind)
