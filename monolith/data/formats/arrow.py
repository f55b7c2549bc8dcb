"""Parquet files, and tables that are already in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from monolith.data.chunk import Chunk, among, find_columns, folded, rows_per_chunk
from monolith.data.source import Data
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_features.arrow_types import is_list

# Without a buffer, the reader loads a whole row group of each column.
_COLUMN_BUFFER_BYTES = 64 << 10

_Path = tuple[str, ...]  # A column, and the fields within it.


def names(file: Location, data: Data) -> Sequence[str]:
    with file.open() as stream:
        return list(_paths(pyarrow.parquet.read_schema(stream)))


def read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]:
    with pa.OSFile(str(file)) if file.is_local else file.open() as stream:
        parquet = pyarrow.parquet.ParquetFile(
            stream,
            buffer_size=_COLUMN_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        sources, metadata = _find(wanted, parquet.schema_arrow), parquet.metadata
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        rows = rows_per_chunk(metadata.num_rows, sum(group.total_byte_size for group in groups))
        columns, part = sorted({path[0] for path in sources.values()}), part or range(len(groups))
        batches = parquet.iter_batches(rows, list(part), columns, use_threads=False)
        yield from _chunks(batches, sources, sum(group.num_rows for group in groups[: part.start]))


def cuts(file: Location, size: int) -> list[int]:
    """The row groups at which parts of about `size` bytes begin, and then their number."""
    with file.open() as stream:
        count = pyarrow.parquet.read_metadata(stream).num_row_groups
    return [*range(0, count, max(1, count * size // file.size())), count]


def memory_names(frame: Any) -> list[str]:
    is_by_name = isinstance(frame, Mapping) or hasattr(frame, "iloc")
    return list(map(str, frame)) if is_by_name else pa.table(frame).column_names


def read_memory(frame: Any, wanted: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Chunk]:
    """`frame` is a dict of columns, a pandas frame, or anything with Arrow's stream interface."""
    if isinstance(frame, Mapping) or hasattr(frame, "iloc"):
        # Only the columns that are read need to be of one type.
        find_columns([name for name in wanted if "." not in name], list(map(str, frame)))
        roots = {folded(name).partition(".")[0] for name in (*wanted, *optional)}
        keys = [key for key in frame if folded(str(key)).partition(".")[0] in roots]
        table = pa.table({str(key): as_column(str(key), frame[key]) for key in keys})
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
    else:
        raise TypeError(
            f"data must be a path, a table, a frame or a dict, got {type(frame).__name__}"
        )
    sources = _find([*wanted, *among(optional, _paths(table.schema))], table.schema)
    table = table.select(sorted({path[0] for path in sources.values()}))
    batches = table.to_batches(rows_per_chunk(len(table), table.get_total_buffer_size()))
    return _chunks(batches, sources)


def as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"column {name!r} must hold one type, such as text: {error}") from None


def _paths(fields: Iterable[pa.Field]) -> dict[str, _Path]:
    """Of every column, and by dotted names of the fields that are nested in it."""
    own, nested = {}, {}
    for field in fields:
        own[field.name] = (field.name,)
        kind = field.type.value_type if is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            for name, path in _paths(kind).items():
                nested[f"{field.name}.{name}"] = (field.name, *path)
    return own | {name: path for name, path in nested.items() if name not in own}


def _find(wanted: Sequence[str], schema: pa.Schema) -> dict[str, _Path]:
    paths = _paths(schema)
    # With the repeats among its own names, which are an error if one is wanted.
    present = schema.names + [name for name, path in paths.items() if len(path) > 1]
    return {name: paths[present[c]] for name, c in find_columns(wanted, present).items()}


def _at(column: pa.Array, path: _Path) -> pa.Array:
    """Structs in a list give a list for each field."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.cast(_plain(column.type.value_type)).take(column.indices)
    if not path:
        return column.cast(_plain(column.type))
    if not is_list(column.type):
        return _at(pc.struct_field(column, [path[0]]), path[1:])
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return pa.LargeListArray.from_arrays(np.cumsum([0, *lengths]), _at(column.flatten(), path))


def _plain(kind: pa.DataType) -> pa.DataType:
    """Polars keeps text as views, which few of Arrow's functions take."""
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain(kind.value_type))
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def _chunks(
    batches: Iterable[pa.RecordBatch], sources: dict[str, _Path], before: int = 0
) -> Iterator[Chunk]:
    row = before + 1
    for batch in batches:
        columns = {name: _at(batch[path[0]], path[1:]) for name, path in sources.items()}
        yield Chunk(columns, np.arange(row, row + len(batch)), "row")
        row += len(batch)
