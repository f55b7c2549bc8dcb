"""What a run's snapshots keep of how it was set up."""

import keras

from monolith import models
from monolith.learner.options import TrainOptions
from monolith.tower.losses import Losses
from monolith_base.settings import to_plain
from monolith_ps.snapshot.description import Keywords, Setup


def describe_setup(
    tower: keras.Layer | None, optimizer: keras.Optimizer, options: TrainOptions, losses: Losses
) -> Setup:
    is_built_in = type(tower) is getattr(models, type(tower).__name__, None)
    return Setup(
        tower=tower.arguments if tower and is_built_in else None,
        optimizer=_plain_config(optimizer),
        options=to_plain(options),
        has_own_loss=bool(losses),
    )


def _plain_config(optimizer: keras.Optimizer) -> Keywords | None:
    """None if it takes code to make this optimizer, as a schedule or a subclass does."""
    if type(optimizer) is not getattr(keras.optimizers, type(optimizer).__name__, None):
        return None
    config = optimizer.get_config()
    is_plain = all(isinstance(value, str | int | float | None) for value in config.values())
    return config if is_plain else None
