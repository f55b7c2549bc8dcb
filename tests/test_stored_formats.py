"""What a release stored opens in every later one. The files in fixtures/ are never written again.

A new format version adds its own: python -m tests.test_stored_formats tests/fixtures/vN
"""

import json
import shutil
import sys
from pathlib import Path

import fsspec
import keras
import numpy as np
import pytest

import monolith
from monolith import Feature, optimizers
from monolith.models import DeepFM
from tests.oracle.chunks import counts_of, rows_of

VERSIONS = sorted(Path(__file__).with_name("fixtures").glob("v*"))
URL = "memory://stored/events.csv"
EVENTS = "user,tags,price,time,click\n" + "".join(
    f"{n % 7 - 3 if n % 5 else f'rare{n}'},{'a|b|c'[: n % 3 * 2 + 1]},{n % 4},{1000 + n},{n % 2}\n"
    for n in range(60)
)
ROWS = {"user": ["-3", "2", "new"], "tags": ["a|c", "", "b"], "price": [0.0, 1.5, 3.0]}
FEATURES = {
    "user": Feature(),
    "tags": Feature(split="|"),
    "last": Feature("tags", split="|", table="tags", pool="sequence", max_length=2),
    "both": Feature(cross=("user", "tags")),
    "price": Feature(dense=True, log1p=True),
    "band": Feature("price", buckets=(1, 2)),
}
TABLES = {
    "user": DeepFM.table(2, admit_after=2, ttl=30),
    "tags": DeepFM.table(3, optimizer=optimizers.Adam()),
    "both": DeepFM.table(2, optimizer=optimizers.Ftrl()),
    "band": DeepFM.table(2, optimizer=optimizers.RowwiseAdagrad()),
}


def train(directory, epochs):
    with fsspec.open(URL, "w") as file:
        file.write(EVENTS)
    keys = {"tables": TABLES, "directory": directory, "batch_size": 20, "epochs": epochs}
    trainer = monolith.Trainer(FEATURES, DeepFM([4]), "click", **keys)
    return trainer, trainer.fit(monolith.Data(URL, time="time"))


def outcome_of_a_second_epoch(directory):
    trainer, result = train(directory, epochs=2)
    tables = trainer._learner.store.tables
    sizes = [result.examples, result.step, len(rows_of(tables)), len(counts_of(tables))]
    return sizes + trainer.predict(ROWS).tolist()


def keras_scores(model):
    return model({"user": np.array([-1, 2, 99])}).numpy().ravel().tolist()


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_it_scores_and_trains_on_as_it_did_when_it_was_written(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    assert monolith.predict(tmp_path, ROWS).tolist() == pytest.approx(expected["scores"], abs=1e-5)
    assert outcome_of_a_second_epoch(tmp_path) == pytest.approx(expected["resumed"], abs=1e-3)
    model = keras.saving.load_model(folder / "model.keras", {"Embeddings": monolith.Embeddings})
    assert keras_scores(model) == pytest.approx(expected["keras"], abs=1e-5)


def test_a_snapshot_with_its_files_in_a_part_knows_them_all(tmp_path):
    shutil.copytree(Path(__file__).with_name("fixtures") / "many-files-3", tmp_path / "run")
    for n in range(102):
        with fsspec.open(f"memory://stored/days/{n}.csv", "w") as file:
            file.write(f"user,click\n{n},{n % 2}\n")
    result = monolith.load_run(tmp_path / "run").fit("memory://stored/days")
    assert (result.examples, result.tables["user"].rows) == (1, 102)


def write_fixture(folder):
    scores = train(folder, epochs=1)[0].predict(ROWS).tolist()
    shutil.rmtree(folder / "tensorboard")
    inputs = {"user": keras.Input((), dtype="int64", name="user")}
    vectors = monolith.Embeddings({"user": Feature()}, DeepFM.table(2))(inputs)
    model = keras.Model(inputs, DeepFM([2])(vectors))
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit({"user": np.array([-1, 2, 2])}, np.array([0, 1, 1]), verbose=0)
    model.save(folder / "model.keras")
    resumed = outcome_of_a_second_epoch(None)
    resumed[0] //= 2  # An unbroken run also counts the first epoch's examples.
    expected = {"scores": scores, "resumed": resumed, "keras": keras_scores(model)}
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    write_fixture(Path(sys.argv[1]))
