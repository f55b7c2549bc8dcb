"""Default settings on data of many shapes, and what keeps them robust."""

import shutil

import keras
import numpy as np
import pyarrow.parquet
import pytest
import tensorflow as tf

import monolith
from monolith import Data, Feature, Label, Table, models, optimizers
from monolith.data.label_signal import auc
from monolith.learner.learner import Learner
from monolith_ops import estimators
from tests.checkout import ROOT
from tests.monolith.training.models import EVENTS, new_trainer, state_of


def log(fields, rate, rows=10_000):
    """Only the first two fields matter."""
    random = np.random.default_rng(fields)
    columns = {
        f"f{n}": random.integers(20 if n % 3 < 2 else 3000, size=rows) for n in range(fields)
    }
    odds = rate / (1 - rate) * np.exp(columns["f0"] % 2 * 2 + columns["f1"] % 2 - 1.8)
    return columns | {"y": random.random(rows) < odds / (1 + odds)}


def fit(data, tower=None, label="y", features=None, **keys):
    features = features or {name: Feature() for name in data if name != "y"}
    tower = tower or models.DeepFM()
    tables = tower.table() if hasattr(tower, "table") else None
    return monolith.Trainer(features, tower, label, tables=tables, holdout=0.2, **keys).fit(data)


class Perceptron(keras.Model):
    def __init__(self):
        super().__init__()
        self.mlp = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(1)])

    def call(self, inputs):
        return self.mlp(keras.ops.concatenate(list(inputs.values()), axis=1))


@pytest.mark.parametrize(
    ("tower", "fields", "rate"),
    [
        (models.DeepFM, 2, 0.6),
        (models.DeepFM, 100, 0.03),
        *((tower, 40, 0.03) for tower in (models.Logistic, models.FM, models.DCN, models.MMoE)),
        (Perceptron, 40, 0.03),
    ],
)
def test_a_short_log_is_learned_and_gives_no_warning(tower, fields, rate):
    result = fit(log(fields, rate), tower())
    assert result.log_loss < 0.97 * result.baseline_log_loss
    assert result.warnings == []


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-6), (2000, 5), (0, 1e9)])
def test_the_units_of_dense_features_do_not_matter(shift, unit):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 6000))
    data = {"id": np.arange(6000) % 9, "a": shift + unit * a, "b": b, "y": a - b + noise > 1}
    data["a"][700] = 1e14
    dense = Feature(dense=True)
    result = fit(data, features={"id": Feature(), "a": dense, "b": dense})
    assert result.auc > auc((a - b)[4800:], 1 * data["y"][4800:]) - 0.015


def test_a_regression_needs_no_center_or_scale():
    data = log(3, 0.5)
    data["y"] = 5000 + 300 * (data["f0"] % 4) + np.random.default_rng(0).normal(0, 100, 10_000)
    quality = fit(data, label=Label("y", regression=True)).tasks["y"]
    assert quality.rmse < 0.4 * quality.baseline_rmse


@pytest.mark.parametrize("weight", [1e-3, 1e9])
def test_labels_in_long_runs_and_extreme_weights_do_not_diverge(weight):
    data = {"item": np.arange(40_000) % 50, "w": np.full(40_000, weight)}
    data["click"] = np.r_[np.zeros(5000), np.ones(5000), data["item"][10_000:] % 2]
    tower = models.DeepFM()
    trainer = monolith.Trainer(
        {"item": Feature()}, tower, "click", tables=tower.table(), holdout=0.1
    )
    assert trainer.fit(Data(data, weight="w")).auc > 0.99


def test_later_epochs_leave_the_calibration_alone():
    data, coefficients = log(12, 0.1), []
    for epochs in (1, 3):
        tower, features = models.FM(), {name: Feature() for name in data if name != "y"}
        trainer = monolith.Trainer(features, tower, "y", tables=tower.table(), epochs=epochs)
        trainer.fit(data)
        coefficients.append(trainer._learner.tower.calibrator.state.numpy()[0, :, -2])
    # The prior still draws them a little towards 0.
    assert np.linalg.norm(coefficients[1]) < np.linalg.norm(coefficients[0])
    assert np.linalg.norm(coefficients[1] - coefficients[0]) < 0.3 * np.linalg.norm(coefficients[0])


def test_rates_shrink_with_width_and_given_settings_are_obeyed():
    def tables(width, **given):
        features = {f"f{n}": Feature() for n in range(width)}
        trainer = monolith.Trainer(features, models.FM(), "y", tables=models.FM.table(**given))
        return trainer._learner.schema.tables["f0"].all_segments()

    narrow, wide = tables(2), tables(8)
    assert narrow["linear"].optimizer.learning_rate == 2 * wide["linear"].optimizer.learning_rate
    chosen = {"optimizer": optimizers.Adagrad(), "initializer": monolith.initializers.Uniform()}
    assert tables(8, **chosen) == models.FM.table(**chosen).all_segments()


def test_a_run_goes_on_with_the_settings_that_it_was_saved_with(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/ids-1/run", tmp_path / "run")
    table = models.Logistic.table()
    trainer = monolith.Trainer(
        {"badge": Feature()}, models.Logistic(), "click", tables=table, directory=run
    )
    assert trainer._learner.schema.tables == {"badge": table}
    assert trainer._learner.tower.calibrator is None
    with pytest.raises(monolith.InputError, match=r"train\.calibrate is True in the job"):
        monolith.load_run(run, calibrate=True)


def test_many_steps_in_one_call_give_the_same_bits(monkeypatch):
    def trained():
        trainer = new_trainer({"admit_probability": 0.7, "max_rows": 256}, batch_size=16)
        result = trainer.fit(Data(EVENTS, time="time"))
        return state_of(trainer), trainer._learner.state.clock, result.auc, result.profile.steps

    together = trained()
    monkeypatch.setattr(Learner, "steps_at_once", 1)
    assert together == trained()


@pytest.mark.parametrize(("features", "steps"), [(2, 16), (200, 5), (600, 1)])
def test_wide_models_run_fewer_steps_in_one_call(features, steps):
    columns = {f"f{n}": monolith.Feature(table="all") for n in range(features)}
    trainer = monolith.Trainer(columns, monolith.models.DeepFM(), "click", batch_size=512)
    assert trainer._learner.steps_at_once == steps


def test_running_moments_are_those_of_all_examples():
    values, state = np.random.default_rng(0).normal(50, 3, (1000, 2)), np.zeros((3, 2), "f")
    for part in np.split(values, [1, 300, 310]):
        statistics = [part.mean(axis=0), (part - 47).mean(axis=0), ((part - 47) ** 2).mean(axis=0)]
        estimators.update(estimators.MOMENTS, state, np.ravel(statistics), len(part))
    np.testing.assert_allclose(state, [values.mean(axis=0), values.var(axis=0), [1000] * 2], 1e-4)


def test_a_newton_step_on_least_squares_is_ridge_regression():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(20, 4)), random.normal(size=20)
    statistics = np.column_stack([x.T @ x, x.T @ y, np.zeros((4, 2))])[None] / 20
    estimators.update(estimators.NEWTON, state := np.zeros((1, 4, 7), "f"), statistics.ravel(), 20)
    np.testing.assert_allclose(
        state[0, :, -2], np.linalg.solve(np.eye(4) + x.T @ x, x.T @ y), 0, 1e-4
    )


def test_at_the_floor_of_the_last_coefficient_the_others_are_fitted_to_what_is_left():
    x = np.random.default_rng(0).normal(1, 1, (20, 3))
    y = x @ [1, 2, -3]
    statistics = np.column_stack([x.T @ x / 20, x.T @ y / 20, [0, 0, -0.25], np.zeros(3)])
    estimators.update(estimators.NEWTON, state := np.zeros((1, 3, 6), "f"), statistics.ravel(), 20)
    free, left = x[:, :2], y + 0.25 * x[:, 2]
    best = np.linalg.solve(np.eye(2) + free.T @ free, free.T @ left)
    np.testing.assert_allclose(state[0, :, -2], [*best, -0.25], 0, 1e-3)


def weighing_positives(labels, logits):
    return tf.nn.weighted_cross_entropy_with_logits(labels, logits, pos_weight=4.0)


@pytest.mark.parametrize(
    ("loss", "score"),
    [
        (keras.losses.BinaryCrossentropy(), 0.2),
        (keras.losses.binary_crossentropy, 0.2),
        (keras.losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.5), 0.35),
        ({"y": weighing_positives}, 0.5),
    ],
)
def test_a_loss_of_ones_own_is_what_is_minimized(loss, score):
    tower = models.Logistic()
    trainer = monolith.Trainer({"id": Feature()}, tower, "y", tables=tower.table(), loss=loss)
    trainer.fit({"id": np.arange(30_000) % 3, "y": np.arange(30_000) % 5 == 0})
    assert trainer.predict({"id": [0, 1, 2]}) == pytest.approx([score] * 3, abs=0.03)


def test_an_absolute_error_finds_the_median():
    tower, label = models.Logistic(), Label("y", regression=True, center=2, scale=3)
    loss = keras.losses.MeanAbsoluteError()
    trainer = monolith.Trainer({"id": Feature()}, tower, label, tables=tower.table(), loss=loss)
    trainer.fit({"id": [7] * 30_000, "y": [1, 2, 3, 4, 20] * 6000})
    assert trainer.predict({"id": [7]}) == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("mse", "a Keras loss or a function"),
        ({"z": weighing_positives}, "no task 'z'"),
        (lambda labels, logits: tf.reduce_mean(logits), "a value for each example"),
    ],
)
def test_a_wrong_loss_is_refused(loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(log(2, 0.5, 100), loss=loss)


def test_a_frozen_table_keeps_what_was_imported(tmp_path):
    new_trainer(directory=tmp_path / "first").fit(EVENTS[:300])
    monolith.export_table(tmp_path / "first", "item", before := tmp_path / "before.parquet")
    features = {"user": Feature(), "item": Feature()}
    keys = {"tables": {"*": models.FM.table(), "item": models.FM.table(frozen=True)}}
    with pytest.raises(monolith.InputError, match="'item' is frozen, but no `warm_start`"):
        monolith.Trainer(features, models.FM(), "click", **keys)
    keys["warm_start"] = monolith.WarmStart(tables={"item": str(before)})
    monolith.Trainer(features, models.FM(), "click", directory=tmp_path / "run", **keys).fit(EVENTS)
    assert monolith.load_run(tmp_path / "run").fit(EVENTS).tables["item"].admitted == 0
    monolith.export_table(tmp_path / "run", "item", after := tmp_path / "after.parquet")
    rows = [pyarrow.parquet.read_table(file).sort_by("id") for file in (before, after)]
    assert rows[0] == rows[1]
    with pytest.raises(ValueError, match="no ttl"):
        Table(frozen=True, ttl="1d")
