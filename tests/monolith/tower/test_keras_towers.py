"""What works under stock Keras works in a tower, or is warned of before training."""

import keras
import numpy as np
import pytest

import monolith
from monolith import Feature
from monolith_base.files import Location
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from tests.serving.waiting import eventually

FEATURES = {"item": Feature(), "price": Feature(dense=True)}
ITEMS, PRICES = np.arange(2000) % 30, (np.arange(2000) // 30 % 3 + 1) * 10.0
EVENTS = {"item": ITEMS, "price": PRICES, "click": (ITEMS % 3 == 0) | (PRICES > 25)}


class Tower(keras.Model):
    def __init__(self, on_price=None, activation=None, finish=None, **keys):
        super().__init__(**keys)
        self.on_price, self.finish = on_price or keras.layers.Identity(), finish or (lambda x: x)
        self.out = keras.layers.Dense(1, activation, **keys)

    def call(self, inputs):
        price = keras.ops.cast(self.on_price(inputs["price"]), self.compute_dtype)
        return self.finish(self.out(keras.ops.concatenate([inputs["item"], price], axis=1)))


class WithSideLoss(Tower):
    def __init__(self):
        super().__init__()
        self.side = keras.layers.Dense(1)

    def call(self, inputs, training=False):
        if training:
            self.add_loss(keras.ops.mean(keras.ops.square(self.side(inputs["item"]))))
        return super().call(inputs)


class WithOwnStep(Tower):
    def train_step(self, data):
        raise AssertionError


def new_trainer(tower, directory=None, **keys):
    return monolith.Trainer(FEATURES, tower, "click", directory=directory, **keys)


def looking_up(layer, adapts=False):
    if adapts:
        layer.adapt(PRICES.astype(int))
    as_int = keras.layers.Lambda(lambda price: keras.ops.cast(price, "int64"))
    return Tower(keras.Sequential([as_int, layer]))


def normalizing(adapts=True):
    layer = keras.layers.Normalization()
    if adapts:
        layer.adapt(PRICES[:, None])
    return Tower(layer)


def warnings_in(caplog):
    return [r for r in caplog.records if (r.name, r.levelname) == ("monolith", "WARNING")]


def compiled():
    (tower := Tower()).compile(loss=keras.losses.BinaryFocalCrossentropy(from_logits=True))
    return tower


TOWERS = {
    "lookup": lambda: looking_up(
        keras.layers.IntegerLookup(vocabulary=[10, 20, 30], output_mode="one_hot")
    ),
    "adapted lookup": lambda: looking_up(keras.layers.IntegerLookup(output_mode="one_hot"), True),
    "hashing": lambda: looking_up(keras.layers.Hashing(8, output_mode="one_hot")),
    "bins": lambda: Tower(keras.layers.Discretization([15, 25], output_mode="one_hot")),
    "normalization": normalizing,
    "batch normalization": lambda: Tower(keras.layers.BatchNormalization()),
    "noise": lambda: Tower(keras.layers.GaussianNoise(0.1)),
    "training only": WithSideLoss,
}


@pytest.mark.parametrize("new_tower", TOWERS.values(), ids=TOWERS)
def test_it_scores_the_same_from_a_snapshot_and_after_resuming(new_tower, tmp_path, caplog):
    (trainer := new_trainer(new_tower(), tmp_path, holdout=0.1)).fit(EVENTS)
    scores = trainer.predict(EVENTS)
    np.testing.assert_allclose(monolith.predict(tmp_path, EVENTS), scores, atol=1e-5)
    np.testing.assert_allclose(new_trainer(new_tower(), tmp_path).predict(EVENTS), scores, 0, 1e-5)
    assert len({score.round(4) for score in scores[ITEMS == 1]}) > 1
    assert not warnings_in(caplog)


def test_a_tower_that_starts_out_backwards_is_not_learned_backwards():
    keras.utils.set_random_seed(16)
    result = new_trainer(TOWERS["bins"](), holdout=0.1).fit(EVENTS)
    assert result.log_loss < 0.8 * result.baseline_log_loss


def test_adapted_statistics_come_from_the_snapshot(tmp_path):
    (trainer := new_trainer(normalizing(), tmp_path)).fit(EVENTS)
    resumed = new_trainer(normalizing(adapts=False), tmp_path)
    np.testing.assert_allclose(resumed.predict(EVENTS), trainer.predict(EVENTS), atol=1e-5)


UNHONOURED = {
    "ends in a sigmoid": lambda: new_trainer(Tower(activation="sigmoid")),
    "ends in a softmax": lambda: new_trainer(
        Tower(finish=lambda x: keras.ops.softmax(keras.ops.hstack([x, -x]))[:, :1])
    ),
    "is compiled": lambda: new_trainer(compiled()),
    "own `train_step`": lambda: new_trainer(WithOwnStep()),
    "`use_ema`": lambda: new_trainer(Tower(), optimizer=keras.optimizers.Adam(use_ema=True)),
}


@pytest.mark.parametrize("warning", UNHONOURED)
def test_what_is_not_honoured_is_warned_of_before_training(warning, caplog):
    UNHONOURED[warning]()
    assert warning in caplog.text


def test_a_sigmoid_inside_and_an_average_that_overwrites_are_not_warned_of(caplog):
    def scores(**keys):
        keras.utils.set_random_seed(0)
        tower = Tower(finish=lambda x: x * keras.ops.sigmoid(x))
        (trainer := new_trainer(tower, optimizer=keras.optimizers.Adam(0.05, **keys))).fit(EVENTS)
        return trainer.predict(EVENTS)

    assert not np.allclose(scores(use_ema=True, ema_overwrite_frequency=4), scores(), atol=1e-3)
    assert not warnings_in(caplog)


@pytest.mark.parametrize(
    "edit",
    [
        {"activation": "tanh"},
        {"finish": lambda x: x + 0.01},
        {"on_price": keras.layers.Lambda(keras.ops.log1p)},
    ],
    ids=["activation", "offset", "input"],
)
def test_a_tower_that_is_edited_under_the_same_name_and_shapes_is_refused(edit, tmp_path):
    new_trainer(Tower(), tmp_path).fit(EVENTS)
    with pytest.raises(monolith.InputError, match="gives other logits than the saved one"):
        new_trainer(Tower(**edit), tmp_path)


def test_a_ranker_follows_a_tower_into_another_precision(tmp_path):
    def is_served(trainer):
        ranked = client.rank({"price": 20.1}, [{"item": 3}])[0].score
        return abs(ranked - trainer.predict({"item": [3], "price": [20.1]})[0]) < 1e-6

    (first := new_trainer(Tower(), tmp_path)).fit(EVENTS)
    with LocalRanker([Location(tmp_path)], RankerSettings()) as role:
        client = monolith.RankerClient(role.rest.url, "model")
        assert is_served(first)
        (second := new_trainer(Tower(dtype="mixed_bfloat16"), tmp_path)).fit(EVENTS)
        eventually(lambda: is_served(second))
