"""Runs all features' transforms in a few op calls, whatever the number of features."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import tensorflow as tf

from monolith_features.batch import Batch
from monolith_features.chains import ORDER, Chains, Step
from monolith_features.raw import RAW_SPEC, RawColumns, from_arrow
from monolith_features.schema import Schema
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ops.tf.calls import unchecked
from monolith_ops.tf.library import ops

# By the numbers of Cause in ops/kernels/columns.h.
_CAUSES = (
    "",
    "is not a number",
    "is a float too large to be an exact id; store ids as integers or text",
    "does not have one weight for each id of the feature {feature!r}",
    "has too many combinations in the cross {feature!r}; the limit is 65,536",
    "has several values, but the dense feature {feature!r} takes one",
    "does not have the `dim` values of the dense feature {feature!r}",
)


class Transformed(NamedTuple):
    """The fields of a `Batch` that come from features, and the rows that are bad."""

    ids: Any
    id_weights: Any
    lengths: Any
    dense: Any
    problems: Any  # [(step, row, cause)]


class Problem(NamedTuple):
    row: int
    column: str
    cause: str


class Plan:
    """One op call for each kind of transform at each depth of crossing.

    `fuse=False` makes one call for each step instead, to measure what fusion gains. A call that
    would make over `max_values` fails instead.

    Data must have its `required` columns, and may have the `optional`. A request may have `inputs`.
    """

    def __init__(self, schema: Schema, fuse: bool = True, max_values: int = 2**31 - 1):
        self.columns = self.required = self.inputs = schema.columns()
        self.optional: list[str] = []
        self.user_feature: int | None = None  # Its place in a batch, to learn to recommend.
        self.id_version = schema.id_version
        self._max_values = max_values
        self._schema = schema
        with tf.init_scope():
            self._chains = Chains(schema)

        def stage(step: Step) -> tuple[int, int]:
            return step.depth, ORDER.index(step.kind)

        steps = sorted((s for s in self._chains.steps if s.kind != "column"), key=stage)
        fused = [list(group) for _, group in itertools.groupby(steps, stage)]
        self._calls = fused if fuse else [[step] for step in steps]
        self._dense = [self._chains.values[name] for name in schema.dense]
        self._column_numbers = {column: c for c, column in enumerate(self.columns)}
        parsed = [(step.kind, step.column) for step in steps if step.inputs[0].kind == "column"]
        self.id_columns = {column for kind, column in parsed if kind == "id"}
        self.number_columns = {column for kind, column in parsed if kind == "number"}
        self.has_only_ids = all(f.keeps_ids and not f.split for f in schema.features.values())
        self.has_only_ids &= not self.number_columns
        self.dense_columns = [  # One for each of a batch's dense values.
            schema.column_of(name)
            for name in schema.dense
            for _ in range(schema.features[name].dim)
        ]
        self._origins = [(step.column, step.feature) for step in steps]
        self._origins += [(schema.column_of(name), name) for name in schema.dense]

    @property
    def step_count(self) -> int:
        return sum(map(len, self._calls))

    @property
    def call_count(self) -> int:
        return len(self._calls)

    @functools.cached_property
    def run(self) -> Any:
        """`transform` as a graph."""
        return tf.function(self.transform, autograph=False).get_concrete_function(RAW_SPEC)

    @functools.cached_property
    def _run_unchecked(self) -> Any:
        return unchecked(self.run)

    def pack(self, columns: Mapping[str, pa.Array]) -> RawColumns:
        """The input of `transform`, from the columns that it reads."""
        own = {name: columns[name] for name in self.columns}
        return RawColumns._make(map(as_tensor, from_arrow(own, self.id_version)))

    def for_scoring(self) -> "Plan":
        """It requires no column that only training reads."""
        return self

    def check(self, columns: Mapping[str, pa.Array]) -> Iterator[Problem]:
        """The rows that are bad though they transform."""
        return iter(())

    def batch_of(self, columns: Mapping[str, pa.Array]) -> tuple[Batch, Iterator[Problem]]:
        *fields, problems = map(view, self._run_unchecked(self.pack(columns)))
        return Batch.unlabelled(*fields), self.explain(problems)

    def transform(self, raw: RawColumns) -> Transformed:
        packs = _Packs()
        sources = {step.column: step for step in self._chains.steps if step.kind == "column"}
        packs.add([sources[column] for column in self.columns], raw.cells, raw.offsets)
        problems, first_step = [], 0
        for steps in self._calls:
            cells, offsets, (places,) = packs.locate([s for step in steps for s in step.inputs])
            *pack, found = ops.monolith_transform(
                cells,
                offsets,
                raw.text,
                raw.kinds,
                raw.rows,
                transform=steps[0].kind,
                places=places,
                input_counts=[len(step.inputs) for step in steps],
                settings=[value for step in steps for value in step.settings],
                setting_counts=[len(step.settings) for step in steps],
                raw_columns=[self._column_numbers[step.column] for step in steps],
                most_cells=self._max_values,
            )
            packs.add(steps, *pack)
            problems.append(found + tf.constant([first_step, 0, 0]))
            first_step += len(steps)
        *fields, found = self._collect(packs, raw.rows)
        problems.append(found + tf.constant([first_step, 0, 0]))
        return Transformed._make([*fields, tf.concat(problems, axis=0)])

    def explain(self, problems: Iterable) -> Iterator[Problem]:
        for step, row, cause in problems:
            column, feature = self._origins[step]
            yield Problem(int(row), column, _CAUSES[cause].format(feature=feature))

    def describe_first(self, problems: tf.Tensor) -> tf.Tensor:
        """Within a graph: the first problem's message, as a vector of one text or none."""
        columns = tf.constant([f"column {column!r}" for column, _ in self._origins])
        causes = tf.constant([cause.replace(" {feature!r}", "") for cause in _CAUSES])
        step, row, cause = tf.unstack(problems[:1], num=3, axis=1)
        parts = [
            tf.gather(columns, step),
            "at example",
            tf.as_string(row),
            tf.gather(causes, cause),
        ]
        return tf.strings.join(parts, " ")

    def _collect(self, packs: "_Packs", rows: tf.Tensor) -> list[tf.Tensor]:
        sparse, chains = self._schema.sparse, self._chains
        weighted = [f for f, name in enumerate(sparse) if name in chains.weights]
        cells, offsets, (ids, weights, dense) = packs.locate(
            [chains.values[name] for name in sparse],
            [chains.weights[sparse[f]] for f in weighted],
            self._dense,
        )
        dims = self._schema.dense_dims
        return ops.monolith_collect(cells, offsets, rows, ids, weights, weighted, dense, dims)


class _Packs:
    """Which op's outputs hold each step's column."""

    def __init__(self) -> None:
        self._tensors: list[tuple[tf.Tensor, tf.Tensor]] = []
        self._places: dict[Step, tuple[int, int]] = {}

    def add(self, steps: list[Step], cells: tf.Tensor, offsets: tf.Tensor) -> None:
        self._places.update({step: (len(self._tensors), c) for c, step in enumerate(steps)})
        self._tensors.append((cells, offsets))

    def locate(self, *groups: list[Step]) -> tuple[list, list, list[list[int]]]:
        """Only the packs that the steps need, and each group's places among those."""
        needed: dict[int, int] = {}
        places: list[list[int]] = [[] for _ in groups]
        for group, found in zip(groups, places, strict=True):
            for pack, column in map(self._places.__getitem__, group):
                found += needed.setdefault(pack, len(needed)), column
        return [self._tensors[p][0] for p in needed], [self._tensors[p][1] for p in needed], places
