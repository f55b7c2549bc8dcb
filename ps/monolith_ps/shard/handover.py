"""What a shard that is stopped leaves for its next start, in the format of a snapshot."""

from pydantic import BaseModel

from monolith_base.files import Location
from monolith_ps.snapshot import folders
from monolith_ps.snapshot.manifest import (
    CommittedFolder,
    Manifest,
    Parts,
    write_manifest,
    write_parts,
)

# In version 1 shard 0 had the whole tower, and the others none of it.
_VERSION = 2


class HandoverState(BaseModel):
    follows: list[int]  # Its rows are changes to any of these snapshots. 0 stands for none.
    rollbacks: int = 0


def read_handover(directory: Location) -> CommittedFolder[HandoverState] | None:
    folder = folders.newest_committed(directory)
    return CommittedFolder(folder, HandoverState) if folder else None


def write_handover(directory: Location, state: HandoverState, parts: Parts) -> None:
    with folders.new_folder(directory) as folder:
        manifest = Manifest[HandoverState](state=state, parts=write_parts(folder, parts))
        write_manifest(folder, manifest, _VERSION)
    for older in folders.committed_folders(directory)[:-1]:
        folders.remove_committed(older)
