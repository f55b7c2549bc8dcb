"""Snapshots: immutable parts, then a manifest that commits them. See docs/snapshots.md."""

import contextlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from monolith_ops.errors import InputError
from monolith_ps.files import Location

FORMAT = "monolith-snapshot"
VERSION = 1

MANIFEST = "manifest.json"
ROWS = "rows-0.bin"
DENSE = "dense.npz"
TOWER = "tower.zip"


class Snapshot:
    """A committed snapshot. Whatever is read from it has passed its checksum."""

    def __init__(self, folder: Location):
        self.folder = folder
        try:
            with (folder / MANIFEST).open() as file:
                manifest = json.load(file)
            kind, version, content = manifest["format"], manifest["version"], manifest["content"]
            intact = kind == FORMAT and manifest["crc32"] == _checksum(content)
            is_newer = version > VERSION
        except (ValueError, KeyError, TypeError):
            intact = is_newer = False
        if is_newer:
            raise InputError(
                f"{folder / MANIFEST} has format version {version}, and this Monolith reads up to "
                f"{VERSION}: upgrade it"
            )
        if not intact or version != VERSION:
            raise self._damaged(MANIFEST, "fails its checksum")
        self.state: dict[str, Any] = content["state"]
        self._parts: dict[str, list[tuple[int, int]]] = content["parts"]

    @classmethod
    def latest(cls, directory: Location) -> "Snapshot | None":
        committed = _committed(directory)
        return cls(committed[-1]) if committed else None

    @classmethod
    def require(cls, directory: Location) -> "Snapshot":
        """The latest in a run's folder, or the one whose own folder this is."""
        found = cls(directory) if (directory / MANIFEST).is_file() else cls.latest(directory)
        if found is None:
            raise InputError(f"{directory} has no snapshot; `monolith train --out` makes one")
        return found

    def chunks(self, part: str) -> Iterator[bytes]:
        location, chunks = self.folder / part, self._parts[part]
        if not location.is_file():
            raise self._damaged(part, "is missing")
        if (size := location.size()) != (written := sum(size for size, _ in chunks)):
            raise self._damaged(part, f"has {size:,} bytes instead of {written:,}")
        with location.open() as file:
            for size, crc32 in chunks:
                chunk = file.read(size)
                if zlib.crc32(chunk) != crc32:
                    raise self._damaged(part, "fails its checksum")
                yield chunk

    def read(self, part: str) -> bytes:
        return b"".join(self.chunks(part))

    def verify(self) -> None:
        for part in self._parts:
            for _ in self.chunks(part):
                pass

    def _damaged(self, part: str, cause: str) -> InputError:
        return InputError(
            f"{self.folder / part} {cause}. Restore it, or move the folder {self.folder.name} away "
            "to fall back to the snapshot before it"
        )


def write_snapshot(
    directory: Location, state: Mapping[str, Any], parts: Mapping[str, Iterable[bytes]], keep: int
) -> Location:
    """Commits a new snapshot, and only then removes all but the last `keep`."""
    earlier = _folders(directory)
    folder = directory / "snapshots" / f"{int(earlier[-1].name) + 1 if earlier else 1:08d}"
    committed = _committed(directory)
    for unfinished in earlier:
        if not (unfinished / MANIFEST).is_file():
            unfinished.remove()
    try:
        index = {name: _write_part(folder / name, chunks) for name, chunks in parts.items()}
        content = {"state": state, "parts": index}
        manifest = {"format": FORMAT, "version": VERSION, "crc32": _checksum(content)}
        with (folder / MANIFEST).create() as file:
            file.write(json.dumps(manifest | {"content": content}).encode())
    except OSError:
        with contextlib.suppress(OSError):
            _retire(folder)  # A full disk gets its space back.
        raise
    for old in committed[: max(0, len(committed) + 1 - keep)]:
        _retire(old)
    return folder


def _write_part(location: Location, chunks: Iterable[bytes]) -> list[tuple[int, int]]:
    index = []
    with location.create() as file:
        for chunk in chunks:
            file.write(chunk)
            index.append((len(chunk), zlib.crc32(chunk)))
    return index


def _retire(folder: Location) -> None:
    (folder / MANIFEST).remove()  # First, so that a crash leaves nothing that looks committed.
    folder.remove()


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def _folders(directory: Location) -> list[Location]:
    found = [child for child in (directory / "snapshots").children() if child.name.isdecimal()]
    return sorted(found, key=lambda folder: int(folder.name))


def _committed(directory: Location) -> list[Location]:
    return [folder for folder in _folders(directory) if (folder / MANIFEST).is_file()]
