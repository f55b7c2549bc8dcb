"""What a trainer must settle with the others that train the same model, if there are any."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Protocol

from monolith.data.examples import ExampleReader
from monolith.data.ordering import Examples, OrderedExamples
from monolith.data.source import Data
from monolith.data.topic_reader import OffsetRange
from monolith.quality.metrics import Metrics
from monolith.training.result import Staleness
from monolith_base.files import Location
from monolith_features.label import Label
from monolith_features.schema import Schema
from monolith_ops.table_set import TableSet
from monolith_ps.client.local_store import LocalStore
from monolith_ps.client.store import Store
from monolith_ps.shard.dense import DenseVariables


class Coordinator(Protocol):
    """`Alone`, or cluster/coordinator.py."""

    is_chief: bool  # Only the chief writes to the run's folder, and scores the holdout.

    def open_store(self, schema: Schema, dense: DenseVariables, seed: int) -> Store: ...

    def joined(
        self, data: Data, files: list[Location], rollbacks: int
    ) -> contextlib.AbstractContextManager[list[Location]]:
        """Around one `fit`. Gives those of the `files` that all have agreed to train."""

    def open_examples(
        self,
        reader: ExampleReader,
        must_count: bool,
        call_size: int,
        on_read: Callable[[int], None],
    ) -> contextlib.AbstractContextManager[Examples]:
        """Of some of those files. One call of the step may take `call_size` examples."""

    def after_files(self, directory: Location | None, step: int) -> None:
        """They are all trained by this step."""

    def share_counts(self, examples: int, bad: int) -> tuple[int, int]:
        """Of a topic's records. The chief gets the sums of what others have newly said."""

    def assign_offsets(self, step: int, proposal: OffsetRange | None) -> OffsetRange | None:
        """The records of a topic that all take next, from `step` on, once that is settled."""

    def new_metrics(self, tasks: Mapping[str, Label], group: int | None) -> Metrics:
        """The chief's are over the examples of all."""

    def barrier(self, step: int) -> None:
        """The chief returns once those metrics are whole up to `step`."""

    def staleness(self) -> Staleness | None: ...

    def on_signal(self) -> None:
        """Called at once on Ctrl-C or SIGTERM, while a step or a save may still be under way."""

    def on_rollback(self) -> None:
        """Called on another thread, when a rollback has undone what is being trained."""

    def before_rollback(self) -> None:
        """Raises `RolledBack` if this process cannot just load the earlier snapshot."""


class Alone:
    is_chief = True

    def open_store(self, schema: Schema, dense: DenseVariables, seed: int) -> Store:
        return LocalStore(TableSet(schema.tables, seed), dense)

    def joined(
        self, data: Data, files: list[Location], rollbacks: int
    ) -> contextlib.AbstractContextManager[list[Location]]:
        return contextlib.nullcontext(files)

    def open_examples(
        self,
        reader: ExampleReader,
        must_count: bool,
        call_size: int,
        on_read: Callable[[int], None],
    ) -> contextlib.AbstractContextManager[Examples]:
        return OrderedExamples(reader, must_count, on_read)

    def after_files(self, directory: Location | None, step: int) -> None:
        pass

    def share_counts(self, examples: int, bad: int) -> tuple[int, int]:
        return 0, 0

    def assign_offsets(self, step: int, proposal: OffsetRange | None) -> OffsetRange | None:
        return proposal

    def new_metrics(self, tasks: Mapping[str, Label], group: int | None) -> Metrics:
        return Metrics(tasks, group)

    def barrier(self, step: int) -> None:
        pass

    def staleness(self) -> None:
        pass

    def on_signal(self) -> None:
        pass

    def on_rollback(self) -> None:
        pass

    def before_rollback(self) -> None:
        pass
