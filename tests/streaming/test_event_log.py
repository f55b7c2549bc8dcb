"""The local event log and joiner."""

import contextlib
import dataclasses
import random
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith_streaming import StreamError, logs
from monolith_streaming.errors import KeyReused
from monolith_streaming.examples import encode_rows
from monolith_streaming.flink.intake import read_event
from monolith_streaming.flink.options import JoinOptions
from monolith_streaming.local.database import Database
from monolith_streaming.local.event_log import EventLog
from monolith_streaming.local.joiner import LocalJoiner, erase_rankings
from monolith_streaming.messages import Example
from tests.oracle.join import Action, Features, Joined, offline_join
from tests.streaming.events import START, decode_examples, encode
from tests.streaming.test_pairing import OPTIONS, VALUES, arrivals

FIXTURE = Path(__file__).parents[1] / "fixtures" / "events-1" / "events.sqlite"


@pytest.fixture
def log(tmp_path):
    with Database(tmp_path / "events.sqlite") as database:
        yield EventLog(database)


def feed(joiner, *events, options=OPTIONS):
    for event in events:
        log = read_event(options, is_action := isinstance(event, Action), encode(event))
        joiner.add(*([[], [log]] if is_action else [[log]]))


def examples_in(log, kinds=OPTIONS.kinds):
    return decode_examples(log.read(0, log.end), kinds)


@settings(max_examples=25)
@given(st.lists(st.lists(st.binary(max_size=4), min_size=1, max_size=3), max_size=80), st.data())
def test_it_reads_and_trims_as_a_list_would(blocks, data):
    records = [record for block in blocks for record in block]
    start, stop, covered = sorted(data.draw(st.integers(0, len(records))) for _ in range(3))
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder, "log")) as database:
        log = EventLog(database)
        for block in blocks:
            log.append(block)
        log.trim(covered, before=0, max_bytes=10**9)
        assert log.read(start, stop) == records[start:stop]
        log.trim(covered, before=time.time(), max_bytes=10**9)
        assert covered - 3 < log.beginning <= covered
        log.append([b"last"])
        assert log.read(log.beginning, log.end) == [*records[log.beginning :], b"last"]


def test_past_its_size_it_gives_the_disk_back_all_that_is_covered_and_no_more(log):
    for number in range(300):
        log.append([random.Random(number).randbytes(5000)] * 2)
    full = log.database.bytes
    log.trim(covered=400, before=0, max_bytes=1)
    log.database.erase_journal()
    assert (log.beginning, log.end) == (400, 600)
    assert log.database.file.stat().st_size < full / 2


def test_a_key_counts_once_across_a_restart_and_only_for_its_own_body(log):
    assert log.append([b"a"], "key", checksum=1)
    with Database(log.database.file) as database:
        again = EventLog(database)
        assert not again.append([b"a"], "key", checksum=1)
        with pytest.raises(KeyReused):
            again.append([b"b"], "key", checksum=2)
        assert (again.id, again.read(0, 9)) == (log.id, [b"a"])


def test_a_later_format_and_a_damaged_file_are_refused(log, tmp_path):
    with contextlib.closing(sqlite3.connect(log.database.file)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StreamError, match="format version 2"):
        Database(log.database.file)
    (tmp_path / "other").write_bytes(b"x" * 5000)
    with pytest.raises(StreamError, match="other: file is not a database"):
        Database(tmp_path / "other")


@settings(max_examples=60)
@given(arrivals(), st.booleans(), st.sampled_from([1.0, 0.5]))
def test_with_a_restart_after_each_event_it_gives_the_offline_join(arrivals, shows, rate):
    options = dataclasses.replace(OPTIONS, impression="show" if shows else None, negative_rate=rate)
    arrivals = [(event, mark) for event, mark in arrivals if shows or "show" not in event]
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder, "log")) as database:
        log = EventLog(database)
        for event, mark in arrivals:
            feed(joiner := LocalJoiner(log, options), event, options=options)
            joiner.advance(mark)
        LocalJoiner(log, options).advance(2**61)
        assert examples_in(log) == offline_join([event for event, _ in arrivals], options)[0]
        assert database.read("SELECT * FROM requests") == []


def test_rankings_make_no_examples_before_the_first_action_of_a_run(log):
    joiner = LocalJoiner(log, OPTIONS, expects_actions=False)
    feed(joiner, Features("early", "a", START, VALUES))
    joiner.advance(START + 3)
    assert log.end == 0
    feed(joiner, Action("early", "a", START + 5, "click"))
    feed(joiner := LocalJoiner(log, OPTIONS, False), Features("later", "a", START + 6, VALUES))
    joiner.advance(START + 9)
    assert [(e.request, e.corrects) for e in examples_in(log)] == [("early", 0), ("later", None)]


def test_past_its_size_it_drops_old_rankings_but_none_that_is_recent_or_open(log):
    now, options = int(1000 * time.time()), JoinOptions(("click",), window=1000)
    joiner = LocalJoiner(log, options)
    for name, age in (("old", 3_600_000), ("recent", 5000), ("open", 0)):
        feed(joiner, Features(name, "a", now - age, VALUES))
    joiner.advance(now)
    joiner.trim(max_bytes=10**9, spared_ms=60_000)
    assert len(log.database.read("SELECT id FROM requests")) == 3
    joiner.trim(max_bytes=1, spared_ms=60_000)
    assert log.database.read("SELECT id FROM requests ORDER BY id") == [("open",), ("recent",)]


def test_what_is_erased_leaves_no_byte_in_the_files(log):
    def finder(records):
        return [place for place, record in enumerate(records) if b"secret" in record]

    joiner = LocalJoiner(log, OPTIONS)
    feed(joiner, *(Features(user, "a", START, (("user", user),)) for user in ("ann", "x")))
    feed(joiner, Features("r", "a", START, (("user", "secret"),)))
    joiner.advance(START + 3)
    erase_rankings(log.database, finder)
    assert log.erase(finder) == 1
    log.database.erase_journal()
    assert [bool(record) for record in log.read(0, 9)].count(True) == 2 == log.end - 1
    assert not any(b"secret" in file.read_bytes() for file in log.database.file.parent.iterdir())


def test_two_that_erase_from_one_block_do_not_undo_each_other(log):
    def finder(records):
        log.erase(lambda _: [1])
        return [0]

    log.append([b"ann", b"bo", b"cy"])
    log.erase(finder)
    assert log.read(0, 3) == [b"", b"", b"cy"]


def test_old_rankings_give_way_to_events_until_they_take_only_their_share(log):
    joiner = LocalJoiner(log, dataclasses.replace(OPTIONS, retention=3_600_000), False)
    shown = round(1000 * time.time()) - 60_000
    feed(joiner, *(Features(str(n), "a", shown, (("user", "u" * 1000),)) for n in range(3000)))
    joiner.advance(shown + 1000)
    for number in range(100):
        log.append([random.Random(number).randbytes(30_000)])

    def rankings():
        return log.database.read("SELECT count(*) FROM requests")[0][0]

    joiner.trim(10**9, spared_ms=0)
    joiner.trim(2_000_000, spared_ms=120_000)
    assert rankings() == 3000
    joiner.trim(2_000_000, spared_ms=0, spared_bytes=1_000_000)
    assert 600 < rankings() < 1000
    joiner.trim(2_000_000, spared_ms=0)
    assert rankings() == 0


CELLS = (
    st.text(max_size=200) | st.none() | st.booleans() | st.lists(st.text(max_size=2), max_size=2)
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "é", "n" * 130]), CELLS), min_size=1))
def test_a_row_is_encoded_as_protobuf_would(rows):
    for row, record in zip(rows, encode_rows(rows, [START] * len(rows), {}), strict=True):
        features = Example.FromString(record).features.feature
        own = {name: features[name] for name in features if not name.startswith("monolith/")}
        assert own == dict(logs.to_example(row).features.feature)


def test_the_first_format_gives_its_examples_its_keys_and_its_waiting_rankings(tmp_path):
    with Database(Path(shutil.copy(FIXTURE, tmp_path))) as database:
        log = EventLog(database)
        feed(LocalJoiner(log, OPTIONS, expects_actions=False), Action("r", "a", START + 5, "watch"))
        assert log.has("key", 7)
        assert decode_examples(log.read(1, 9), OPTIONS.kinds) == [
            Joined("r", "a", START, VALUES, (("click", 1), ("watch", 0)), 1),
            Joined("r", "a", START + 5, VALUES, (("watch", 1),), 1, corrects=0),
        ]
        row = Example.FromString(log.read(0, 1)[0]).features.feature
        assert (row["user"].bytes_list.value, row["click"].float_list.value) == ([b"bo"], [0])
