"""TFRecord files of tf.train.Example."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from monolith.data.chunk import Chunk, find_columns, folded, rows_per_chunk
from monolith.data.formats.text import open_bytes
from monolith.data.source import Data
from monolith_ops.errors import InputError
from monolith_ps.files import Location

_SAMPLE_RECORDS = 200
_DTYPES = {"bytes_list": tf.string, "int64_list": tf.int64, "float_list": tf.float32}


def names(file: Location, data: Data) -> Sequence[str]:
    with _records(file) as records:
        return sorted(_survey(records, [])[0])


def read(file: Location, wanted: Sequence[str], data: Data) -> Iterator[Chunk]:
    with _records(file) as records:
        dtypes, rows = _survey(records, wanted)
        present = sorted(dtypes)
        keys = {name: present[c] for name, c in find_columns(wanted, present).items()}
        features = {
            key: tf.io.RaggedFeature(dtypes[key] or tf.string, row_splits_dtype=tf.int64)
            for key in keys.values()
        }
        first = 1
        for serialized in records.batch(rows):
            places = np.arange(first, first + len(serialized))
            first += len(serialized)
            bad: dict[int, str] = {}
            try:
                parsed = tf.io.parse_example(serialized, features)
            except tf.errors.InvalidArgumentError:
                causes = [_fault(record, features) for record in serialized.numpy()]
                bad = {
                    int(place): cause for place, cause in zip(places, causes, strict=True) if cause
                }
                good = np.array([not cause for cause in causes])
                parsed, places = tf.io.parse_example(serialized[good], features), places[good]
            columns = {name: _to_arrow(parsed[key]) for name, key in keys.items()}
            yield Chunk(columns, places, "record", bad)


@contextlib.contextmanager
def _records(file: Location) -> Iterator[tf.data.Dataset]:
    with contextlib.ExitStack() as stack:
        path, suffix = str(file), file.name.lower().rpartition(".")[2]
        compression = "GZIP" if suffix == "gz" else ""
        if not file.is_local or suffix in ("zst", "zstd", "bz2"):  # Which TensorFlow cannot read.
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(stack.enter_context(open_bytes(file)), copy)
            copy.flush()
            path, compression = copy.name, ""
        try:
            yield tf.data.TFRecordDataset(path, compression, buffer_size=1 << 20)
        except tf.errors.OpError as error:
            cause = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
            raise InputError(f"it is not a whole TFRecord file: {cause}") from None


def _survey(records: tf.data.Dataset, wanted: Sequence[str]) -> tuple[dict, int]:
    """The features' types, reading on until all the `wanted` have one, and the rows of a chunk."""
    dtypes: dict[str, tf.DType | None] = {}
    missing, count, size = set(map(folded, wanted)), 0, 0
    for record in records.as_numpy_iterator():
        count, size = count + 1, size + len(record)
        with contextlib.suppress(DecodeError):
            for key, feature in tf.train.Example.FromString(record).features.feature.items():
                dtypes[key] = dtypes.get(key) or _DTYPES.get(feature.WhichOneof("kind"))
                if dtypes[key]:
                    missing.discard(folded(key))
        if count >= _SAMPLE_RECORDS and not missing:
            break
    if not dtypes:
        raise InputError("its records are not tf.train.Example" if count else "the file is empty")
    return dtypes, rows_per_chunk(count, size)


def _fault(record: bytes, features: dict[str, tf.io.RaggedFeature]) -> str | None:
    try:
        given = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        return "it is not a tf.train.Example"
    for key in features.keys() & given.keys():
        if (kind := given[key].WhichOneof("kind")) and _DTYPES[kind] != features[key].dtype:
            return f"column {key!r} is a {kind} here, unlike in the records before"
    return None


def _to_arrow(column: tf.RaggedTensor) -> pa.Array:
    if column.dtype == tf.string:
        bounds = np.concatenate([[0], np.cumsum(tf.strings.length(column.values), dtype=np.int64)])
        buffers = [
            None,
            pa.py_buffer(bounds),
            pa.py_buffer(tf.strings.reduce_join(column.values).numpy()),
        ]
        values = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
    else:
        values = pa.array(column.values.numpy())
    splits = column.row_splits.numpy()
    lengths = np.diff(splits)
    if lengths.max(initial=0) > 1:
        return pa.LargeListArray.from_arrays(splits, values)
    return values.take(pa.array(splits[:-1], mask=lengths == 0))
