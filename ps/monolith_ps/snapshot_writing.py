"""Writes a snapshot: immutable parts, then the manifest that commits them."""

import contextlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from monolith_ops.errors import InputError
from monolith_ps.files import Location
from monolith_ps.snapshot import (
    FORMAT,
    MANIFEST,
    VERSION,
    Snapshot,
    checksum,
    is_committed,
    snapshot_folder,
    snapshot_folders,
)

PartIndex = dict[str, list[tuple[int, int]]]  # The size and checksum of each part's chunks.


def write_snapshot(
    directory: Location, state: Mapping[str, Any], parts: Mapping[str, Iterable[bytes]], keep: int
) -> Location:
    with new_snapshot(directory, keep) as folder:
        commit(folder, state, write_parts(folder, parts))
    return folder


@contextlib.contextmanager
def new_snapshot(directory: Location, keep: int) -> Iterator[Location]:
    """The folder to fill and commit. Only then do all go but the last `keep` and their bases."""
    earlier = snapshot_folders(directory)
    folder = snapshot_folder(directory, int(earlier[-1].name) + 1 if earlier else 1)
    for unfinished in earlier:
        if not is_committed(unfinished):
            with contextlib.suppress(OSError):  # A shard may still be writing there.
                unfinished.remove()
    try:
        yield folder
    except Exception:
        with contextlib.suppress(OSError):
            _retire(folder)  # A full disk gets its space back.
        raise
    committed = list(filter(is_committed, snapshot_folders(directory)))
    with contextlib.suppress(InputError):  # What a damaged one needs is unknown, so all stay.
        oldest = Snapshot(committed[-keep:][0]).chain()[0].number
        for old in reversed(committed):  # Increments go before their bases.
            if int(old.name) < oldest:
                _retire(old)


def write_parts(folder: Location, parts: Mapping[str, Iterable[bytes]]) -> PartIndex:
    index: PartIndex = {name: [] for name in parts}
    for name, chunks in parts.items():
        with (folder / name).create() as file:
            for chunk in chunks:
                file.write(chunk)
                index[name].append((len(chunk), zlib.crc32(chunk)))
    return index


def commit(
    folder: Location, state: Mapping[str, Any], index: PartIndex, shards: int = 1, base: int = 0
) -> None:
    content = {"state": state, "parts": index, "shards": shards, "base": base}
    manifest = {"format": FORMAT, "version": VERSION, "crc32": checksum(content)}
    with (folder / MANIFEST).create() as file:
        file.write(json.dumps(manifest | {"content": content}).encode())


def _retire(folder: Location) -> None:
    (folder / MANIFEST).remove()  # First, so that a crash leaves nothing that looks committed.
    folder.remove()
