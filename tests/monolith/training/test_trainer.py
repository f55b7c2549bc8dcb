from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import monolith
from monolith import Data, Feature, InputError, Label, Table, initializers, optimizers
from monolith.training.backtest import replay
from monolith_serving.scoring.scorer import Scorer
from tests.monolith.training.models import EVENTS, new_trainer, state_of
from tests.oracle.chunks import rows_of


def trained(data=EVENTS, **keys):
    trainer = new_trainer(**keys)
    trainer.fit(data)
    return trainer


def test_results_depend_on_the_seed_and_not_on_the_pipeline():
    keys = {"shuffle": 500, "epochs": 2, "table": {"admit_probability": 0.5}}
    first, *others = (state_of(trained(pipeline_depth=depth, **keys)) for depth in (0, 1, 8))
    assert others == [first, first]
    assert state_of(trained(seed=1, **keys)) != first


class Sum(keras.Model):
    def __init__(self):
        super().__init__()
        self.bias = self.add_weight(shape=(), initializer="zeros")

    def call(self, inputs):
        return inputs["id"][:, 0] + self.bias


@pytest.mark.parametrize("xla", [True, False])
def test_rows_learn_from_the_summed_weighted_loss_and_the_tower_from_its_mean(xla):
    table = Table(1, optimizer=optimizers.SGD(1.0), initializer=initializers.Constant())
    tower, sgd = Sum(), keras.optimizers.SGD(1.0)
    trainer = monolith.Trainer({"id": Feature()}, tower, "y", tables=table, optimizer=sgd, xla=xla)
    trainer.fit(Data({"id": [1, 1, 2, 3], "y": [1, 1, 0, 1], "w": [1, 3, 1, 0]}, weight="w"))
    rows = rows_of(trainer._learner.store.tables)
    assert [rows["id", i][1][0] for i in (1, 2, 3)] == pytest.approx([2, -0.5, 0])
    assert tower.bias.numpy() == pytest.approx(1.5 / 4)


def test_short_batches_and_other_lengths_do_not_recompile():
    trainer = new_trainer()
    for size in (700, 3, 256):
        assert trainer.fit(EVENTS[:size]).examples == size
    assert trainer._learner.step.tower_gradients.experimental_get_tracing_count() == 1


def test_the_holdout_is_the_latest_part_and_is_not_trained():
    backwards = EVENTS.take(np.arange(len(EVENTS))[::-1])
    result = new_trainer(holdout=0.25).fit(Data(backwards, time="time"))
    assert (result.examples, result.held_out) == (2250, 750)
    assert result.tables["item"].rows == len(EVENTS["item"][:2250].unique())


def test_a_task_learns_nothing_from_rows_without_its_label():
    tower = monolith.models.DeepFM([8], tasks=2)
    trainer = new_trainer(tower=tower, label={"click": "click", "long": Label("s", at_least=30)})
    before = tower.mlp[-1].kernel.numpy()
    result = trainer.fit(EVENTS.append_column("s", [np.array([None] * len(EVENTS))]))
    assert (tower.mlp[-1].kernel.numpy() != before).any(axis=0).tolist() == [True, False]
    assert result.tasks["long"].log_loss is None
    assert trainer.predict(EVENTS).shape == (3000, 2)


def stateful_tower():
    inputs = {name: keras.Input([dim], name=name) for name, dim in (("user", 8), ("item", 8))}
    hidden = keras.layers.Concatenate()(list(inputs.values()))
    hidden = keras.layers.Dropout(0.1)(keras.layers.BatchNormalization(momentum=0.5)(hidden))
    return keras.Model(inputs, keras.layers.Dense(1, kernel_regularizer="l2")(hidden))


@pytest.mark.filterwarnings("error")
def test_any_keras_tower_trains_and_scores_without_its_code(tmp_path):
    trainer = trained(tower=(tower := stateful_tower()), directory=tmp_path)
    assert all(variable.numpy().any() for variable in tower.non_trainable_variables)
    np.testing.assert_array_equal(monolith.predict(tmp_path, EVENTS), trainer.predict(EVENTS))


def test_padding_does_not_reach_a_tower_that_looks_across_examples():
    def moving_mean(batch_size):
        keras.utils.set_random_seed(0)
        tower = stateful_tower()
        trained(EVENTS[:64], tower=tower, table={"admit_after": 2}, batch_size=batch_size)
        return tower.non_trainable_variables[0].numpy()

    np.testing.assert_allclose(moving_mean(256), moving_mean(64), atol=1e-7)


@pytest.mark.filterwarnings("error")
def test_a_tower_in_bfloat16_learns_as_in_float32(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        half = trained(directory=tmp_path)
    finally:
        keras.config.set_dtype_policy("float32")
    scores, exact = half.predict(EVENTS), trained().predict(EVENTS)
    assert 0 < np.abs(scores - exact).mean() < 0.005
    np.testing.assert_array_equal(monolith.predict(tmp_path, EVENTS), scores)


def test_summaries_reach_tensorboard(tmp_path):
    result = new_trainer(directory=tmp_path, holdout=0.2).fit(EVENTS)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    last = events.Tensors("holdout/click/auc")[-1]
    assert (last.step, tf.make_ndarray(last.tensor_proto)) == (10, pytest.approx(result.auc))


def test_a_run_that_diverges_stops_and_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        trained(optimizer=keras.optimizers.SGD(1e30), directory=tmp_path)
    assert not (tmp_path / "snapshots").exists()


def test_a_ttl_without_times_is_an_error():
    with pytest.raises(InputError, match=r"set data\.time"):
        trained(table={"ttl": "1d"})


def test_a_backtest_scores_the_frozen_model_in_one_pass():
    with mock.patch.object(Scorer, "scored", autospec=True, side_effect=Scorer.scored) as scored:
        replay(new_trainer(), Data(EVENTS, time="time"), 6, lambda replica: None)
    assert scored.call_count == 1 + 6


def test_a_backtest_keeps_serving_rows_equal_to_training_rows():
    trainer, synced = new_trainer(table={"ttl": "1d", "admit_after": 2}), []

    def compare(replica):
        synced.append(rows_of(replica.tables))
        assert synced[-1] == rows_of(trainer._learner.store.tables, with_slots=False)

    result = replay(trainer, Data(EVENTS, time="time"), 6, compare)
    assert len(synced) == 6
    assert synced[0].keys() - synced[-1].keys()
    assert result.batch_examples + sum(shard.examples for shard in result.shards) == len(EVENTS)
    assert result.shards[0].online_auc == result.shards[0].batch_auc
