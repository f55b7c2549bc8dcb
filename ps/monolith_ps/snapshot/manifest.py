"""A folder of immutable parts, and the manifest that commits them. See docs/snapshots.md."""

import contextlib
import functools
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import pydantic

from monolith_base.errors import InputError
from monolith_base.files import Location

FORMAT = "monolith-snapshot"
VERSION = 4
MANIFEST = "manifest.json"

State = TypeVar("State", bound=pydantic.BaseModel)
Parts = Mapping[str, Callable[[], Iterable[bytes]]]  # A write that is retried asks for them anew.
PartIndex = dict[str, list[tuple[int, int]]]  # The size and checksum of each part's chunks.


class Manifest(pydantic.BaseModel, Generic[State]):
    state: State
    parts: PartIndex
    shards: int = 1
    base: int = 0  # Its rows are changes to those of the snapshot of this number, if not 0.


class _ManifestFile(pydantic.BaseModel):
    format: str
    version: int
    crc32: int
    content: dict[str, Any]


class _Damaged(Exception):
    pass


class CommittedFolder(Generic[State]):
    """Whatever is read from it has passed its checksum."""

    def __init__(self, folder: Location, state_type: type[State]):
        self.folder = folder
        with (folder / MANIFEST).open() as stream:
            text = stream.read()
        try:
            self.format_version, manifest = _parse(text, state_type)
        except _Damaged:
            raise self._damaged(MANIFEST, "fails its checksum") from None
        except InputError as error:
            raise InputError(f"{folder / MANIFEST}{error}") from None
        self.state: State = manifest.state.model_copy()
        self.parts, self.shards, self.base = manifest.parts, manifest.shards, manifest.base

    def chunks(self, part: str) -> Iterator[bytes]:
        location, chunks = self.folder / part, self.parts[part]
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

    def fingerprint(self, part: str) -> int:
        """Of its content, with no need to read it."""
        return checksum(self.parts[part])

    def _damaged(self, part: str, cause: str) -> InputError:
        return InputError(
            f"{self.folder / part} {cause}. Restore it, or move the folder {self.folder.name} and "
            "any later ones away to fall back to the snapshot before it"
        )


def write_parts(folder: Location, parts: Parts) -> PartIndex:
    index: PartIndex = {}

    def indexed(name: str) -> Iterator[bytes]:
        index[name] = []
        for chunk in parts[name]():
            index[name].append((len(chunk), zlib.crc32(chunk)))
            yield chunk

    for name in parts:
        (folder / name).write(functools.partial(indexed, name))
    return index


def write_manifest(folder: Location, manifest: Manifest, version: int) -> None:
    content = manifest.model_dump(mode="json")
    file = _ManifestFile(format=FORMAT, version=version, crc32=checksum(content), content=content)
    (folder / MANIFEST).write(lambda: [json.dumps(file.model_dump()).encode()])


def is_committed(folder: Location) -> bool:
    return (folder / MANIFEST).is_file()


def checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


@functools.lru_cache(maxsize=32)  # Servers look at the same few every second.
def _parse(text: bytes, state_type: type[pydantic.BaseModel]) -> tuple[int, Manifest]:
    """With its format version. A message goes on from the file's name."""
    try:
        file = _ManifestFile.model_validate(json.loads(text))
    except ValueError:
        raise _Damaged from None
    if file.version > VERSION:
        raise InputError(
            f" has format version {file.version}, and this Monolith reads up to {VERSION}: "
            "upgrade it"
        )
    if file.format != FORMAT or not _is_intact(file):
        raise _Damaged
    try:
        return file.version, Manifest[state_type].model_validate(file.content)  # type: ignore[valid-type]
    except pydantic.ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f": this Monolith cannot read its {key}: upgrade it") from None


def _is_intact(file: _ManifestFile) -> bool:
    if file.crc32 == checksum(file.content):
        return True
    # Release 0.1 sorted a topic's partitions as numbers, which differs from 11 partitions on.
    by_number = json.loads(json.dumps(file.content))
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        for topic in by_number["state"]["position"]["topics"].values():
            topic["offsets"] = {int(key): offset for key, offset in topic["offsets"].items()}
    return file.crc32 == checksum(by_number)
