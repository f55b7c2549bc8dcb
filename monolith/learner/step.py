"""The one training step: pull rows, pool, run the tower, push gradients."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from monolith.quality.lists import ListMetrics
from monolith.tower.losses import Targets
from monolith.tower.tower import Tower
from monolith_features.batch import Batch
from monolith_features.pooling import LOOKUP_SPEC, Lookup, Pooling
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ps.client.store import Lookahead, Store
from monolith_ps.protocol.id_lists import IdList

PHASES = ("pull", "pool", "tower", "unpool", "push")


class PreparedBatch(NamedTuple):
    """All that a step needs and that does not depend on the model, so it can be made ahead.

    It may instead hold several full steps, which have no lookup yet.
    """

    batch: Batch
    times: np.ndarray  # Of all the examples that this worker knows the steps to have.
    steps: int = 1
    lookup: Lookup | None = None
    dense: tf.Tensor = None
    targets: Targets | None = None

    def only(self, start: int, stop: int) -> "PreparedBatch":
        """Those of its steps."""
        if stop - start == self.steps:
            return self
        size = len(self.batch) // self.steps
        times = self.times.reshape(self.steps, -1)[start:stop].ravel()
        return PreparedBatch(self.batch[start * size : stop * size], times, stop - start)


class StepResult(NamedTuple):
    batch: Batch
    logits: np.ndarray  # From before the update.
    seconds: np.ndarray  # Of each of the PHASES.
    distinct_ids: int
    lists: ListMetrics | None = None  # Of a model that recommends, likewise.

    @staticmethod
    def concat(results: Sequence["StepResult"]) -> "StepResult":
        if len(results) == 1:
            return results[0]
        batches, logits, seconds, distinct, _ = zip(*results, strict=True)
        return StepResult(
            Batch.concat(batches), np.concatenate(logits), np.sum(seconds, axis=0), sum(distinct)
        )


class TrainingStep:
    """Every batch is padded to one size with examples of no weight, so XLA compiles once."""

    def __init__(self, pooling: Pooling, tower: Tower, store: Store, batch_size: int, xla: bool):
        self.is_compiled = False
        self._pooling = pooling
        self._tower = tower
        self._store = store
        self._batch_size = batch_size
        self.has_start = False
        self._first_logits = tf.zeros([len(tower.tasks)])
        self._is_repeat = tf.Variable(False)
        self.tower_gradients = tf.function(
            self._tower_gradients, jit_compile=xla, autograph=tower.needs_autograph
        )
        self._graph: Any = None
        self._loop: Any = None
        self._from_rows: Any = None

    def start_from(self, batch: Batch) -> None:
        """An untrained calibrator begins at the base rates of the first batch that this gets."""
        if not self.has_start and len(batch):
            self._first_logits = tf.constant(self._tower.objective.best_constants(batch))
            self.has_start = True

    @contextlib.contextmanager
    def in_epoch(self, epoch: int) -> Iterator[None]:
        """After epoch 0 the calibrator stays as it is: scores of examples that were trained before
        are too good, and it would take them for a reason to be more confident."""
        self._is_repeat.assign(epoch > 0)
        try:
            yield
        finally:
            self._is_repeat.assign(False)

    def prepare(self, batch: Batch) -> PreparedBatch:
        if len(batch) > self._batch_size:
            return PreparedBatch(batch, batch.time, len(batch) // self._batch_size)
        full, lookup = batch, self._dedup(batch)
        if len(batch) < self._batch_size:
            # Repeats add no id, and must not count towards admission.
            full = batch.padded(self._batch_size)
            lookup = self._dedup(full)._replace(counts=lookup.counts)
        return PreparedBatch(
            batch,
            batch.time,
            lookup=lookup,
            dense=tf.constant(full.dense),
            targets=Targets._make(map(tf.constant, Targets.of(full))),
        )

    def run(self, prepared: PreparedBatch, times: Sequence[int], first_step: int) -> StepResult:
        """`times` has the clock of each step, or is empty."""
        batch, steps = prepared.batch, first_step + np.arange(prepared.steps)
        columns = [np.full_like(steps, len(batch) // prepared.steps), steps]
        moments = np.column_stack([*columns, times] if times else columns)
        if prepared.lookup is None:
            logits, stamps, distinct = self._store.run(lambda: self._run_several(batch, moments))
        else:
            logits, stamps = self._store.run(lambda: self._run_one(prepared, moments[0]))
            distinct = prepared.lookup.ids.shape[0]
        self.is_compiled = True
        return StepResult(
            batch, logits.numpy()[: len(batch)], np.diff(stamps.numpy()), int(distinct)
        )

    def gradients(
        self, prepared: PreparedBatch, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[tf.Tensor]]:
        """For a caller that pulls and pushes: the logits, and the rows' and weights' gradients."""
        examples = tf.constant([len(prepared.batch)], tf.int64)
        inputs = prepared.dense, prepared.targets, self._first_logits, examples
        if self._from_rows is None:
            self._from_rows = tf.function(self._gradients, autograph=False).get_concrete_function(
                tf.TensorSpec([None]), LOOKUP_SPEC, *inputs
            )
        logits, of_rows, of_weights = self._from_rows(as_tensor(rows), prepared.lookup, *inputs)
        return view(logits), view(of_rows), of_weights

    def op_calls(self) -> int | None:
        """Calls of Monolith's own ops in a step that has run as one graph."""
        if self._graph is None or not self._store.is_local:
            return None
        return sum(op.type.startswith("Monolith") for op in self._graph.graph.get_operations())

    def _dedup(self, batch: Batch) -> Lookup:
        return self._pooling.dedup(batch.ids, batch.id_weights, batch.lengths)

    def _run_one(self, prepared: PreparedBatch, moment: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = prepared.dense, prepared.targets, self._first_logits
        if self._graph is None:
            self._graph = tf.function(self._step, autograph=False).get_concrete_function(
                LOOKUP_SPEC, *inputs, tf.TensorSpec([None], tf.int64), None
            )
        return self._graph(prepared.lookup, *inputs, tf.constant(moment), None)

    def _run_several(self, batch: Batch, moments: np.ndarray) -> tuple:
        def by_step(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(moments), self._batch_size, array.shape[1])

        lengths = by_step(batch.lengths)
        bounds = np.concatenate([[0], np.cumsum(lengths.sum(axis=(1, 2)))])
        arrays = lengths, by_step(batch.dense), Targets._make(map(by_step, Targets.of(batch)))
        given = batch.ids, batch.id_weights, bounds, *arrays, moments[:, :2], moments[:, 2:].ravel()
        inputs = tf.nest.map_structure(as_tensor, given)
        # The ops of a step follow one another, so handing them between threads only costs.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            if self._loop is None:  # For any number of steps.
                specs = tf.nest.map_structure(_with_any_length, inputs)
                loop = tf.function(self._steps, autograph=False)
                self._loop = loop.get_concrete_function(*specs, self._first_logits)
            return self._loop(*inputs, self._first_logits)

    def _steps(
        self,
        ids: tf.Tensor,
        id_weights: tf.Tensor,
        bounds: tf.Tensor,
        lengths: tf.Tensor,
        dense: tf.Tensor,
        targets: Targets,
        moments: tf.Tensor,
        times: tf.Tensor,
        first_logits: tf.Tensor,
    ) -> tuple:
        count = tf.shape(moments)[0]

        def lookup_of(n: tf.Tensor) -> Lookup:
            """Past the last step it is empty."""
            own = slice(bounds[n], bounds[tf.minimum(n + 1, count)])
            own_lengths = tf.reshape(lengths[n : n + 1], [-1, lengths.shape[2]])
            return self._pooling.dedup(ids[own], id_weights[own], own_lengths)

        def step(
            n: tf.Tensor, lookup: Lookup, logits: tf.TensorArray, sums: Any, distinct: Any
        ) -> tuple:
            upcoming = lookup_of(n + 1)
            ahead = Lookahead(_ids_of(upcoming), times[n + 1 : n + 2])
            moment = tf.concat([moments[n], times[n : n + 1]], axis=0)
            rest = dense[n], Targets._make(part[n] for part in targets), first_logits, moment
            scored, stamps = self._step(lookup, *rest, ahead)
            sums += stamps - stamps[0]
            return n + 1, upcoming, logits.write(n, scored), sums, distinct + tf.size(lookup.ids)

        totals = tf.TensorArray(tf.float32, count), tf.zeros(len(PHASES) + 1, tf.float64), 0
        _, _, logits, sums, distinct = tf.while_loop(
            lambda n, *_: n < count, step, (0, lookup_of(0), *totals), parallel_iterations=1
        )
        return logits.concat(), sums, distinct

    def _step(
        self,
        lookup: Lookup,
        dense: tf.Tensor,
        targets: Targets,
        first_logits: tf.Tensor,
        moment: tf.Tensor,
        ahead: Lookahead | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        examples, step, time = tf.split(moment, [1, 1, -1])
        stamps = [tf.timestamp()]

        def timed(phase: Any, *inputs: Any) -> Any:
            graph = tf.compat.v1.get_default_graph()
            first = len(graph.get_operations())
            with tf.control_dependencies(stamps[-1:]):
                result = phase(*inputs)
            with tf.control_dependencies(graph.get_operations()[first:]):
                stamps.append(tf.timestamp())
            return result

        rows = timed(self._store.pull, _ids_of(lookup), time, step, ahead)
        pooled = timed(self._pooling.forward, rows, lookup)
        pooled = tf.ensure_shape(pooled, [self._batch_size, None])
        logits, pooled_gradients, dense_gradients = timed(
            self.tower_gradients, pooled, dense, targets, first_logits, examples
        )
        row_gradients = timed(self._pooling.backward, pooled_gradients, lookup)
        timed(self._store.push, _ids_of(lookup), row_gradients, dense_gradients, examples)
        return logits, tf.stack(stamps)

    def _gradients(self, rows: tf.Tensor, lookup: Lookup, *rest: Any) -> tuple:
        pooled = tf.ensure_shape(self._pooling.forward(rows, lookup), [self._batch_size, None])
        logits, of_pooled, of_weights = self.tower_gradients(pooled, *rest)
        return logits, self._pooling.backward(of_pooled, lookup), of_weights

    def _tower_gradients(
        self,
        pooled: tf.Tensor,
        dense: tf.Tensor,
        targets: Targets,
        first_logits: tf.Tensor,
        examples: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
        """Rows get the gradient of the summed loss, since each is in few examples and a mean would
        starve it. Dense weights get that of the mean, which Keras optimizers are tuned for."""
        tower, count = self._tower, tf.maximum(tf.cast(examples[0], tf.float32), 1.0)
        with tf.GradientTape() as tape:
            tape.watch(pooled)
            logits, terms, correction = tower.forward(pooled, dense, True, first_logits)
            penalty = sum(tf.cast(tf.reduce_sum(loss), tf.float32) for loss in tower.model.losses)
            summed = tower.objective.total(logits, targets) + penalty * count
        sources = [logits, pooled, *(v.value for v in tower.model.trainable_variables)]
        slopes, for_pooled, *sums = tape.gradient(summed, sources, unconnected_gradients="zero")
        means = [tf.convert_to_tensor(gradient) / count for gradient in sums]
        if tower.scaler:
            is_real = tf.range(self._batch_size, dtype=tf.int64)[:, None] < examples
            means.append(tower.scaler.statistics(dense, tf.cast(is_real, tf.float32) / count))
        if tower.calibrator:
            curvatures = tower.objective.curvatures(logits, targets, slopes) / count
            slopes = tf.where(self._is_repeat, 0.0, slopes) / count
            means.append(tower.calibrator.statistics(terms, correction, slopes, curvatures))
        return tower.objective.in_label_units(logits), for_pooled, means


def _ids_of(lookup: Lookup) -> IdList:
    return IdList(lookup.ids, lookup.splits, lookup.counts)


def _with_any_length(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype)
