"""The `sync:` keys of a job, and the arguments of `Trainer.syncing`."""

from typing import Annotated

from pydantic import Field

from monolith_base.settings import Count, FineDuration, NonNegative, Positive, settings

_ROW_SYNCS_PER_DENSE = 5


@settings
class SyncOptions:
    """
    Args:
        every: How often touched rows go to serving: seconds, or as "200ms".
        dense_every: How often the tower's weights do. By default, every fifth time.
        max_log_loss: Sync holds when a task's running log loss is above this.
        calibration: Or when its mean score over its mean label is outside of these two.
        window: How many examples those running figures cover.
        max_expired_share: It also holds when more of a table's rows expire at once. 1 never does.

    >>> SyncOptions(every="2m").dense_seconds
    600.0
    """

    every: FineDuration = 60
    dense_every: FineDuration | None = None
    max_log_loss: Positive | None = None
    calibration: tuple[NonNegative, Positive] | None = None
    window: Count = 10_000
    max_expired_share: Annotated[float, Field(gt=0, le=1)] = 0.5

    def __post_init__(self) -> None:
        if self.calibration and not self.calibration[0] < 1 < self.calibration[1]:
            raise ValueError(
                f"calibration is a limit below 1 and one above, got {list(self.calibration)}"
            )

    @property
    def dense_seconds(self) -> float:
        return self.dense_every or _ROW_SYNCS_PER_DENSE * self.every
