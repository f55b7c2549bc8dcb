"""The step of a model with state. It reads that first, and then has one pull and one push.

New state travels in the push, as the gradients of its tables. So it takes effect exactly once, and
a snapshot has it as of the same step as the weights.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from monolith.learner.retrieval.training import Lesson, RetrievalTraining
from monolith.learner.step import PreparedBatch, StepResult, TrainingStep
from monolith_features.batch import Batch
from monolith_features.id_mapper import NO_ID
from monolith_features.stateful.layouts import TOWER_ROWS
from monolith_features.stateful.memory import Memory
from monolith_features.stateful.records import State, Writes
from monolith_features.stateful.schema import StatefulSchema
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ps.client.store import Store
from monolith_ps.protocol.id_lists import IdList
from monolith_serving.retrieval.events import Events
from monolith_serving.retrieval.recommender import Recommender

_NO_WRITE = np.empty(0, np.int64), np.empty(0, np.float32)
_IDS, _COUNTS = tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.int32)


class StatefulStep:
    """It stands in for a `TrainingStep`. `ranking` is that of the label's tower, if any."""

    def __init__(
        self,
        schema: StatefulSchema,
        store: Store,
        ranking: TrainingStep | None,
        retrieval: RetrievalTraining | None,
        recommender: Callable[[], Recommender],
    ):
        self.is_compiled = False
        self._schema, self._store, self._memory = schema, store, Memory(schema)
        self._ranking, self._retrieval, self._recommender = ranking, retrieval, recommender
        self._state = State(schema.tables, (store.tables or store).read)
        self._dims = np.array([table.row_dim for table in schema.tables.values()])
        self._pooled = len(schema.pooled_tables) if ranking else 0
        lists = IdList(_IDS, _IDS, _COUNTS)
        self._pull = tf.function(store.pull, input_signature=[lists, _IDS, _IDS], autograph=False)
        self._push = tf.function(self._push_all, autograph=False, reduce_retracing=True)

    @property
    def has_start(self) -> bool:
        return not self._ranking or self._ranking.has_start

    def start_from(self, batch: Batch) -> None:
        if self._ranking:
            self._ranking.start_from(batch)

    def in_epoch(self, epoch: int) -> contextlib.AbstractContextManager:
        return self._ranking.in_epoch(epoch) if self._ranking else contextlib.nullcontext()

    def op_calls(self) -> None:
        """It is no single graph."""

    def prepare(self, batch: Batch) -> PreparedBatch:
        """Nothing can be made ahead, since all depends on the state."""
        return PreparedBatch(batch, batch.time)

    def run(self, prepared: PreparedBatch, times: Sequence[int], first_step: int) -> StepResult:
        started, inputs = time.perf_counter(), prepared.batch
        examples, ranked, lesson = inputs, None, None
        writes: Writes = {}
        if self._ranking:
            examples, writes = self._memory.advance(self._state, inputs)
            ranked = self._ranking.prepare(examples)
        if self._retrieval:
            events = Events.of(self._schema, inputs)
            events = events.only(events.items != NO_ID)  # A forgotten item's.
            if not times:  # A topic's examples have times, even for a model that has none.
                events = events._replace(times=np.zeros_like(events.times))
            lesson = self._retrieval.prepare(self._state, self._recommender, events, first_step)
            writes |= lesson.writes | {TOWER_ROWS: (lesson.ids, _NO_WRITE[1])}
        ids = self._ids_of(ranked, writes)
        stamps = [started]  # Reading state counts as the pull, and pooling as the tower.

        def step() -> np.ndarray:
            moment = (tf.constant(own, tf.int64) for own in (list(times), [first_step]))
            rows = view(self._pull(IdList._make(map(as_tensor, ids)), *moment))
            stamps.extend([time.perf_counter()] * 2)
            logits, gradients, dense = self._learn(rows, ids, ranked, lesson, writes, len(inputs))
            stamps.extend([time.perf_counter()] * 2)
            count = tf.constant([len(inputs)], tf.int64)
            self._push(
                as_tensor(ids.ids), as_tensor(ids.splits), as_tensor(gradients), dense, count
            )
            return logits

        logits = self._store.run(step)
        self.is_compiled = True
        seconds = np.diff([*stamps, time.perf_counter()])
        lists = lesson.trial.metrics if lesson else None
        return StepResult(examples, logits[: len(inputs)], seconds, len(ids.ids), lists)

    def _ids_of(self, ranked: PreparedBatch | None, writes: Writes) -> IdList:
        """The label's tables come first."""
        own = [writes.get(name, _NO_WRITE)[0] for name in list(self._schema.tables)[self._pooled :]]
        ids, sizes = np.concatenate([_NO_WRITE[0], *own]), list(map(len, own))
        counts = np.ones(len(ids), np.int32)
        if ranked and (lookup := ranked.lookup):
            ids, counts = np.append(lookup.ids, ids), np.append(lookup.counts, counts)
            sizes = [*np.diff(lookup.splits), *sizes]
        return IdList(ids, np.cumsum([0, *sizes]), counts)

    def _learn(
        self,
        rows: np.ndarray,
        ids: IdList,
        ranked: PreparedBatch | None,
        lesson: Lesson | None,
        writes: Writes,
        examples: int,
    ) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """The logits, and the gradients of all rows and of all weights."""
        names, ends = list(self._schema.tables), np.cumsum([0, *np.diff(ids.splits) * self._dims])
        logits, pooled = np.empty((examples, 0), np.float32), _NO_WRITE[1]
        dense: list[Any] = []
        if self._retrieval and lesson:
            own = slice(*ends[names.index(TOWER_ROWS) :][:2])
            gradients, dense, vectors = self._retrieval.learn(lesson, rows[own])
            writes = writes | vectors | {TOWER_ROWS: (lesson.ids, gradients)}
        if self._ranking and ranked:
            logits, pooled, more = self._ranking.gradients(ranked, rows[: ends[self._pooled]])
            dense += more
        values = [writes.get(name, _NO_WRITE)[1] for name in names[self._pooled :]]
        return logits, np.concatenate([pooled, *values]), dense

    def _push_all(self, ids: Any, splits: Any, gradients: Any, dense: list, examples: Any) -> None:
        self._store.push(IdList(ids, splits, ()), gradients, dense, examples)
