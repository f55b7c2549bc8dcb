"""One version of a model in a ranker: from raw inputs to scores, with none of the user's code."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from monolith_features import raw
from monolith_features.plan import Plan
from monolith_features.pooling import LOOKUP_SPEC, Lookup, Pooling
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ops.tf.calls import unchecked
from monolith_ps.snapshot.reader import TOWER, Snapshot
from monolith_serving.ranker import candidates
from monolith_serving.ranker.admission import SMALL_VALUES, SMALL_VECTOR_BYTES, Enlarge
from monolith_serving.ranker.batching import Batcher
from monolith_serving.ranker.metrics import RequestMetrics
from monolith_serving.ranker.remote_parameters import RemoteParameters
from monolith_serving.replica.follower import Follower
from monolith_serving.scoring.description import schema_of
from monolith_serving.scoring.outputs import Outputs
from monolith_serving.scoring.tower_graph import WeightTensors, load_tower


class ServedModel:
    """Two graph calls a request, with the lookup of the distinct ids between them."""

    def __init__(self, snapshot: Snapshot, connect: Callable[[], Follower | RemoteParameters]):
        described = snapshot.state.model
        schema = schema_of(described)
        self.plan = Plan(schema, max_values=SMALL_VALUES)
        self._outputs = Outputs(described)
        self.outputs = self._outputs.names
        self._pooling = Pooling(schema)
        self._row_bytes = 4 * np.array([table.row_dim for table in schema.tables.values()])
        self._metrics = RequestMetrics(described.name, self.plan.columns)
        self._prepare = unchecked(self._preparing(self.plan).get_concrete_function())
        # Only running the transforms shows how many values they make.
        self._prepare_large = self._preparing(Plan(schema, max_values=candidates.MAX_VALUES))
        self._batcher = Batcher(self._score)
        self._tower_fingerprint = 0
        self._tensors = WeightTensors()
        self.follow_tower(snapshot)
        self.parameters = connect()

    def follow_tower(self, snapshot: Snapshot) -> None:
        """A trainer that starts again exports its tower anew, perhaps in another precision."""
        if (fingerprint := snapshot.fingerprint(TOWER)) == self._tower_fingerprint:
            return
        tower: Any = load_tower(snapshot.read(TOWER))

        def logits(rows: tf.Tensor, lookup: Lookup, dense: tf.Tensor, weights: list) -> tf.Tensor:
            return tower(self._pooling.forward(rows, lookup), dense, weights)

        specs = tf.TensorSpec([None]), LOOKUP_SPEC, *tower.input_signature[1:]
        finish = unchecked(tf.function(logits, autograph=False).get_concrete_function(*specs))
        # TensorFlow optimizes a graph at its first call, which no request should wait for.
        lookup, dense = self._prepared(dict.fromkeys(self.plan.columns, pa.nulls(1)), lambda: None)
        weights = [tf.zeros(spec.shape, spec.dtype) for spec in tower.input_signature[2]]
        finish(tf.zeros([0]), lookup, dense, weights)
        self._tower, self._finish, self._tower_fingerprint = tower, finish, fingerprint

    @property
    def is_ready(self) -> bool:
        return self.parameters.is_ready

    @property
    def outage(self) -> str | None:
        """Why its rows cannot be had now, if they cannot."""
        return self.parameters.outage

    def close(self) -> None:
        self.parameters.close()

    def scores(
        self, inputs: Mapping[str, pa.Array], count: int, deadline: float, enlarge: Enlarge
    ) -> np.ndarray:
        """[count, tasks], from inputs that have `count` values or one."""
        if not count:
            return np.zeros((0, len(self.outputs)), np.float32)
        columns = candidates.spread(inputs, self.plan.columns, count, enlarge)
        scores = self._batcher.scores(columns, count, deadline, enlarge)
        self._metrics.add(inputs, scores)
        return scores

    def _score(
        self, columns: Mapping[str, pa.Array], count: int, deadline: float, enlarge: Enlarge
    ) -> np.ndarray:
        if 4 * count * (self._pooling.width + sum(self._pooling.dense_dims)) > SMALL_VECTOR_BYTES:
            enlarge()
        lookup, dense = self._prepared(columns, enlarge)
        splits = view(lookup.splits)
        if (size := np.diff(splits) @ self._row_bytes) > candidates.MAX_ROW_BYTES:
            limit = f"{candidates.MAX_ROW_BYTES >> 20} MiB"
            raise candidates.invalid(f"the rows of the request's ids come to over {limit}")
        if size > SMALL_VECTOR_BYTES:
            enlarge()
        rows = as_tensor(self.parameters.read(view(lookup.ids), splits, deadline))
        weights = self._tensors.of(self.parameters.weights.arrays)
        (logits,) = self._finish(rows, lookup, dense, weights)
        return self._outputs.scores(view(logits))

    def _prepared(
        self, columns: Mapping[str, pa.Array], enlarge: Enlarge
    ) -> tuple[Lookup, tf.Tensor]:
        try:
            *lookup, dense, problems = self._transformed(self.plan.pack(columns), enlarge)
        except tf.errors.InvalidArgumentError:
            largest = max(columns, key=lambda name: columns[name].nbytes)
            raise candidates.invalid(
                f"the request's lists and crosses come to over {candidates.MAX_VALUES:,} values; "
                f"the largest is {candidates.named(largest)}"
            ) from None
        if problem := next(self.plan.explain(view(problems)), None):
            row, column, cause = problem
            value = repr(_as_text(columns[column][row].as_py()))[:60]
            raise candidates.invalid(
                f"{candidates.named(column)}, candidate {row}: {value} {cause}"
            )
        return Lookup(*lookup), dense

    def _transformed(self, packed: raw.RawColumns, enlarge: Enlarge) -> tuple:
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            return self._prepare(packed)
        enlarge()
        return self._prepare_large(packed)

    def _preparing(self, plan: Plan) -> Any:
        def transform_and_dedup(columns: raw.RawColumns) -> tuple:
            ids, id_weights, lengths, dense, problems = plan.transform(columns)
            return *self._pooling.dedup(ids, id_weights, lengths), dense, problems

        return tf.function(transform_and_dedup, input_signature=[raw.RAW_SPEC], autograph=False)


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_text, value[:20]))
    return value.decode(errors="replace") if isinstance(value, bytes) else value
