"""`monolith dump`: the event log of `monolith live` as files to train on."""

import os

from monolith_base.errors import InputError
from monolith_streaming.dump_folder import DumpFolder
from monolith_streaming.local.database import Database, file_in
from monolith_streaming.local.dump import dump_log
from monolith_streaming.local.event_log import EventLog


def dump_events(directory: str | os.PathLike, path: str | os.PathLike) -> int:
    """Adds to the folder `path` the examples that it lacks, and returns their number."""
    if not (file := file_in(os.fspath(directory))).is_file():
        raise InputError(f"{directory} has no event log; `monolith live` keeps one in its --out")
    with Database(file) as database:
        dump_log(EventLog(database), folder := DumpFolder(os.fspath(path)))
    return folder.examples
