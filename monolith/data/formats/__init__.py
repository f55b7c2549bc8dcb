"""One reader for each file format. Each yields `Chunk`s of the columns that are asked for."""

from typing import NamedTuple


class Format(NamedTuple):
    """`reader` names a module here, which is imported when it is needed. It has two functions:

    names(file: Location, data: Data) -> Sequence[str]
    read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]

    A `part` is bytes of whole lines if the format `is_text`, and row groups of Parquet.
    """

    reader: str
    suffixes: tuple[str, ...]
    is_text: bool = True
    needs_tensorflow: bool = False


FORMATS = {
    "csv": Format("delimited", ("csv", "tsv")),
    "jsonl": Format("json_lines", ("jsonl", "ndjson", "json")),
    "parquet": Format("arrow", ("parquet", "pq"), is_text=False),
    "tfrecord": Format("tfrecord", ("tfrecord", "tfrecords"), is_text=False, needs_tensorflow=True),
    "libsvm": Format("sparse_text", ("libsvm", "svm")),
    "libffm": Format("sparse_text", ("libffm", "ffm")),
    "vw": Format("sparse_text", ("vw",)),
}
SPARSE_FORMATS = [name for name, kind in FORMATS.items() if kind.reader == "sparse_text"]
