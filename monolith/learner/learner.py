"""A model with all its parameters and state. It learns a batch at a time, and can be saved."""

import dataclasses
import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np
import pyarrow as pa

from monolith.data.source import Data
from monolith.inference.prediction import Predictor
from monolith.learner.compatibility import require_same_model
from monolith.learner.forgotten_ids import ForgottenIds
from monolith.learner.options import TrainOptions
from monolith.learner.outliers import find_outliers
from monolith.learner.setup import describe_setup
from monolith.learner.stateful_step import StatefulStep
from monolith.learner.step import PreparedBatch, StepResult, TrainingStep
from monolith.learner.towers import Towers
from monolith.models.two_tower import TwoTower
from monolith.tower.keras_checks import warn_of_unused_optimizer_settings
from monolith.tower.losses import Losses
from monolith.warm_start.plan import WarmStartPlan, WarmStartResult
from monolith_base import telemetry
from monolith_base.errors import Diverged, InputError
from monolith_base.files import Location
from monolith_base.settings import to_plain
from monolith_features.attributes import Attributes
from monolith_features.batch import Batch
from monolith_features.label import Label
from monolith_features.schema import Schema
from monolith_features.stateful.layouts import VECTORS_NAME
from monolith_features.stateful.plan import plan_for
from monolith_features.stateful.schema import StatefulSchema, with_state
from monolith_ps.client.store import Store
from monolith_ps.control.records import Forgetting
from monolith_ps.shard.dense import DenseVariables
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.description import (
    ModelDescription,
    OptimizerDescription,
)
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.snapshot.manifest import write_parts
from monolith_ps.snapshot.reader import ATTRIBUTES, DENSE, Snapshot
from monolith_ps.snapshot.removals import removal_chunk
from monolith_ps.snapshot.state import RunState, SavedState
from monolith_ps.snapshot.writer import commit, new_snapshot
from monolith_serving.retrieval.recommender import Recommender
from monolith_serving.retrieval.retriever import score_by
from monolith_serving.scoring.description import describe_schema
from monolith_serving.scoring.outputs import Outputs
from monolith_serving.scoring.scorer import Scorer

# Enough to hide what a call from Python costs.
_EXAMPLES_AT_ONCE, _MAX_STEPS_AT_ONCE = 8192, 32
# Examples times features. Wide steps gain more from the pipeline, which prepares one at a time.
_MAX_CELLS_AT_ONCE = 2**19
# Only within a call can a pull be made ahead.
_STEPS_TO_PULL_AHEAD = 8


OpenStore = Callable[[Schema, DenseVariables, int], Store]  # The last is the seed.


class Learner:
    """In a cluster every worker walks the same steps and keeps the same position, but trains only
    its share of each step. So one step number says how far any of them has got."""

    def __init__(
        self,
        *,
        name: str,
        version: int,
        schema: Schema,
        model: keras.Layer | None,
        tasks: Mapping[str, Label],
        optimizer: keras.Optimizer,
        losses: Losses,
        options: TrainOptions,
        open_store: OpenStore,
        attributes: Attributes,
        two_towers: TwoTower,
    ):
        self.schema = schema
        self.tasks = tasks
        self.state = RunState()
        self.group = options.group_in(schema) if tasks else None
        self.attributes = attributes
        self.plan = plan_for(schema, attributes)
        inputs = schema.inputs if isinstance(schema, StatefulSchema) else schema
        self.empty_batch = Batch.empty(len(inputs.sparse), sum(inputs.dense_dims), len(tasks))
        self._inputs, self._forgotten = inputs, ForgottenIds(inputs)
        self.towers = Towers(schema, attributes, model, two_towers, tasks, losses, options)
        self.tower, retrieval = self.towers.ranking, self.towers.retrieval
        warn_of_unused_optimizer_settings(optimizer)
        variables = self.towers.variables
        self.dense = DenseVariables(variables, optimizer, self.towers.estimators)
        self.store = open_store(schema, self.dense, options.seed)
        self.batch_size = options.batch_size
        self.step_size = options.batch_size * self.store.workers
        self._options, self.step = options, self._new_step(options)
        graph = self.tower.graph if self.tower else None
        self.scorer = Scorer(schema, self.store, graph, lambda: variables)
        self._has_new_attributes = False  # They need a step, or no snapshot would take them.
        self._stepping = threading.Lock()
        self._evicting_by_time: list[str] = []
        self._remembers_until = 0  # The event time of any state that a warm start has brought.
        self._ttls = {name: table.ttl for name, table in schema.tables.items() if table.ttl}
        self.description = ModelDescription(
            name=name,
            version=version,
            schema=describe_schema(schema),
            labels=to_plain(tasks),
            tasks=list(tasks),
            tower=self.towers.describe_ranking(),
            retrieval=self.towers.describe_retrieval(),
            optimizer=OptimizerDescription(type(optimizer).__name__, len(optimizer.variables)),
            calibrated=bool(options.calibrate),
            setup=describe_setup(model, optimizer, options, losses),
        )
        self._retriever = retrieval and retrieval.retriever(
            score_by(self.plan, self.scorer, Outputs(self.description)) if tasks else None
        )

    @property
    def identity(self) -> ModelIdentity:
        return ModelIdentity.of_run(self.state.run, self.description)

    @property
    def predictor(self) -> Predictor:
        recommender = self.recommender if self._retriever else None
        return Predictor(self.plan, self.scorer, self.description, self.state.data, recommender)

    def recommender(self) -> Recommender:
        """Of the model as it is now."""
        assert self._retriever and self.towers.retrieval
        read = (self.store.tables or self.store).read
        return self._retriever.over(read, self.towers.retrieval.index.nearest)

    @property
    def steps_at_once(self) -> int:
        """How many steps one call may run. A rollback's skips come between steps."""
        if self.state.skip or with_state(self.schema):
            return 1
        examples = min(_EXAMPLES_AT_ONCE, _MAX_CELLS_AT_ONCE // len(self.schema.features))
        fewest = _STEPS_TO_PULL_AHEAD if self.store.pulls_ahead else 1
        return int(np.clip(examples // self.batch_size, fewest, _MAX_STEPS_AT_ONCE))

    def weights(self) -> dict[str, np.ndarray]:
        """The tower's, from between two steps. Any thread may ask."""
        with self._stepping:
            return self.dense.weights()

    def use_data(self, data: Data) -> None:
        """Call before learning from data that is read with these settings."""
        if self._ttls and not data.time:
            table = next(iter(self._ttls))
            raise InputError(f"table {table!r} has a ttl, which needs event times: set data.time")
        fading = [name for name, feature in self.schema.features.items() if feature.half_life]
        if fading and self.tasks and not data.time:
            raise InputError(f"feature {fading[0]!r} has a half_life, so it needs data.time")
        if self._evicting_by_time and not data.time:
            raise InputError(
                f"table {self._evicting_by_time[0]!r} keeps rows with event times, which "
                "`max_rows` would prefer to all new ones: set data.time"
            )
        if self.state.step and bool(self.state.time_column) != bool(data.time):
            raise InputError(
                f"data.time is {data.time!r}, but the model was trained with "
                f"{self.state.time_column!r}; its rows' last-seen times would be meaningless"
            )
        self.state.data = to_plain(dataclasses.replace(data, path=None))

    def learn(self, prepared: PreparedBatch) -> StepResult | None:
        """Returns None if its steps are skipped, or were done before."""
        state, first = self.state, self.state.step + 1
        is_empty = not len(prepared.times) and not self.store.is_synchronous
        if is_empty or (state.skip and state.step < state.skip.until_step):
            self.jump_to(first)
            return None
        self._require_newer_than_state(prepared.times)
        self._has_new_attributes = False
        if len(places := self._forgotten.places_in(prepared.batch)):
            rest = prepared.batch.without_ids(places)
            prepared = self.step.prepare(rest)._replace(times=prepared.times)
        times, scans = self._advance_clock(prepared)
        state.step += prepared.steps
        state.examples += len(prepared.times)
        if done := int(np.clip(self.store.first_step - first, 0, prepared.steps)):
            self.store.skip_to(first + done - 1)
        results = []
        cuts = sorted({done, prepared.steps, *(step for step in scans if step > done)})
        for start, stop in itertools.pairwise(cuts):
            if start in scans:
                self.store.expire(scans[start])
            with self._stepping:
                own = prepared.only(start, stop)
                results.append(self.step.run(own, times[start:stop], first + start))
        if not results:
            return None
        learned = StepResult.concat(results)
        if not np.isfinite(learned.logits).all():
            raise Diverged.by_step(state.step)
        telemetry.STEP.set(state.step)
        telemetry.EXAMPLES.inc(len(learned.batch))
        return learned

    def take_in_attributes(self) -> bool:
        """Takes a step with no examples, if the attribute files still need one."""
        if not (self._has_new_attributes or self.towers.is_announcing):
            return False
        self._has_new_attributes = False
        if self.towers.is_announcing:
            self.state.step += 1
            self._run_empty_steps(self.empty_batch)
        else:
            self.jump_to(self.state.step + 1)
        return True

    def prepare_for_events(self) -> None:
        """They come a few at a time. Rows learn from each at once, but steps on so few would shake
        the towers, which wait for a full batch. It compiles now, so that no event must wait."""
        if not self.dense.accumulates:
            self.dense.accumulate(self.batch_size)
            self.step = self._new_step(self._options)
        self.plan.batch_of(dict.fromkeys(self.plan.required, pa.nulls(0)))
        if not self.towers.is_announcing:
            before = self.dense.state()
            self._run_empty_steps(self.empty_batch)
            if self.steps_at_once > 1:
                self._run_empty_steps(self.empty_batch.padded(2 * self.batch_size))
            self.dense.load_state(before)

    def forget(self, records: Sequence[Forgetting]) -> bool:
        """Takes all of the run's, and returns whether any is new. Shards remove their own rows."""
        if len(records) != self._forgotten.records:
            self._forgotten = ForgottenIds(self._inputs, records)
            if self.towers.retrieval:
                self.towers.retrieval.forgotten_items = _items_of(records)
        if not (new := records[self.state.forgotten :]):
            return False
        if self.store.tables:
            self.store.tables.remove(removal_chunk(new, self.identity.dims))
        if self.towers.retrieval:
            self.towers.retrieval.index.remove(_items_of(new))
        self.state.forgotten = len(records)
        return True

    def without_outliers(self, prepared: PreparedBatch) -> tuple[PreparedBatch, np.ndarray]:
        """And their places in its batch."""
        batch = prepared.batch
        if len(outliers := find_outliers(batch, self.scorer, self.tasks)):
            rest = batch.take(np.delete(np.arange(len(batch)), outliers))
            prepared = self.step.prepare(rest)._replace(times=prepared.times)
        return prepared, outliers

    def jump_to(self, step: int) -> None:
        """Passes over the steps up to this one."""
        if step > self.state.step:
            self.state.step = step
            self.store.skip_to(step)

    def save(self, directory: Location, keep: int, state: RunState | None = None) -> Location:
        """To save while training goes on, pass a copy of the `state` from between two steps."""
        state, started = state or self.state, time.time()
        state.is_announcing = self.towers.is_announcing
        fixed = self.towers.export() | self._attribute_parts()
        with new_snapshot(directory, keep) as folder:
            parts, shards, base = self.store.write_parts(directory, folder, state.step)
            parts |= write_parts(folder, {name: [data].__iter__ for name, data in fixed.items()})
            tables = self.store.stats()
            saved = SavedState(**dict(state), model=self.description, tables=tables, time=started)
            commit(folder, saved, parts, shards, base)
        telemetry.SNAPSHOT_TIME.set_to_current_time()
        return folder

    def restore(self, snapshot: Snapshot) -> None:
        require_same_model(snapshot, self.description)
        dense = named_tensors.decode(snapshot.read(DENSE))
        self.towers.restore(snapshot, list(named_tensors.of_tower(dense).values()))
        self.store.restore(snapshot, dense)
        parts = self._attribute_parts()
        self._has_new_attributes = any(snapshot.read(name) != data for name, data in parts.items())
        self.state = snapshot.run_state()

    def warm_start(self, plan: WarmStartPlan) -> WarmStartResult:
        result = plan.result(self.description)
        if result.kept_tower:
            self.towers.load_weights(plan.tower_weights())
        if self.towers.retrieval:
            self.towers.retrieval.load_index(plan.kept_pages(VECTORS_NAME))
        if self.store.tables is not None:  # In a cluster each shard loads its own.
            plan.load_rows(self.store.tables)
        self._evicting_by_time = plan.evicting_by_time()
        self._remembers_until = plan.state_time()
        return result

    def _new_step(self, options: TrainOptions) -> TrainingStep | StatefulStep:
        tower, step = self.towers.ranking, None
        if tower:
            xla = options.xla and tower.supports_xla
            step = TrainingStep(tower.pooling, tower, self.store, options.batch_size, xla)
        if schema := with_state(self.schema):
            return StatefulStep(schema, self.store, step, self.towers.retrieval, self.recommender)
        assert step
        return step

    def _run_empty_steps(self, batch: Batch) -> None:
        """The batch has no ids."""
        prepared = self.step.prepare(batch)
        times = [self.state.clock.now] * prepared.steps if self.state.time_column else []
        with self._stepping:
            self.step.run(prepared, times, self.state.step)

    def _require_newer_than_state(self, times: np.ndarray) -> None:
        until = self._remembers_until if self.state.time_column else 0
        if until and np.median(times) < until:
            raise InputError(
                "the warm start's histories and counts already hold later examples than these, "
                "which would then see their own future. Give only newer data, or no warm_start.path"
            )
        self._remembers_until = 0

    def _attribute_parts(self) -> dict[str, bytes]:
        return {ATTRIBUTES[side]: table.encoded for side, table in self.attributes.items()}

    def _advance_clock(self, prepared: PreparedBatch) -> tuple[list[int], dict[int, int]]:
        """The time of each step, if there are times. And before which rows expire, by what time."""
        clock, ttl = self.state.clock, min(self._ttls.values(), default=0)
        times, scans = [], {}
        if self.state.time_column and len(prepared.times):
            for step, own in enumerate(prepared.times.reshape(prepared.steps, -1)):
                times.append(clock.advance(own, ttl))
                if ttl and clock.take_scan(ttl):
                    scans[step] = clock.now
        return times, scans


def _items_of(records: Sequence[Forgetting]) -> np.ndarray:
    return np.array([id_ for own in records for id_ in own.rows.get(VECTORS_NAME, ())], np.int64)
