"""The files of a snapshot, and what faults do to them."""

import json
import signal
import subprocess
import sys
import threading
import uuid

import numpy as np
import pytest

from monolith import InputError, Table, initializers, optimizers
from monolith_base.files import Location
from monolith_ops.table_set import TableSet
from monolith_ps.snapshot.manifest import checksum
from monolith_ps.snapshot.reader import Snapshot
from tests.checkout import ROOT
from tests.ops.test_hash_table import SPECIAL_IDS
from tests.oracle.chunks import rows_of, sections
from tests.ps.snapshots import write_snapshot


def save(folder, step, keep=3):
    parts = {"rows-0.bin": lambda: [b"first", b"second"], "dense.npz": lambda: [b"third"]}
    return write_snapshot(Location(folder), {"step": step}, parts, keep)


def latest_step(folder):
    snapshot = Snapshot.latest(Location(folder))
    snapshot.verify()
    return snapshot.state.step


def names(folder):
    return sorted(path.name for path in (folder / "snapshots").iterdir())


def test_only_the_last_few_are_kept(tmp_path):
    for step in range(5):
        save(tmp_path, step, keep=2)
    assert names(tmp_path) == ["00000004", "00000005"]
    assert latest_step(tmp_path) == 4


def test_a_url_works_as_a_folder():
    for step in range(3):
        save("memory://snapshots-test", step, keep=1)
    assert latest_step("memory://snapshots-test") == 2


@pytest.mark.parametrize("part", ["rows-0.bin", "dense.npz", "manifest.json"])
def test_any_flipped_byte_is_an_error_that_names_the_file(tmp_path, part):
    path = tmp_path / "snapshots" / save(tmp_path, 1).name / part
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(InputError, match=str(path)):
            latest_step(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda p: p.unlink(), "is missing"), (lambda p: p.write_bytes(b""), "has 0 bytes")],
)
def test_a_missing_or_short_part_is_an_error(tmp_path, damage, message):
    damage(tmp_path / "snapshots" / save(tmp_path, 1).name / "rows-0.bin")
    with pytest.raises(InputError, match=f"rows-0.bin {message}"):
        latest_step(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "snapshots" / save(tmp_path, 1).name / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        latest_step(tmp_path)


def test_the_offsets_of_many_partitions_come_back(tmp_path):
    offsets = {partition: 100 + partition for partition in range(12)}
    position = {"topics": {"examples": {"offsets": offsets}}}
    path = tmp_path / "snapshots/00000001/manifest.json"
    write_snapshot(Location(tmp_path), {"position": position}, {}, keep=1)
    assert Snapshot.latest(Location(tmp_path)).state.position.topics["examples"].offsets == offsets

    manifest = json.loads(path.read_text())  # And with the checksum that release 0.1 gave it.
    manifest["content"]["state"]["position"] = position
    path.write_text(json.dumps(manifest | {"crc32": checksum(manifest["content"])}))
    assert Snapshot.latest(Location(tmp_path)).state.position.topics["examples"].offsets == offsets


@pytest.mark.parametrize("position", [None, {"topics": []}, {"topics": {"a": {"offsets": "b"}}}])
def test_an_edited_manifest_fails_its_checksum_whatever_its_shape(tmp_path, position):
    path = tmp_path / "snapshots" / save(tmp_path, 1).name / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["content"]["state"]["position"] = position
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="fails its checksum"):
        latest_step(tmp_path)


def test_a_table_with_a_later_releases_setting_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "snapshots" / save(tmp_path, 1).name / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["content"]["state"]["model"]["schema"]["tables"]["t"] = {"spin": 1}
    path.write_text(json.dumps(manifest | {"crc32": checksum(manifest["content"])}))
    with pytest.raises(InputError, match=r"tables\.t\.spin: upgrade"):
        latest_step(tmp_path)


def test_kill_in_the_middle_of_a_save_leaves_the_last_one(tmp_path):
    save(tmp_path, 1, keep=1)
    program = """
import os, sys
from monolith_base.files import Location
from tests.ps.snapshots import write_snapshot
def chunks():
    yield bytes(1 << 20)
    os.kill(os.getpid(), 9)
write_snapshot(Location(sys.argv[1]), {"step": 2}, {"a": lambda: [b"a"], "b": chunks}, keep=1)
"""
    killed = subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert names(tmp_path) == ["00000001", "00000002"]
    assert latest_step(tmp_path) == 1
    save(tmp_path, 3)
    assert names(tmp_path) == ["00000001", "00000003"]


@pytest.mark.parametrize("part", ["rows-0.bin", "manifest.json"])
def test_a_full_disk_names_the_file_and_leaves_the_last_one(tmp_path, part, monkeypatch):
    save(tmp_path, 1, keep=1)
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=0))

    def fill_the_disk():  # Writes to /dev/full fail in the kernel, as on a disk with no space.
        (tmp_path / "snapshots/00000002" / f".{part}.{0:032}.partial").symlink_to("/dev/full")
        yield b"dense"

    parts = {"dense.npz": fill_the_disk, "rows-0.bin": lambda: [b"rows"]}
    with pytest.raises(OSError, match=f"No space left.*00000002/{part}"):
        write_snapshot(Location(tmp_path), {"step": 2}, parts, keep=1)
    assert names(tmp_path) == ["00000001"]
    assert latest_step(tmp_path) == 1


def test_special_ids_come_back_as_rows_of_their_own(tmp_path):
    saved, loaded = (TableSet({"t": Table(2)}) for _ in range(2))
    ids, splits = np.array(SPECIAL_IDS), [0, len(SPECIAL_IDS)]
    saved.update(ids, splits, saved.read_or_admit(ids, splits))
    folder = write_snapshot(Location(tmp_path), {}, {"r": saved.chunks}, 1)
    loaded.load(Snapshot(folder).chunks("r"))
    assert rows_of(loaded).keys() == {("t", id_) for id_ in SPECIAL_IDS}
    assert rows_of(loaded) == rows_of(saved)


def test_saved_while_training_each_row_has_its_own_slots(tmp_path):
    adagrad = optimizers.Adagrad(1.0, initial_accumulator=0)
    tables = TableSet({"t": Table(8, optimizer=adagrad, initializer=initializers.Constant())})
    trained, done = threading.Event(), threading.Event()

    def train():
        random = np.random.default_rng(0)
        while not done.is_set():
            ids = np.unique(random.integers(0, 20_000, 5000))
            tables.update(ids, [0, len(ids)], tables.read_or_admit(ids, [0, len(ids)]) * 0 + 1)
            trained.set()

    thread = threading.Thread(target=train)
    thread.start()
    trained.wait()
    folders = [write_snapshot(Location(tmp_path), {}, {"r": tables.chunks}, 9) for _ in range(5)]
    done.set()
    thread.join()
    for folder in folders:
        rows = np.array([v for s in sections(Snapshot(folder).chunks("r")) for v in s["values"]])
        # With gradients of 1 the slot counts the updates, and these fix the weight.
        updates = rows[:, 8:].astype(int)
        weight_after = -np.cumsum([0, *np.arange(1, updates.max() + 1) ** -0.5])
        np.testing.assert_allclose(rows[:, :8], weight_after[updates], rtol=1e-4)
