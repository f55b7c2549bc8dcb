"""What a snapshot says of its run, beside the parameters."""

import uuid

from pydantic import BaseModel, Field

from monolith_base.settings import added_later
from monolith_ops.clock import Clock
from monolith_ops.table_set import TableStats
from monolith_ps.control.records import Skip
from monolith_ps.snapshot.description import Keywords, ModelDescription
from monolith_ps.snapshot.position import Position


class RunState(BaseModel):
    """What changes as a model trains."""

    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    step: int = 0
    examples: int = 0
    clock: Clock = Clock()
    position: Position = Position()
    data: Keywords = {}  # How the latest files were read, so `predict` can read others alike.
    is_fitted: bool = False  # It has reached the end of its data, at least once.
    rollbacks: int = 0
    skip: Skip | None = None  # Of the rollbacks so far.
    is_announcing: bool = added_later(False)  # Some items of the `items` file are yet to be live.
    forgotten: int = added_later(0)  # How many of the run's forgettings its rows have had.

    @property
    def time_column(self) -> str | None:
        """Without one, the rows' last-seen times are steps."""
        return self.data.get("time")


class SavedState(RunState):
    is_fitted: bool = True  # Older snapshots lack this key.
    model: ModelDescription
    tables: dict[str, TableStats]
    time: float = 0.0  # It has all that was trained before this, in Unix seconds.
