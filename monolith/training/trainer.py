"""Trains a model on files or frames, and then on a topic."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import pyarrow as pa

from monolith.data.attribute_file import AttributeFile
from monolith.data.dumps import with_event_time
from monolith.data.log_reader import LogStream
from monolith.data.source import Data, as_data
from monolith.data.stream import HOLDOUT_AND_STREAM, Stream
from monolith.inference.evaluation import Evaluation, evaluate_with
from monolith.inference.recommendation import recommend_with
from monolith.learner.assembly import assemble_schema, require_one_pass
from monolith.learner.defaults import Defaults
from monolith.learner.learner import Learner
from monolith.learner.options import TrainOptions
from monolith.models.built_in import BuiltIn
from monolith.models.two_tower import TwoTower
from monolith.report.recorder import Recorder
from monolith.tower.losses import Losses
from monolith.training.coordinator import Alone, Coordinator
from monolith.training.fitting import Fitting
from monolith.training.interrupts import Interrupted
from monolith.training.loop import TrainingLoop
from monolith.training.publishing import publishing
from monolith.training.result import FitResult
from monolith.training.sync_guard import SyncGuard
from monolith.warm_start.options import WarmStart
from monolith.warm_start.plan import WarmStartPlan, WarmStartResult
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_features.feature import Feature
from monolith_features.label import Labels, as_tasks
from monolith_features.recommend import Recommend
from monolith_features.schema import Tables
from monolith_features.stateful.schema import extras_of, with_keys
from monolith_ps.control.files import RolledBack
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync.options import SyncOptions
from monolith_streaming import Kafka
from monolith_streaming.topic import require_topics

_log = logging.getLogger("monolith")


class Trainer:
    """Trains embedding tables and a Keras tower together.

    Args:
        features: By name.
        tower: Any Keras 3 model from a dict of pooled features to logits.
        label: A `Label` or a column's name; or several of them, by task.
        tables: One `Table` for all, or some by name, where "*" stands for the others.
        optimizer: A Keras optimizer for the tower.
        loss: A Keras loss, or a function from labels and logits, both [examples, 1], to each
            example's loss; or some of them, by task. The figures of quality stay the same.
        directory: Where snapshots and summaries go. Training goes on from a snapshot there.
        name: The name that the model is served under.
        version: Its number there. Each version is trained in a directory of its own.
        warm_start: A `WarmStart`, or just another run's folder.
        progress: Shows a progress bar on standard error.
        recommend: Makes it learn to find items. It then needs no features, tower or label.
        towers: Your own two for that.
        items, users: Columns by item and by user, for features to read.
        options: `batch_size`, `holdout`, `seed` and the other keys of a job's `train:`.

    >>> import monolith
    >>> tower = monolith.models.DeepFM()
    >>> trainer = Trainer({"user": monolith.Feature()}, tower, "click", tables=tower.table())
    >>> trainer.fit({"user": ["ann", "bo", "ann"], "click": [1, 0, 1]}).tables["user"].rows
    2
    """

    def __init__(
        self,
        features: Mapping[str, Feature] | None = None,
        tower: keras.Layer | None = None,
        label: Labels | None = None,
        *,
        tables: Tables = None,
        optimizer: keras.Optimizer | None = None,
        loss: Losses = None,
        directory: str | os.PathLike | None = None,
        name: str = "model",
        version: int = 1,
        warm_start: WarmStart | str | os.PathLike | None = None,
        progress: bool = False,
        recommend: Recommend | None = None,
        towers: TwoTower | None = None,
        items: AttributeFile | None = None,
        users: AttributeFile | None = None,
        _coordinator: Coordinator | None = None,
        **options: Any,
    ):
        if not (isinstance(version, int) and 0 < version < 10**18):
            raise ValueError(f"version must be a whole number from 1 up, got {version!r}")
        if (tower is None) != (label is None) or (label is None and not recommend):
            raise ValueError(
                "a trainer needs a `tower` and a `label`, or `recommend`, or all three"
            )
        if towers and not recommend:
            raise ValueError("`towers` need `recommend`")
        self._options = TrainOptions(**options)
        self._directory = None if directory is None else Location(directory)
        self._coordinator = _coordinator or Alone()
        self._progress = progress and self._coordinator.is_chief
        start = _as_warm_start(warm_start)
        defaults = Defaults(self._directory, start)
        if self._options.calibrate is None:
            calibrate = defaults.calibrates(isinstance(tower, BuiltIn) or not optimizer)
            self._options = dataclasses.replace(self._options, calibrate=calibrate)
        self._job_data: tuple[Data | None, Stream | None] = None, None
        tasks = {} if label is None else as_tasks(label)
        schema, attributes = assemble_schema(
            defaults.schema(with_keys(features or {}, recommend, bool(tasks)), tables),
            extras_of(recommend, tables),
            tasks,
            {side: file for side, file in (("items", items), ("users", users)) if file},
        )
        require_one_pass(schema, self._options)
        self._learner = Learner(
            name=name,
            version=version,
            schema=schema,
            model=tower,
            tasks=tasks,
            optimizer=optimizer or default_optimizer(),
            losses=loss,
            options=self._options,
            open_store=self._coordinator.open_store,
            attributes=attributes,
            two_towers=towers or TwoTower(),
        )
        self._snapshot: Location | None = None  # That it last saved or loaded.
        self._sync_guard: SyncGuard | None = None
        self._publishing = contextlib.ExitStack()
        self._load_latest()
        self._warm_started = self._warm_start(start) if start and not self._snapshot else None
        self._require_rows_to_freeze()

    def fit(
        self,
        data: Any = None,
        *,
        stream: Stream | LogStream | None = None,
        report: str | os.PathLike | None = None,
    ) -> FitResult:
        """Trains on a `Data`, or on anything that `Data` takes as its path, and then on `stream`.

        Files that were trained before are skipped; a table in memory is always trained. Ctrl-C and
        SIGTERM save a snapshot, and then raise KeyboardInterrupt. After a rollback it goes on from
        that snapshot. `report` is where to write an HTML page about the run. A trainer that was
        loaded from a job file has that job's data by default.
        """
        if data is None and stream is None:
            data, stream = self._job_data
        data = as_data(data)
        if isinstance(stream, Stream):
            if self._options.holdout:
                raise InputError(HOLDOUT_AND_STREAM)
            require_topics(Kafka(stream.brokers), [stream.topic])
        with self._in_directory():
            while True:
                self._load_latest()
                files = [] if data.is_in_memory else data.files(may_be_none=bool(stream))
                joined = self._coordinator.joined(data, files, self._learner.state.rollbacks)
                with contextlib.suppress(RolledBack), joined as agreed_files:
                    return self._fit_and_save(data, agreed_files, stream, report)

    @contextlib.contextmanager
    def syncing(self, **options: Any) -> Iterator[None]:
        """Within this block, what `fit` trains goes to a `monolith serve` of the same directory.

        `options` are `every` and the other keys of a job's `sync:`.
        """
        settings = SyncOptions(**options)
        if not self._directory or (self._sync_guard and self._sync_guard.sync):
            raise ValueError("syncing needs a trainer that has a directory, and is not yet syncing")
        with self._in_directory():
            assert self._sync_guard
            self._load_latest()
            with self._publishing, self._sync_guard.guarding(settings):
                self._publish()
                yield

    def predict(self, data: Any) -> np.ndarray:
        """A score for each row, in the data's order: [rows], or [rows, tasks] for several."""
        return self._learner.predictor.predict(data)

    def recommend(self, users: Any, top_k: int = 10) -> pa.Table:
        """As `monolith.recommend` gives it, from the model as it is now."""
        return pa.concat_tables(recommend_with(self._learner.predictor, users, top_k))

    def evaluate(self, data: Any) -> Evaluation:
        """The figures and warnings of `fit`, for labelled data that is not trained."""
        return evaluate_with(self._learner.predictor, data)

    def _require_rows_to_freeze(self) -> None:
        started = self._warm_started
        filled = started.kept + started.imported if started else []
        for name, table in self._learner.schema.tables.items():
            if table.frozen and not self._snapshot and name not in filled:
                raise InputError(f"table {name!r} is frozen, but no `warm_start` gives it rows")

    def _warm_start(self, start: WarmStart) -> WarmStartResult:
        result = self._learner.warm_start(WarmStartPlan(start, self._learner.schema))
        for line in result.lines():
            _log.info("warm start, %s", line)
        return result

    @contextlib.contextmanager
    def _in_directory(self) -> Iterator[None]:
        """Locks the directory and watches its control files, unless an outer block does."""
        if self._sync_guard or not (directory := self._directory):
            yield
            return
        with (
            directory.exclusive() if self._coordinator.is_chief else contextlib.nullcontext(),
            SyncGuard(self._learner, directory, self._coordinator.on_rollback) as self._sync_guard,
        ):
            try:
                yield
            finally:
                self._sync_guard = None

    def _publish(self) -> None:
        """Starts sending rows to serving, if it is syncing. In a cluster the shards send them."""
        guard = self._sync_guard
        if guard and guard.sync and self._learner.store.is_local:
            self._publishing.enter_context(publishing(self._learner, guard.sync, guard.watch))

    def _load_latest(self) -> None:
        """Loads the latest snapshot, unless this trainer last saved or loaded that one."""
        if not (latest := self._directory and Snapshot.latest(self._directory)):
            return
        is_rolled_back = latest.rollbacks != self._learner.state.rollbacks
        if str(latest.folder) == str(self._snapshot) and not is_rolled_back:
            return
        interrupts_training = is_rolled_back and self._sync_guard is not None
        if interrupts_training:
            self._coordinator.before_rollback()
            self._publishing.close()
        self._learner.restore(latest)
        self._snapshot = latest.folder
        _log.info("going on from %s, at step %s", latest.folder, f"{self._learner.state.step:,}")
        if interrupts_training:
            self._publish()

    def _fit_and_save(
        self,
        data: Data,
        files: list[Location],
        stream: Stream | LogStream | None,
        report: str | os.PathLike | None,
    ) -> FitResult:
        learner, coordinator = self._learner, self._coordinator
        saves_to = self._directory if coordinator.is_chief else None
        if saves_to:
            learner.towers.export()  # One that cannot be saved must not cost the training.
        if not learner.state.step or learner.state.time_column:
            data = with_event_time(data, files)
        learner.use_data(data)
        with TrainingLoop(
            learner, coordinator, self._options, self._progress, saves_to, self._sync_guard
        ) as loop:
            if report and coordinator.is_chief:
                online = "Online: each batch is scored just before it is trained."
                loop.recorder = loop.enter_context(Recorder(report, learner, "training", online))
            fitting = Fitting(loop, data, stream, self._directory)
            try:
                fitting.run(files)
                return fitting.result(loop.saver.snapshot or self._snapshot, self._warm_started)
            except Interrupted:
                with contextlib.suppress(RolledBack):
                    loop.saver.save()
                if loop.saver.snapshot:
                    _log.info("saved %s", loop.saver.snapshot)
                raise
            finally:
                self._snapshot = loop.saver.snapshot or self._snapshot


def default_optimizer() -> keras.Optimizer:
    return keras.optimizers.Adam(0.001)


def _as_warm_start(start: WarmStart | str | os.PathLike | None) -> WarmStart | None:
    if isinstance(start, WarmStart):
        return start
    return WarmStart(os.fspath(start)) if start else None
