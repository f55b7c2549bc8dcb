"""The SQLite file of a run's events. docs/log-formats.md describes its tables."""

import contextlib
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monolith_streaming.errors import DiskFull, StreamError, Unreachable

FOLDER, VERSION = "events", 1
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
    """CREATE TABLE blocks (first INTEGER PRIMARY KEY, count INTEGER NOT NULL, time REAL NOT NULL,
        key TEXT UNIQUE, checksum INTEGER, records BLOB NOT NULL)""",
    "CREATE TABLE requests (id TEXT PRIMARY KEY, due_ms INTEGER NOT NULL, state BLOB NOT NULL)",
    "CREATE INDEX requests_by_due ON requests (due_ms)",
)
_SETTINGS = """
    PRAGMA auto_vacuum = FULL;    -- The disk gets back what is trimmed.
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;    -- A commit outlasts a power cut.
    PRAGMA secure_delete = ON;    -- No forgotten event stays in a free page.
    PRAGMA journal_size_limit = 8388608;
"""
_BUSY_SECONDS = 10


def file_in(directory: str) -> Path:
    """That of a run's folder."""
    return Path(directory, FOLDER, "events.sqlite")


class Database(contextlib.AbstractContextManager):
    """Threads may share it, and other processes may open the same file."""

    def __init__(self, file: Path):
        self.file = file
        self._writing, self._reading = threading.Lock(), threading.Lock()
        file.parent.mkdir(parents=True, exist_ok=True)
        with self._translating_errors():
            # Two, so that a read never waits for a commit's fsync.
            self._writer, self._reader = (
                sqlite3.connect(file, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
                for _ in range(2)
            )
            self._writer.executescript(_SETTINGS)
        with self.transaction() as connection:
            self._create_or_check(connection)

    def __exit__(self, *_: object) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()

    @property
    def bytes(self) -> int:
        ((size,),) = self.read(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return size

    def read(self, query: str, *parameters: Any) -> list[Any]:
        with self._reading, self._translating_errors():
            return self._reader.execute(query, parameters).fetchall()

    def fact(self, name: str) -> Any:
        return next((v for (v,) in self.read("SELECT value FROM facts WHERE name = ?", name)), None)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """At its end all of it is on disk, or after an error none of it."""
        with self._writing, self._translating_errors(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def erase_journal(self) -> None:
        """It has earlier copies of the pages."""
        with self._writing, self._translating_errors():
            if self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Unreachable(f"{self.file} is busy; try again")

    def _create_or_check(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            cause = f"has format version {version}, and this Monolith reads up to {VERSION}"
            raise StreamError(f"{self.file} {cause}: upgrade it")
        if not version:
            for statement in (*_TABLES, f"PRAGMA user_version = {VERSION}"):
                connection.execute(statement)
            set_fact(connection, "id", uuid.uuid4().hex)
            set_fact(connection, "beginning", 0)

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise DiskFull(f"{self.file}: {error}") from None
            kind = Unreachable if code == sqlite3.SQLITE_BUSY else StreamError
            raise kind(f"{self.file}: {error}") from None


def set_fact(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))
