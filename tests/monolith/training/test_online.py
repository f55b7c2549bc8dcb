"""A trainer and a serving copy of its folder: sync, the guards, holds and rollbacks."""

import contextlib
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import monolith
from monolith.learner.learner import Learner
from monolith.simulator import simulate
from monolith_base.files import Location
from monolith_ps.control.files import Control
from monolith_ps.control.records import Skip
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.replica.follower import Follower, ReplicaSettings
from tests.monolith.command import json_of, output_of, run
from tests.monolith.training.models import as_csv, new_trainer, state_of
from tests.oracle.chunks import rows_of
from tests.serving.waiting import eventually

EVENTS = simulate(9000, users=100, items=200)
GOOD, LATER = EVENTS[:3000], EVENTS[6000:]
# A bot clicks on everything.
BAD = (
    EVENTS[3000:6000]
    .set_column(0, "user", pa.array(np.arange(3000) + 10**6))
    .set_column(4, "click", pa.array(np.ones(3000, np.int8)))
)
COIN_FLIPS = BAD.set_column(4, "click", pa.array(np.random.default_rng(0).integers(2, size=3000)))


def serving(folder):
    return contextlib.closing(Follower(ReplicaSettings(), Location(folder)))


def is_copy(follower, trainer, with_weights=True):
    learner = trainer._learner
    pairs = zip(follower.weights.arrays, learner.weights().values(), strict=True)
    same_weights = not with_weights or all(np.array_equal(*pair) for pair in pairs)
    return same_weights and rows_of(follower.replica.tables) == rows_of(
        learner.store.tables, with_slots=False
    )


def bots_in(tables):
    return sum(table == "user" and id_ >= 10**6 for table, id_ in rows_of(tables))


def test_rows_follow_at_once_weights_on_their_schedule_and_all_at_the_end(tmp_path):
    trainer = new_trainer(directory=tmp_path)
    trainer.fit(GOOD)
    with serving(tmp_path) as follower:
        assert is_copy(follower, trainer)
        with trainer.syncing(every=1, dense_every="1h"):
            follower.wait_for(time.time())
            trainer.fit(LATER)
            follower.wait_for(time.time())
            assert is_copy(follower, trainer, with_weights=False)
            assert not is_copy(follower, trainer)
            assert follower.replica.age < 30
        eventually(lambda: is_copy(follower, trainer))
        assert not json_of("sync", "status", tmp_path)["trainers"]

        trainer.fit(BAD)  # With no sync, serving follows the snapshots.
        eventually(lambda: is_copy(follower, trainer))


def test_a_new_replica_gets_only_what_its_snapshot_lacks_and_keeps_its_streams(tmp_path):
    trainer = new_trainer(directory=tmp_path)
    trainer.fit(GOOD)
    with trainer.syncing(every=1):
        for events in (None, LATER):
            if events:
                trainer.fit(events)
            with serving(tmp_path) as follower:
                follower.wait_for(time.time())
                (stream,) = follower.streams
                assert is_copy(follower, trainer, with_weights=False)
                assert not stream.has_changed_rows
                control = Control.read(Location(tmp_path))
                control.set_trainers(control.trainers.model_copy(update={"time": 0}))
                follower._poll()
                assert follower.streams == [stream]


def test_a_hold_by_hand_keeps_serving_as_it_is_even_across_a_restart(tmp_path):
    trainer = new_trainer(directory=tmp_path, keep_snapshots=1)
    trainer.fit(GOOD)
    with trainer.syncing(every=1), serving(tmp_path) as follower:
        follower.wait_for(time.time())
        assert "held: a drill" in output_of("sync", "hold", tmp_path, "--reason", "a drill")
        trainer.fit(BAD)
        trainer.fit(LATER)
        assert not follower.replica.wait_for(time.time(), 2.5)
        with serving(tmp_path) as restarted:
            assert bots_in(follower.replica.tables) == bots_in(restarted.replica.tables) == 0
            assert "a drill" in output_of("sync", "status", tmp_path)
            output_of("sync", "resume", tmp_path)
            eventually(lambda: is_copy(follower, trainer) and is_copy(restarted, trainer))
    assert json_of("sync", "status", tmp_path)["held"] is False


@pytest.mark.parametrize(
    ("limit", "bad", "word"),
    [
        ({"max_log_loss": 0.66}, COIN_FLIPS, "log loss"),
        ({"calibration": (0.75, 1.4)}, BAD, "calibration"),
    ],
)
def test_a_guard_holds_sync_on_bad_data_only_and_says_so(tmp_path, caplog, limit, bad, word):
    trainer = new_trainer(directory=tmp_path, batch_size=100)
    with trainer.syncing(window=1000, **limit):
        trainer.fit(GOOD)
        trainer.fit(LATER)
        assert not json_of("sync", "status", tmp_path)["held"]
        trainer.fit(bad)
        hold = json_of("sync", "status", tmp_path)["hold"]
        assert f"the {word} of click was" in hold["reason"]
        assert f"sync is held: {hold['reason']}" in caplog.text
        assert Snapshot.numbered(Location(tmp_path), hold["snapshot"]).state.step <= 60


def test_a_weight_that_is_not_finite_holds_sync(tmp_path):
    trainer = new_trainer(directory=tmp_path)
    trainer.fit(GOOD)
    with serving(tmp_path) as follower, trainer.syncing(every=1, dense_every=1):
        variable = trainer._learner.tower.model.variables[0]
        variable.assign(variable * np.nan)
        hold = eventually(lambda: json_of("sync", "status", tmp_path)["hold"])
        assert hold["reason"] == "a weight of the tower is not finite"
        assert all(np.isfinite(tensor).all() for tensor in follower.weights.arrays)

        output_of("rollback", tmp_path)
        assert trainer.fit(LATER).auc > 0.5
        eventually(lambda: is_copy(follower, trainer))


def test_a_row_that_is_not_finite_holds_sync(tmp_path):
    trainer = new_trainer({"optimizer": monolith.optimizers.SGD(1e30)}, directory=tmp_path)
    trainer._learner.save(Location(tmp_path), keep=1)
    with serving(tmp_path) as follower, trainer.syncing(every=1):
        tables = trainer._learner.store.tables
        tables.update([7], [0, 1, 1], tables.read_or_admit([7], [0, 1, 1]) + 1e14)
        hold = eventually(lambda: json_of("sync", "status", tmp_path)["hold"])
        assert hold["reason"] == "table 'item' has a weight that is not finite"
        assert np.isfinite(follower.read([7], [0, 1, 1])).all()


def test_training_that_diverges_leaves_sync_held(tmp_path):
    new_trainer(directory=tmp_path).fit(GOOD)
    trainer = new_trainer({"optimizer": monolith.optimizers.Adagrad(1e30)}, directory=tmp_path)
    with pytest.raises(monolith.InputError, match="diverged"), trainer.syncing():
        trainer.fit(LATER)
    assert json_of("sync", "status", tmp_path)["hold"]["snapshot"] == 1


@pytest.mark.parametrize("skip", [("--skip-until-step", 60), ("--skip-until", LATER["time"][0])])
def test_a_rollback_in_the_midst_of_training_gives_the_model_that_never_saw_the_bad_data(
    tmp_path, monkeypatch, skip
):
    folder, data = tmp_path / "run", monolith.Data(tmp_path / "events", time="time")
    as_csv(tmp_path / "events/1.csv", GOOD)
    trainer = new_trainer(directory=folder, batch_size=100)
    trainer.fit(data)
    as_csv(tmp_path / "events/2.csv", pa.concat_tables([BAD, LATER]))
    learn = Learner.learn

    def learn_and_regret(learner, prepared):
        step = learner.state.step
        if step <= 70 < step + prepared.steps and not learner.state.rollbacks:
            eventually(lambda: bots_in(follower.replica.tables) == 3000)
            output_of("rollback", folder, "--to", 1, *skip)
            eventually(lambda: bots_in(follower.replica.tables) == 0)
        return learn(learner, prepared)

    monkeypatch.setattr(Learner, "learn", learn_and_regret)
    with serving(folder) as follower:
        with trainer.syncing(every=1):
            assert trainer.fit(data).examples == 3000
        eventually(lambda: is_copy(follower, trainer))
    monkeypatch.undo()
    unharmed = new_trainer(batch_size=100)
    unharmed.fit(monolith.Data(pa.concat_tables([GOOD, LATER]), time="time"))
    assert state_of(trainer) == state_of(unharmed) == state_of(new_trainer(directory=folder))


def test_a_rollback_with_nothing_running_is_seen_by_every_reader_and_can_be_undone(tmp_path):
    trainer = new_trainer(directory=tmp_path)
    trainer.fit(GOOD)
    before = trainer.predict(LATER)
    trainer.fit(BAD)
    for flags, message in (
        ((), "is not held, so name a snapshot. --to can be 1 (step 12), 2 (step 24)"),
        (("--to", 5), "has no snapshot 5"),
        (("--to", 1, "--skip-until", "noon"), "--skip-until is a time"),
        (("--to", 1, "--skip-until", "2026-01-02"), "no data.time"),
        (("--to", 2, "--skip-until-step", 3), "nothing to skip"),
    ):
        result = run("rollback", tmp_path, *flags)
        assert (result.returncode, message in result.stderr) == (2, True)
    output_of("rollback", tmp_path, "--to", 1)
    assert json_of("inspect", tmp_path)["step"] == 12
    np.testing.assert_allclose(monolith.predict(tmp_path, LATER), before, atol=1e-6)
    trainer._learner.save(Location(tmp_path), keep=2)  # As one that has not noticed would.
    assert json_of("inspect", tmp_path)["step"] == 12
    output_of("rollback", tmp_path, "--to", 2)
    assert json_of("inspect", tmp_path)["step"] == 24


def test_another_version_needs_another_folder(tmp_path):
    new_trainer(directory=tmp_path).fit(GOOD)
    with pytest.raises(monolith.InputError, match="version is 2 in the job, but 1"):
        new_trainer(directory=tmp_path, version=2)


def test_control_files_of_version_1_open(tmp_path):
    fixtures = Path(__file__).parents[2] / "fixtures"
    shutil.copytree(fixtures / "v1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(fixtures / "control-v1", tmp_path / "control")
    control = Control.read(Location(tmp_path))
    assert (control.rollbacks, control.hold.reason) == (1, "by hand")
    assert control.trainers.addresses == ["ps0:7000", "ps1:7000"]
    assert Snapshot.servable(Location(tmp_path)).number == 1
    assert Snapshot.latest(Location(tmp_path)).state.skip == Skip(until_time=1030, until_step=4)
    (tmp_path / "control/hold-1.json").write_text(json.dumps({"version": 2}))
    assert "hold-1.json is damaged, or from a later release" in run("inspect", tmp_path).stderr
