"""Reads snapshots. See docs/snapshots.md."""

import gzip
import heapq
import itertools
from collections.abc import Iterator

from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ops.id_mappings import FIRST_ID_MAPPING
from monolith_ops.table_spec import ALL_SLICES, overlap, slices_of
from monolith_ps.control.files import Control
from monolith_ps.control.forgotten import Forgotten
from monolith_ps.control.records import Skip
from monolith_ps.snapshot import sections
from monolith_ps.snapshot.folders import folder_name, newest_committed, snapshot_folder
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.snapshot.manifest import MANIFEST, CommittedFolder, PartIndex, is_committed
from monolith_ps.snapshot.position import Position
from monolith_ps.snapshot.removals import removal_chunk
from monolith_ps.snapshot.state import RunState, SavedState

ROWS = "rows-0.bin"
DENSE = "dense.npz"
TOWER = "tower.zip"
USER_TOWER = "user-tower.zip"
ATTRIBUTES = {"items": "items.parquet", "users": "users.parquet"}
POSITION = "position.json.gz"


class Snapshot(CommittedFolder[SavedState]):
    def __init__(self, folder: Location):
        super().__init__(folder, SavedState)
        if self.format_version != version_for(self.state, self.parts):
            raise self._damaged(MANIFEST, "fails its checksum")

    @property
    def number(self) -> int:
        """0 for a copy under another name."""
        return int(self.folder.name) if self.folder.name.isdecimal() else 0

    @property
    def rollbacks(self) -> int:
        return self.state.rollbacks

    @property
    def identity(self) -> ModelIdentity:
        return ModelIdentity.of_run(self.state.run, self.state.model)

    @classmethod
    def numbered(cls, directory: Location, number: int) -> "Snapshot":
        folder = snapshot_folder(directory, number)
        if not is_committed(folder):
            raise InputError(f"{directory} has no snapshot {number}")
        return cls(folder)

    @classmethod
    def latest(cls, directory: Location, control: Control | None = None) -> "Snapshot | None":
        """The newest. If a rollback has undone that one: its target, as that rollback leaves it."""
        control = control or Control.read(directory)
        if not (folder := newest_committed(directory)):
            return None
        newest = cls(folder)
        if not control.rollback or newest.rollbacks >= control.rollbacks:
            return newest
        target = cls.numbered(directory, control.rollback.snapshot)
        target.state.rollbacks = control.rollbacks
        if control.rollback.skip != Skip():
            target.state.skip = control.rollback.skip.after(target.state.skip or Skip())
        return target

    @classmethod
    def servable(cls, directory: Location) -> "Snapshot | None":
        """The latest, but while sync is held the one that the hold names. `directory` may also be
        one snapshot's own folder."""
        if is_committed(directory):
            return cls(directory)
        control = Control.read(directory)
        if not control.hold:
            return cls.latest(directory, control)
        held = cls.numbered(directory, control.hold.snapshot)
        held.state.rollbacks = control.rollbacks
        return held

    @classmethod
    def require(cls, directory: Location) -> "Snapshot":
        """The latest in a run's folder, or the one whose own folder this is."""
        found = cls(directory) if is_committed(directory) else cls.latest(directory)
        if found is None:
            raise InputError(f"{directory} has no snapshot; `monolith train --out` makes one")
        return found

    @classmethod
    def trusted(cls, directory: Location) -> "Snapshot":
        """The one to build on: never one that a hold keeps from serving."""
        return cls.servable(directory) or cls.require(directory)

    def position(self) -> Position:
        """With its files, which the manifest lacks if they are many."""
        if POSITION in self.parts:
            return Position.model_validate_json(gzip.decompress(self.read(POSITION)))
        return self.state.position.model_copy(deep=True)

    def run_state(self) -> RunState:
        """A copy, to train on from."""
        rest = self.state.model_dump(include=RunState.model_fields.keys() - {"position"})
        return RunState(**rest, position=self.position())

    def chain(self) -> list["Snapshot"]:
        """A full snapshot, and the increments from it up to this one."""
        chain = [self]
        while base := chain[0].base:
            folder = self.folder.parent / folder_name(base)
            if not is_committed(folder) or any(link.base == base for link in chain[1:]):
                raise InputError(f"{chain[0].folder} builds on {folder}, which is missing")
            chain.insert(0, Snapshot(folder))
        return chain

    def row_chunks(self, slices: range = ALL_SLICES, loaded: int = 0) -> Iterator[bytes]:
        """In the order of loading, for one who has the snapshot `loaded`. They may have other
        slices too."""
        chain = self.chain()
        first = max((i for i, link in enumerate(chain) if link.base == loaded), default=0)
        for link in chain[first:]:
            yield from link._own_row_chunks(slices)
        yield from self.removals()

    def removals(self) -> list[bytes]:
        """Chunks that remove the ids which its run has forgotten since."""
        is_in_a_run = self.folder.parent.name == "snapshots"
        forgotten = Forgotten(self.folder.parent.parent)
        later = forgotten.after(self.state.forgotten) if is_in_a_run else []
        return [removal_chunk(later, self.identity.dims)] if later else []

    def pages(self, slices: range = ALL_SLICES) -> Iterator[sections.Section]:
        """The same rows, slice by slice. Within a slice a later page counts over an earlier one."""
        chunks = [*(link._own_row_chunks(slices) for link in self.chain()), self.removals()]
        links = (map(sections.decode, own) for own in chunks)
        merged = heapq.merge(*map(itertools.chain.from_iterable, links), key=lambda s: s.slice)
        return (page for page in merged if page.slice in slices)

    def pages_of(self, table: str) -> Iterator[sections.Section]:
        number = list(self.state.model.schema.tables).index(table)
        return (page for page in self.pages() if page.table == number)

    def verify(self) -> None:
        for link in self.chain():
            for part in link.parts:
                for _ in link.chunks(part):
                    pass

    def _own_row_chunks(self, slices: range) -> Iterator[bytes]:
        for shard in range(self.shards):
            if overlap(slices, slices_of(shard, self.shards)):
                yield from self.chunks(rows_part(shard))


def version_for(state: SavedState, parts: PartIndex) -> int:
    """The first whose readers would train on rightly, so that older ones can serve what they know.
    Those of version 1 do not look at the id mapping, nor those of 2 for a POSITION."""
    if state.model.schema.stateful:
        return 4
    if POSITION in parts:
        return 3
    return 1 if state.model.schema.ids == FIRST_ID_MAPPING else 2


def rows_part(shard: int) -> str:
    return f"rows-{shard}.bin"


def piece_part(shard: int) -> str:
    """A shard's piece of the tower, until the chief has joined them into DENSE."""
    return f"dense-{shard}.npz"
