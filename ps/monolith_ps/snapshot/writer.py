"""Writes a run's snapshots, and removes those that nothing needs any more."""

import contextlib
import gzip
from collections.abc import Iterator

from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ps.control.files import Control
from monolith_ps.snapshot.folders import committed_folders, new_folder, remove_committed
from monolith_ps.snapshot.manifest import Manifest, PartIndex, write_manifest, write_parts
from monolith_ps.snapshot.position import Position
from monolith_ps.snapshot.reader import POSITION, Snapshot, version_for
from monolith_ps.snapshot.state import SavedState

# Every role reads the manifest, again and again. Only trainers need the list of files.
_MAX_FILES_IN_MANIFEST = 100


@contextlib.contextmanager
def new_snapshot(directory: Location, keep: int) -> Iterator[Location]:
    """The folder to fill and commit. Only then do all go but the last `keep`, any that a hold or a
    rollback still needs, and their bases."""
    with new_folder(directory) as folder:
        yield folder
    with contextlib.suppress(InputError):  # What a damaged one needs is unknown, so all stay.
        _remove_old(directory, keep)


def commit(
    folder: Location, state: SavedState, parts: PartIndex, shards: int = 1, base: int = 0
) -> None:
    if sum(len(group.files) for group in state.position.groups) > _MAX_FILES_IN_MANIFEST:
        listed = gzip.compress(state.position.model_dump_json().encode(), compresslevel=1)
        parts = parts | write_parts(folder, {POSITION: lambda: [listed]})
        state = state.model_copy(update={"position": Position(topics=state.position.topics)})
    manifest = Manifest[SavedState](state=state, parts=parts, shards=shards, base=base)
    write_manifest(folder, manifest, version_for(state, parts))


def _remove_old(directory: Location, keep: int) -> None:
    committed, control = committed_folders(directory), Control.read(directory)
    trusted = Snapshot.servable(directory) if control.hold else None
    in_use = Snapshot.latest(directory, control), trusted
    kept = [*map(Snapshot, committed[-keep:]), *filter(None, in_use)]
    needed: set[int] = set()
    for snapshot in sorted(kept, key=lambda snapshot: -snapshot.number):
        if snapshot.number not in needed:
            needed.update(link.number for link in snapshot.chain())
    for old in reversed(committed):  # Increments go before their bases.
        if int(old.name) not in needed:
            remove_committed(old)
