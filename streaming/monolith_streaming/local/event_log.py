"""The examples of a run on one machine, by offset, as in a topic of one partition."""

import itertools
import sqlite3
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence

from monolith_streaming.errors import KeyReused
from monolith_streaming.local.database import Database, set_fact

TOPIC = "live-events"  # Its name in a snapshot's position, and in a dump.
ERASED = b""  # Keeps the offset of an example that was forgotten.
# Long work goes in transactions of so many blocks, between which events come in.
_BLOCKS_AT_ONCE = 64
_END = """SELECT coalesce((SELECT first + count FROM blocks ORDER BY first DESC LIMIT 1), value)
    FROM facts WHERE name = 'beginning'"""
_APPEND = f"INSERT INTO blocks VALUES (({_END}), ?, ?, ?, ?, ?)"
_BY_KEY = "SELECT checksum FROM blocks WHERE key = ?"

# From some examples to the places of those among them that are meant.
Finder = Callable[[Sequence[bytes]], Sequence[int]]


class EventLog:
    """What one call appends is one block, which is stored and trimmed whole."""

    def __init__(self, database: Database):
        self.database = database
        self.id: str = database.fact("id")  # A log that is made anew has another.

    @property
    def beginning(self) -> int:
        return self.database.fact("beginning")

    @property
    def end(self) -> int:
        return self.database.read(_END)[0][0]

    def has(self, key: str, checksum: int) -> bool:
        """Whether a block has that key. It must then also have that checksum."""
        return _is_repeat(self.database.read(_BY_KEY, key), checksum)

    def append(self, records: Sequence[bytes], key: str | None = None, checksum: int = 0) -> bool:
        """Returns once they are on disk, or with False if they were before, under that key."""
        packed = _pack(records)
        with self.database.transaction() as connection:
            if key and _is_repeat(connection.execute(_BY_KEY, (key,)).fetchall(), checksum):
                return False
            connection.execute(_APPEND, (len(records), time.time(), key, checksum, packed))
        return True

    def append_within(self, connection: sqlite3.Connection, records: Sequence[bytes]) -> None:
        """As a part of the caller's transaction."""
        connection.execute(_APPEND, (len(records), time.time(), None, 0, _pack(records)))

    def read(self, start: int, stop: int, max_bytes: int = 8 << 20) -> list[bytes]:
        """From `start` on, with none missing. It ends early once it has `max_bytes`."""
        records: list[bytes] = []
        for first, own in self.blocks(start, stop):
            if first > start + len(records):  # They were trimmed meanwhile.
                break
            records += own[max(0, start - first) : stop - first]
            if (max_bytes := max_bytes - sum(map(len, own))) <= 0:
                break
        return records

    def blocks(self, start: int, stop: int) -> Iterator[tuple[int, list[bytes]]]:
        """The first offset and the records of each block that has some of those offsets."""
        query = """SELECT first, count, records FROM blocks WHERE first < ?2
            AND first >= coalesce((SELECT max(first) FROM blocks WHERE first <= ?1), 0)
            AND first + count > ?1 ORDER BY first LIMIT ?3"""
        while start < stop and (found := self.database.read(query, start, stop, _BLOCKS_AT_ONCE)):
            for first, count, packed in found:
                yield first, _unpack(packed, count)
                start = first + count

    def trim(self, covered: int, before: float, max_bytes: int) -> None:
        """Of the blocks below the offset `covered`, removes those that were written `before` that
        time, and more while the database has over `max_bytes`."""
        query = "SELECT first + count, time FROM blocks ORDER BY first LIMIT ?"
        while True:
            is_over = self.database.bytes > max_bytes
            oldest = self.database.read(query, _BLOCKS_AT_ONCE)
            ends = [end for end, at in oldest if end <= covered and (is_over or at < before)]
            if not ends:
                return
            with self.database.transaction() as connection:
                connection.execute("DELETE FROM blocks WHERE first < ?", ends[-1:])
                set_fact(connection, "beginning", ends[-1])

    def find(self, finder: Finder) -> Iterator[tuple[int, list[int]]]:
        """The first offset of each block in which it finds some, and their places there."""
        blocks = self.blocks(0, self.end)
        while some := list(itertools.islice(blocks, _BLOCKS_AT_ONCE)):
            owners = [(first, place) for first, own in some for place in range(len(own))]
            found = sorted(owners[n] for n in finder([r for _, own in some for r in own]))
            for first, pairs in itertools.groupby(found, lambda pair: pair[0]):
                yield first, [place for _, place in pairs]

    def erase(self, finder: Finder) -> int:
        """Returns how many examples it has erased."""
        erased = 0
        for first, places in self.find(finder):
            with self.database.transaction() as connection:
                # Read again, since another process may have erased or trimmed meanwhile.
                query = "SELECT records, count FROM blocks WHERE first = ?"
                if block := connection.execute(query, (first,)).fetchone():
                    records = _unpack(*block)
                    for place in places:
                        records[place] = ERASED
                    query = "UPDATE blocks SET records = ? WHERE first = ?"
                    connection.execute(query, (_pack(records), first))
            erased += len(places)
        return erased


def _is_repeat(checksums: list[tuple[int]], checksum: int) -> bool:
    if checksums and checksums != [(checksum,)]:
        raise KeyReused
    return bool(checksums)


def _pack(records: Sequence[bytes]) -> bytes:
    sizes = struct.pack(f"<{len(records)}I", *map(len, records))
    return zlib.compress(b"".join([sizes, *records]), 1)


def _unpack(packed: bytes, count: int) -> list[bytes]:
    data = zlib.decompress(packed)
    ends = itertools.accumulate(struct.unpack_from(f"<{count}I", data), initial=4 * count)
    return [data[start:end] for start, end in itertools.pairwise(ends)]
