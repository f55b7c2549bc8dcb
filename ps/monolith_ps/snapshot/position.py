"""How far training has got in its files and topics. A snapshot keeps it."""

from typing import Any

from pydantic import BaseModel


class FileRecord(BaseModel):
    path: str
    size: int
    crc32: int
    version: str  # While this stays the same, the file is not read again for its checksum.
    ends_only: bool = False  # The checksum is of its first and last bytes.

    @property
    def content(self) -> tuple[int, int]:
        return self.size, self.crc32


class Exclusion(BaseModel):
    """What a rollback has left out of a stretch, so that later epochs leave it out too."""

    epoch: int  # In whose order `start` and `stop` count.
    start: int
    stop: int | None = None
    until_time: float | None = None  # Of those, only the examples before this.
    until_step: int = 0  # That `stop` comes from.


class Stretch(BaseModel):
    """A range of a group's ordered examples, which is trained for some epochs."""

    start: int
    stop: int | None  # None: to the end.
    epoch: int = 0
    trained: int = 0  # Within that epoch.
    exclusions: list[Exclusion] = []

    def left_of_first_epoch(self, size: int) -> int:
        end = size if self.stop is None else self.stop
        return 0 if self.epoch else end - self.start - self.trained


class FileGroup(BaseModel):
    """The files that were new to one run. They are ordered as one, and cut into stretches: one,
    or more if a part was held out at first."""

    files: list[FileRecord] = []
    order: dict[str, Any] = {}  # The settings that decide which example has which number.
    stretches: list[Stretch] = []

    @property
    def covered(self) -> int | None:
        return self.stretches[-1].stop if self.stretches else 0

    def extend_to(self, stop: int | None) -> None:
        if self.covered is not None and (stop is None or stop > self.covered):
            self.stretches.append(Stretch(start=self.covered, stop=stop))

    def is_finished(self, epochs: int) -> bool:
        return self.covered is None and all(stretch.epoch >= epochs for stretch in self.stretches)


class TopicPosition(BaseModel):
    offsets: dict[int, int]  # By partition: that of the first example that is not trained.
    is_online: bool = False  # They come from the topic itself, and not from its dumps.
    topic_id: str | None = None  # Kafka's, which a topic that is made anew does not keep.


class Position(BaseModel):
    groups: list[FileGroup] = []
    topics: dict[str, TopicPosition] = {}

    @property
    def online_topics(self) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.is_online]
