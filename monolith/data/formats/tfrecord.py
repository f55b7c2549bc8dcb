"""TFRecord files of tf.train.Example."""

import contextlib
import errno
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from monolith.data.chunk import Chunk, EmptyFile, find_columns, folded, rows_per_chunk
from monolith.data.dumps import is_dump
from monolith.data.formats.text import open_bytes
from monolith.data.formats.tf_examples import DTYPES, UnparsableRecord, parse_examples
from monolith.data.joined import JoinedParser
from monolith.data.source import Data
from monolith_base.errors import InputError
from monolith_base.files import Location

_SAMPLE_RECORDS = 200
_DUMP_CHUNK_RECORDS = 4096
_STORAGE_ERRORS = (
    tf.errors.UnknownError,
    tf.errors.UnavailableError,
    tf.errors.PermissionDeniedError,
)
_log = logging.getLogger("monolith")


def names(file: Location, data: Data) -> Sequence[str]:
    with _records(file) as records:
        return sorted(_infer_types(records, [])[0])


def read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]:
    if is_dump(file):
        yield from _read_dump(file, wanted)
        return
    with _records(file) as records:
        dtypes, rows = _infer_types(records, wanted)
        present = sorted(dtypes)
        keys = {name: present[c] for name, c in find_columns(wanted, present).items()}
        features = {key: dtypes[key] or tf.string for key in keys.values()}
        first = 1
        for serialized in records.batch(rows):
            places = np.arange(first, first + len(serialized))
            first += len(serialized)
            bad: dict[int, str] = {}
            try:
                parsed = parse_examples(serialized, features)
            except UnparsableRecord:
                causes = [_fault(record, features) for record in serialized.numpy()]
                bad = {
                    int(place): cause for place, cause in zip(places, causes, strict=True) if cause
                }
                good = np.array([not cause for cause in causes])
                parsed, places = parse_examples(serialized[good], features), places[good]
            columns = {name: parsed[key] for name, key in keys.items()}
            yield Chunk(columns, places, "record", bad)


def _read_dump(file: Location, wanted: Sequence[str]) -> Iterator[Chunk]:
    parser, first = JoinedParser(wanted), 1
    with _records(file) as records:
        for serialized in records.batch(_DUMP_CHUNK_RECORDS).as_numpy_iterator():
            yield parser.parse(serialized, first + np.arange(len(serialized)))
            first += len(serialized)
    for name in sorted(parser.unseen):
        _log.warning("%s: no example has the column %r", file, name)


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
            if isinstance(error, _STORAGE_ERRORS):
                raise OSError(errno.EIO, cause, str(file)) from None
            raise InputError(f"it is not a whole TFRecord file: {cause}") from None


def _infer_types(records: tf.data.Dataset, wanted: Sequence[str]) -> tuple[dict, int]:
    """The features' types, reading on until all the `wanted` have one, and the rows of a chunk."""
    dtypes: dict[str, tf.DType | None] = {}
    missing, count, size = set(map(folded, wanted)), 0, 0
    for record in records.as_numpy_iterator():
        count, size = count + 1, size + len(record)
        with contextlib.suppress(DecodeError):
            for key, feature in tf.train.Example.FromString(record).features.feature.items():
                dtypes[key] = dtypes.get(key) or DTYPES.get(feature.WhichOneof("kind"))
                if dtypes[key]:
                    missing.discard(folded(key))
        if count >= _SAMPLE_RECORDS and not missing:
            break
    if not dtypes:
        raise InputError("its records are not tf.train.Example") if count else EmptyFile
    return dtypes, rows_per_chunk(count, size)


def _fault(record: bytes, features: dict[str, tf.DType]) -> str | None:
    try:
        given = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        return "it is not a tf.train.Example"
    for key in features.keys() & given.keys():
        if (kind := given[key].WhichOneof("kind")) and DTYPES[kind] != features[key]:
            return f"column {key!r} is a {kind} here, unlike in the records before"
    return None
