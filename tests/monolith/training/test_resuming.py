import os
import signal

import pytest

import monolith
from monolith import Data, InputError, optimizers
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from tests.monolith.training.models import EVENTS, as_csv, new_trainer, state_of, step_by_step


def stop_during(trainer, step, stop):
    learn = step_by_step(trainer)._learner.learn

    def learn_and_stop(prepared):
        if trainer._learner.state.step + 1 == step:
            stop()
        return learn(prepared)

    trainer._learner.learn = learn_and_stop
    return trainer


@pytest.mark.parametrize(
    ("number", "time", "keys"),
    [
        (signal.SIGINT, None, {}),
        (signal.SIGTERM, "time", {"table": {"ttl": "1d", "admit_after": 2}, "holdout": 0.1}),
        (signal.SIGINT, None, {"shuffle": 700, "epochs": 2, "table": {"max_rows": 256}}),
    ],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, number, time, keys):
    data, out = Data(as_csv(tmp_path / "events.csv"), time=time), tmp_path / "run"
    unbroken = new_trainer(**keys)
    total = unbroken.fit(data).examples
    first = new_trainer(directory=out, pipeline_depth=8, **keys)
    with pytest.raises(KeyboardInterrupt):
        stop_during(first, 5, lambda: os.kill(os.getpid(), number)).fit(data)
    resumed = new_trainer(directory=out, **keys)
    assert resumed.fit(data).examples == total - 5 * 256
    assert state_of(resumed) == state_of(unbroken)


def test_only_new_files_are_trained_and_a_changed_one_is_an_error(tmp_path):
    def run():
        return new_trainer(directory=tmp_path / "run").fit(tmp_path / "days").examples

    monday = as_csv(tmp_path / "days/monday.csv", EVENTS[:1000])
    assert run() == 1000
    monday = monday.rename(monday.with_name("1.csv"))
    as_csv(tmp_path / "days/2.csv", EVENTS[1000:1500])
    assert (run(), run()) == (500, 0)
    as_csv(monday, EVENTS[:1001])
    with pytest.raises(InputError, match=r"1\.csv has changed"):
        run()


def test_what_was_held_out_is_trained_once_newer_data_comes(tmp_path):
    trainer = new_trainer(holdout=0.2)
    as_csv(tmp_path / "1.csv", EVENTS[:1000])
    assert trainer.fit(tmp_path).examples == 800
    as_csv(tmp_path / "2.csv", EVENTS[1000:1500])
    result = trainer.fit(tmp_path)
    assert (result.examples, result.held_out) == (200 + 400, 100)


def test_a_model_that_contradicts_the_snapshot_is_refused_with_the_difference(tmp_path):
    new_trainer(directory=tmp_path).fit(EVENTS[:10])
    new_trainer(directory=tmp_path, table={"optimizer": optimizers.Adagrad(0.01), "admit_after": 2})
    for keys, difference in (
        ({"table": {"dim": 4}}, "tables.item.dim is 4 in the job, but 8 in the snapshot"),
        (
            {"table": {"optimizer": optimizers.Adam()}},
            "optimizer is 'adam' in the job, but 'adagrad'",
        ),
        ({"tower": monolith.models.DeepFM([9])}, "model.weight_shapes is"),
        ({"label": "topic"}, "labels.click is only in the snapshot"),
    ):
        with pytest.raises(InputError, match=difference):
            new_trainer(directory=tmp_path, **keys)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Location(tmp_path).exclusive(), pytest.raises(InputError, match="another run"):
        new_trainer(directory=tmp_path).fit(EVENTS)


def test_many_files_are_listed_beside_the_manifest_and_still_trained_once(tmp_path):
    def run():
        return new_trainer(directory=tmp_path / "run").fit(tmp_path / "days").examples

    for day in range(300):
        as_csv(tmp_path / f"days/{day}.csv", EVENTS[day : day + 1])
    assert run() == 300
    as_csv(tmp_path / "days/new.csv", EVENTS[:7])
    assert run() == 7
    latest = Snapshot.latest(Location(tmp_path / "run"))
    assert (latest.format_version, (latest.folder / "manifest.json").size() < 8000) == (3, True)
    assert [len(group.files) for group in latest.position().groups] == [300, 1]
