"""The ids that `monolith forget` has removed from a run. No rollback undoes these files."""

from monolith_base.files import Location
from monolith_ps.control.records import Forgetting


class Forgotten:
    """Its records count from 1, so to look for news takes one read however many there are."""

    def __init__(self, directory: Location):
        self._folder = directory / "control" / "forgotten"

    def after(self, count: int) -> list[Forgetting]:
        """All but the first `count`."""
        found: list[Forgetting] = []
        while record := Forgetting.read(self._file(count + len(found) + 1)):
            found.append(record)
        return found

    def add(self, record: Forgetting) -> None:
        with self._folder.exclusive(wait=True):
            stems = (file.name.removesuffix(".json") for file in self._folder.children())
            record.write(self._file(sum(map(str.isdecimal, stems)) + 1))

    def _file(self, number: int) -> Location:
        return self._folder / f"{number}.json"
