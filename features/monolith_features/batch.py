"""The one type that carries examples, from the reader to the scorer."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

_RAGGED = ("ids", "id_weights")


class Lists(NamedTuple):
    """One sparse feature of a batch: the examples' ids, one list after another."""

    ids: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray | None = None

    def each(self) -> list[list[int]]:
        ids, ends = self.ids.tolist(), np.cumsum(self.lengths).tolist()
        return [ids[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @staticmethod
    def of(each: Sequence[Sequence[int]]) -> "Lists":
        ids = np.array([value for own in each for value in own], np.int64)
        return Lists(ids, np.array(list(map(len, each)), np.int32))


@dataclasses.dataclass(frozen=True)
class Batch:
    """Examples after their transforms. Ids lie example by example, so a slice copies nothing.

                 user    genres
    example 0    7       [1, 2]       ids     = [7, 1, 2, 8]
    example 1    8       []           lengths = [[1, 2], [1, 0]]
    """

    ids: np.ndarray  # int64
    id_weights: np.ndarray  # float32, one for each id; empty if no feature has weights
    lengths: np.ndarray  # int32 [examples, sparse features]
    dense: np.ndarray  # float32 [examples, dense features]
    time: np.ndarray  # float64 [examples], seconds since 1970; 0 if the data has no time
    weight: np.ndarray  # float32 [examples]
    labels: np.ndarray  # float32 [examples, tasks]
    label_mask: np.ndarray  # float32 [examples, tasks]; each label's weight, 0 if there is none
    logit_offset: np.ndarray  # float32 [examples, tasks]; added to the logit in the loss
    retraction: np.ndarray  # float32 [examples, tasks]; the weight of a negative that is taken back

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, part: slice) -> "Batch":
        start, stop, _ = part.indices(len(self))
        return self._select(slice(start, stop), slice(self._starts[start], self._starts[stop]))

    def take(self, examples: np.ndarray) -> "Batch":
        places = _ranges(self._starts[examples], np.diff(self._starts)[examples])
        return self._select(examples, places)

    def lists(self, feature: int) -> Lists:
        lengths = self.lengths[:, feature]
        places = _ranges(self._starts[:-1] + self.lengths[:, :feature].sum(axis=1), lengths)
        weights = self.id_weights[places] if len(self.id_weights) else None
        return Lists(self.ids[places], lengths, weights)

    def with_features(self, sparse: Sequence[Lists], dense: np.ndarray) -> "Batch":
        """The same examples, with these features instead of its own."""
        lengths = np.stack([own.lengths for own in sparse])
        starts = (np.cumsum(lengths) - lengths.ravel()).reshape(lengths.shape)
        places = _ranges(starts.T.ravel(), lengths.T.ravel())
        ids, weights = np.concatenate([own.ids for own in sparse])[places], self.id_weights[:0]
        if any(own.weights is not None for own in sparse):
            each = [np.ones(len(o.ids), "f") if o.weights is None else o.weights for o in sparse]
            weights = np.concatenate(each)[places]
        lengths = np.ascontiguousarray(lengths.T, np.int32)
        return dataclasses.replace(self, ids=ids, id_weights=weights, lengths=lengths, dense=dense)

    def id_owners(self) -> tuple[np.ndarray, np.ndarray]:
        """The example and the sparse feature of each id."""
        cells = np.repeat(np.arange(self.lengths.size), self.lengths.ravel())
        return np.divmod(cells, self.lengths.shape[1])

    def without_ids(self, places: np.ndarray) -> "Batch":
        """The same examples, less the ids at those places."""
        lengths, weights = self.lengths.copy(), self.id_weights
        np.subtract.at(lengths, tuple(owners[places] for owners in self.id_owners()), 1)
        ids = np.delete(self.ids, places)
        weights = np.delete(weights, places) if len(weights) else weights
        return dataclasses.replace(self, ids=ids, id_weights=weights, lengths=lengths)

    def first_ids(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Each example's first id of a sparse feature, and whether it has one."""
        has_one = self.lengths[:, feature] > 0
        places = self._starts[:-1] + self.lengths[:, :feature].sum(axis=1)
        ids = np.zeros(len(self), np.int64)
        ids[has_one] = self.ids[places[has_one]]
        return ids, has_one

    def scored(self, logits: np.ndarray) -> np.ndarray:
        """The terms of the loss as logits, labels and weights: [3, terms, tasks]."""
        logits, weight = logits + self.logit_offset, self.weight[:, None]
        terms = np.stack([logits, self.labels, self.label_mask * weight])
        if not self.retraction.any():
            return terms
        retracted = np.stack([logits, np.zeros_like(logits), -self.retraction * weight])
        return np.concatenate([terms, retracted[:, self.retraction.any(axis=1)]], axis=1)

    def padded(self, size: int) -> "Batch":
        """Filled up with repeats at no weight. Zeros would distort a tower's batch statistics."""
        if not len(self):
            arrays = self._arrays().items()
            return Batch(
                *(
                    a if name in _RAGGED else np.zeros((size, *a.shape[1:]), a.dtype)
                    for name, a in arrays
                )
            )
        full = self.take(np.arange(size) % len(self))
        full.weight[len(self) :] = 0
        return full

    @staticmethod
    def empty(sparse: int, dense: int, tasks: int) -> "Batch":
        """Of so many sparse features, dense values and tasks."""
        floats, by_task = np.empty(0, np.float32), np.empty((0, tasks), np.float32)
        features = np.empty((0, sparse), np.int32), np.empty((0, dense), np.float32)
        return Batch(np.empty(0, np.int64), floats, *features, np.empty(0), floats, *[by_task] * 4)

    @staticmethod
    def unlabelled(
        ids: np.ndarray, id_weights: np.ndarray, lengths: np.ndarray, dense: np.ndarray
    ) -> "Batch":
        count, by_task = len(lengths), [np.empty((len(lengths), 0), np.float32)] * 4
        return Batch(
            ids, id_weights, lengths, dense, np.zeros(count), np.ones(count, "f"), *by_task
        )

    @staticmethod
    def concat(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(*(np.concatenate([getattr(b, name) for b in batches]) for name in _FIELDS))

    def to_arrow(self) -> pa.RecordBatch:
        """One row for each example, so that a database can sort them."""
        columns = {}
        for name, array in self._arrays().items():
            flat = pa.array(array.ravel())
            if name in _RAGGED:
                starts = self._starts if len(array) else np.zeros_like(self._starts)
                columns[name] = pa.LargeListArray.from_arrays(starts, flat)
            elif array.ndim == 2:
                starts = np.arange(len(self) + 1) * array.shape[1]
                columns[name] = pa.LargeListArray.from_arrays(starts, flat)
            else:
                columns[name] = flat
        return pa.record_batch(columns)

    @staticmethod
    def from_arrow(rows: pa.RecordBatch) -> "Batch":
        def array(name: str) -> np.ndarray:
            if name in ("time", "weight"):
                return rows[name].to_numpy()
            flat = rows[name].flatten().to_numpy()
            return flat if name in _RAGGED else flat.reshape(len(rows), -1)

        return Batch(*map(array, _FIELDS))

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.einsum("ef->e", self.lengths), dtype=np.int64)])

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _FIELDS}

    def _select(self, examples: slice | np.ndarray, ids: slice | np.ndarray) -> "Batch":
        return Batch(
            *(
                array if not len(array) else array[ids if name in _RAGGED else examples]
                for name, array in self._arrays().items()
            )
        )


_FIELDS = [field.name for field in dataclasses.fields(Batch)]


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


class _Rows(Protocol):
    """What cutting and ordering need of a `Batch`."""

    @property
    def time(self) -> np.ndarray: ...

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice) -> Self: ...

    def take(self, examples: np.ndarray) -> Self: ...

    def concat(self, parts: Sequence[Self], /) -> Self: ...


Rows = TypeVar("Rows", bound=_Rows)


def rebatch(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    """The same examples, `size` at a time. The last batch may be short."""
    parts: list[Rows] = []
    missing = size
    for batch in batches:
        start = 0
        while start < len(batch):
            parts.append(batch[start : start + missing])
            start += len(parts[-1])
            missing -= len(parts[-1])
            if not missing:
                yield parts[0].concat(parts)
                parts, missing = [], size
    if parts:
        yield parts[0].concat(parts)
