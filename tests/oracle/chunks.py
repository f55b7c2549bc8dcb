"""Reads chunks of rows by the description in docs/snapshots.md."""

import io
import struct

import numpy as np


def sections(chunks):
    stream = io.BytesIO(b"".join(chunks))

    def take(dtype, count):
        size = np.dtype(dtype).itemsize * count
        return np.frombuffer(stream.read(size + -size % 8), dtype, count)

    while header := stream.read(24):
        table, slice_, flags, floats, rows, removed, words = struct.unpack("<IHHIIII", header)
        yield {
            "table": table,
            "slice": slice_,
            "is_whole": bool(flags & 1),
            "ids": take("<i8", rows).tolist(),
            "last_seen": take("<u4", rows).tolist(),
            "values": take("<f4", rows * floats).reshape(rows, floats).tolist(),
            "removed": take("<i8", removed).tolist(),
            "sketch": take("<u8", words).tolist(),
        }


def rows_of(tables, with_slots=True):
    """Of a `TableSet`: {(table's name, id): (last seen, values)}."""
    names = list(tables.specs)
    return {
        (names[section["table"]], id_): (seen, values)
        for section in sections(tables.chunks(with_slots=with_slots))
        for id_, seen, values in zip(
            section["ids"], section["last_seen"], section["values"], strict=True
        )
    }


def counts_of(tables):
    """The admission sketch's words, without those that count nothing."""
    found = sections(tables.chunks())
    return {(s["table"], word) for s in found for word in s["sketch"] if word & 0xFFFF}


def trained_ids(snapshot):
    """Of a model with one table: those whose first-order weight has left 0."""
    (dim,) = snapshot.identity.dims.values()
    found = sections(snapshot.row_chunks())
    rows = {id_: row for s in found for id_, row in zip(s["ids"], s["values"], strict=True)}
    return {id_ for id_, row in rows.items() if row[dim - 1]}
