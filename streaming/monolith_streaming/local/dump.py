"""Copies a local event log to the same files as the dump of a topic."""

import logging
import tempfile
import time

from monolith_streaming.dump_folder import MAX_FILE_BYTES, DumpFolder, writing
from monolith_streaming.dump_record import DumpRecord
from monolith_streaming.errors import StreamError
from monolith_streaming.local.event_log import TOPIC, EventLog

_log = logging.getLogger("monolith")


def dump_log(log: EventLog, folder: DumpFolder) -> None:
    """From where the folder's last file ends."""
    last, end = folder.find_last(), log.end
    if last and (last.topic, last.topic_id) != (TOPIC, log.id):
        raise StreamError(f"{folder.path} is a dump of another log or topic; use another folder")
    reached = last.end[0] if last else 0
    while (start := max(reached, log.beginning)) < end:
        if start > reached:
            _log.warning("%s events were trimmed before this dump", f"{start - reached:,}")
        reached, count = start, 0
        with tempfile.TemporaryFile() as staged:
            with writing(staged) as write:
                while staged.tell() < MAX_FILE_BYTES and (records := log.read(reached, end)):
                    for record in filter(None, records):
                        write(record)
                        count += 1
                    reached += len(records)
            if count:
                number = last.number + 1 if last else 1
                now = max(int(1000 * time.time()), last.time_ms if last else 0)
                last = DumpRecord(number, TOPIC, {0: start}, {0: reached}, count, now, log.id)
                folder.commit(last, staged)
