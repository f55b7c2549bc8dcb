"""Which of a job's files are still to be trained, by the position that a snapshot keeps."""

import enum
import logging
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ps.snapshot.position import FileGroup, FileRecord, Position

_END_BYTES = 64 << 10
_log = logging.getLogger("monolith")


class Reading(enum.Enum):
    """How much of a new file its checksum takes. Among several workers none may read every file,
    and only the chief's position is saved."""

    WHOLE, ENDS, NOTHING = range(3)


class Remaining(NamedTuple):
    group: FileGroup
    files: list[Location]


def remaining_files(
    position: Position,
    files: Sequence[Location],
    order: dict[str, Any],
    epochs: int,
    reading: Reading = Reading.WHOLE,
) -> list[Remaining]:
    """The unfinished groups among `files`, oldest first. New files become the position's last."""
    position.groups = [group for group in position.groups if group.stretches]
    present = {str(file): file for file in files}
    if new := _new_records(position, present, reading):
        position.groups.append(FileGroup(files=new, order=order))
    remaining = []
    for group in position.groups:
        if group.is_finished(epochs):
            continue
        if absent := [record.path for record in group.files if record.path not in present]:
            _log.warning(
                "%s is not trained to its end, and is not among this run's data", absent[0]
            )
            continue
        _require_same_order(group, order)
        group.order = order
        remaining.append(Remaining(group, [present[record.path] for record in group.files]))
    return remaining


def _require_same_order(group: FileGroup, order: dict[str, Any]) -> None:
    is_within_an_epoch = any(stretch.trained for stretch in group.stretches)
    binding = list(order) if is_within_an_epoch else ["data.time"]
    for key in binding:
        if group.order[key] != order[key]:
            raise InputError(
                f"{group.files[0].path} is partly trained with {key} = {group.order[key]!r}, but "
                f"the job has {order[key]!r}. Finish it as it was begun"
            )


def _new_records(
    position: Position, present: dict[str, Location], reading: Reading
) -> list[FileRecord]:
    known = {record.path: record for group in position.groups for record in group.files}
    gone = {record.content: record for path, record in known.items() if path not in present}
    gone_kinds = {(record.size, record.ends_only) for record in gone.values()}
    new = []
    for path, file in present.items():
        before, version = known.get(path), file.version()
        if before and before.version == version:
            continue
        size = file.size()
        if before and before.content != _content(file, size, before.ends_only):
            raise InputError(
                f"{path} has changed since it was trained. Put new rows in a new file, or "
                "start afresh with another --out"
            )
        alike = (_content(file, size, ends) for ends in (False, True) if (size, ends) in gone_kinds)
        if same := before or next((gone.pop(c) for c in alike if c in gone), None):
            same.path, same.version = path, version  # It was touched, or moved.
            continue
        ends_only = reading != Reading.WHOLE and size > 2 * _END_BYTES
        crc32 = 0 if reading == Reading.NOTHING else _content(file, size, ends_only)[1]
        new.append(
            FileRecord(path=path, size=size, crc32=crc32, version=version, ends_only=ends_only)
        )
    return new


def _content(file: Location, size: int, ends_only: bool) -> tuple[int, int]:
    """As `FileRecord.content`."""
    crc32 = 0
    with file.open() as stream:
        if ends_only:
            crc32 = zlib.crc32(stream.read(_END_BYTES))
            stream.seek(max(0, size - _END_BYTES))
        while block := stream.read(1 << 20):
            crc32 = zlib.crc32(block, crc32)
    return size, crc32
