"""Where the training step gets rows and leaves gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from monolith_base.files import Location
from monolith_ops.table_set import TableSet, TableStats
from monolith_ps.protocol.id_lists import IdList
from monolith_ps.snapshot.manifest import PartIndex
from monolith_ps.snapshot.reader import Snapshot

T = TypeVar("T")


class WrittenParts(NamedTuple):
    """For the manifest."""

    parts: PartIndex
    shards: int = 1
    base: int = 0


class Lookahead(NamedTuple):
    """The next step's. With no ids there is no such step."""

    ids: IdList
    time: tf.Tensor


class Store(Protocol):
    """A `LocalStore` or a `RemoteStore`. `TableSet` explains the tensors."""

    is_local: bool
    is_synchronous: bool  # Other workers need its push of every step, even with no examples.
    pulls_ahead: bool  # It makes use of a `Lookahead`.
    worker: int  # Of the `workers` that train it, each on its share of every step.
    workers: int
    first_step: int  # This worker did those before it in an earlier incarnation.

    @property
    def tables(self) -> TableSet | None:
        """Those of a local store."""

    def run(self, steps: Callable[[], T]) -> T:
        """Calls a graph that pulls and pushes. At its end the pushes have taken effect."""

    def pull(
        self, ids: IdList, time: tf.Tensor, step: tf.Tensor, ahead: Lookahead | None = None
    ) -> tf.Tensor:
        """Counts and admits ids. Also brings the tower's variables up to date."""

    def push(
        self,
        ids: IdList,
        row_gradients: tf.Tensor,
        dense_gradients: Sequence[tf.Tensor],
        examples: tf.Tensor,
    ) -> None: ...

    def read(self, ids: tf.Tensor, splits: tf.Tensor) -> tf.Tensor | np.ndarray: ...

    def expire(self, now: int) -> None:
        """Takes effect before the next pull."""

    def stats(self) -> dict[str, TableStats]: ...

    def synced_bytes(self) -> int:
        """Sent to serving, since the shards' processes started."""

    def skip_to(self, step: int) -> None:
        """Says that this worker will send nothing for the steps up to this one."""

    def restore(self, snapshot: Snapshot, dense: Mapping[str, np.ndarray]) -> None:
        """`dense` is the snapshot's state of the tower and its optimizer."""

    def write_parts(self, directory: Location, folder: Location, step: int) -> WrittenParts:
        """Writes the rows and the dense state to `folder`, the run's next snapshot. They have all
        of the steps up to `step`."""
