"""Where snapshots stand among a table's changes, so that only later ones are saved or sent."""

from monolith_ops.table_set import TableSet


class SnapshotCursors:
    """Snapshot 0 stands for none, and its cursor gives all rows."""

    def __init__(self, tables: TableSet):
        self._tables = tables
        self._cursors = {0: 0}

    @property
    def numbers(self) -> list[int]:
        return list(self._cursors)

    def of(self, number: int) -> int:
        return self._cursors.get(number, 0)

    def note_loaded(self, number: int) -> None:
        self._cursors = {number: self._tables.seal()}

    def note_saving(self, number: int, base: int = 0) -> None:
        """Call before the rows are read. The last one stays, in case this one is not committed."""
        kept = {n: c for n, c in self._cursors.items() if n >= (base or max(self._cursors))}
        self._cursors = kept | {number: self._tables.seal(min(kept.values(), default=0))}

    def seal_since_oldest(self) -> int:
        """The cursor of all changes that any of them lacks."""
        self._tables.seal(cursor := min(self._cursors.values()))
        return cursor
