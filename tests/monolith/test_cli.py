import sys

import numpy as np
import pytest

import monolith
from tests.monolith.command import json_of, output_of, run
from tests.monolith.training.models import EVENTS, as_csv

JOB = "data: {path: events.csv, time: time}\nlabel: click\nfeatures: {user: , item: }\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    as_csv(tmp_path / "events.csv")
    (tmp_path / "job.yaml").write_text(JOB)
    return tmp_path


def test_train_inspect_and_predict(folder):
    result = json_of("train", "job.yaml", "--profile")
    assert (result["examples"], result["tables"]["user"]["rows"]) == (3000, 100)
    assert result["auc"] > 0.55
    assert result["profile"]["op_calls"] == {"transform": 1, "unfused": 2, "step": 6}
    assert result["profile"]["limit"] in result["profile"]["seconds"]
    assert "Nothing new to train" in output_of("train", "job.yaml")

    assert json_of("inspect", "runs/job")["tables"]["user"]["rows"] == 100
    assert "Step 12, after 3,000 examples" in output_of("inspect", "runs/job")

    as_csv(folder / "new.csv", EVENTS.select(["item", "user"]).take([5, 900, 2]))
    header, *scores = output_of("predict", "runs/job", "--data", "new.csv").split()
    expected = monolith.predict("runs/job", EVENTS)[[5, 900, 2]]
    assert header == "score"
    np.testing.assert_allclose(np.array(scores, float), expected, rtol=1e-5)


def test_init_drafts_a_job_that_trains(folder):
    (folder / "draft.yaml").write_text(draft := output_of("init", "events.csv"))
    assert "label: click  #" in draft
    assert "time: time  #" in draft
    assert "on 600 held out" in output_of("train", "draft.yaml", "--profile")


def test_a_job_can_name_its_own_tower_and_optimizer(folder):
    (folder / "my_tower.py").write_text(
        "import keras\n"
        "def build(width):\n"
        "    user = keras.Input([8], name='user')\n"
        "    hidden = keras.layers.Dense(width)(user)\n"
        "    return keras.Model({'user': user}, keras.layers.Dense(1)(hidden))\n"
    )
    changes = ["model={name: 'my_tower:build', width: 3}", "train.optimizer.name=SGD"]
    assert json_of("train", "job.yaml", *(f"--set={change}" for change in changes))["step"] == 12


def test_bad_rows_that_are_allowed_are_counted_and_shown(folder):
    with (folder / "events.csv").open("a") as file:
        file.write("oops\n")
    result = run("train", "job.yaml", "--set", "data.max_bad_share=0.01", "--json")
    assert '"bad_rows": 1' in result.stdout
    assert "events.csv, line 3002" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere.yaml", "nowhere.yaml: No such file"),
        ("train job.yaml --data nowhere.csv", "nowhere.csv: no such file"),
        ("train job.yaml --set features.usr=", "did you mean 'user'"),
        ("train job.yaml --set label=topic", "is not 0 or 1"),
        ("train job.yaml --set model.hiden=[1]", "did you mean 'hidden'"),
        ("train job.yaml --set model=no_such:build", "cannot import no_such:build"),
        ("train job.yaml --set train.optimizer=adan", "did you mean 'adam'"),
        ("train job.yaml --out events.csv", "events.csv"),
        ("backtest job.yaml --shards 5000", "too few for 5000 shards"),
        ("inspect .", "has no snapshot"),
        ("predict . --data events.csv", "has no snapshot"),
        ("init events.csv --label clik", "did you mean 'click'"),
    ],
)
def test_a_mistake_exits_2_with_one_line(arguments, message):
    result = run(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
