"""Finds the items whose vectors are nearest to a query. It needs no TensorFlow."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from monolith_ops.routing import owners
from monolith_ops.table_spec import SLICES
from monolith_ps.snapshot.sections import Section

# Up to so many items, an exact scan takes about a millisecond.
EXACT_ITEMS = 50_000
_CODEBOOK_SAMPLE = 16_384
_ROWS_AT_ONCE = 1 << 16
_SCORES_AT_ONCE = 1 << 22


class ItemIndex:
    """Of vectors of length 1, by dot product. Any thread may call it.

    Past EXACT_ITEMS, Faiss scans 4-bit codes of all vectors for a shortlist, which is then scored
    exactly. Unlike a graph or clusters, codes follow vectors that training moves all the time.
    """

    def __init__(self, dim: int):
        self.dim = dim
        self._size = 0
        self._ids, self._vectors = np.empty(0, np.int64), np.empty((0, dim), np.float32)  # By slot.
        self._sorted_ids, self._slots = np.empty(0, np.int64), np.empty(0, np.int64)
        self._codes: _Codes | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._size

    @property
    def bytes(self) -> int:
        arrays = self._ids, self._vectors, self._sorted_ids, self._slots
        return sum(array[: self._size].nbytes for array in arrays) + self._size * self.dim // 4

    def put(self, ids: np.ndarray, vectors: np.ndarray) -> None:
        """`ids` must be distinct."""
        with self._lock:
            self._append(np.sort(ids[~self._find(ids)[1]]))
            slots = self._slots[self._find(ids)[0]]
            self._vectors[slots] = vectors
            self._encode(slots)

    def remove(self, ids: np.ndarray) -> None:
        """The last items take their slots."""
        with self._lock:
            places, is_held = self._find(np.unique(ids))
            if not len(places := places[is_held]):
                return
            freed, size = self._slots[places], self._size - len(places)
            holes, moved = freed[freed < size], np.setdiff1d(np.arange(size, self._size), freed)
            self._ids[holes], self._vectors[holes] = self._ids[moved], self._vectors[moved]
            self._slots[self._find(self._ids[holes])[0]] = holes
            self._sorted_ids = np.delete(self._sorted_ids, places)
            self._slots, self._size = np.delete(self._slots, places), size
            self._encode(holes)

    def load(self, pages: Iterable[Section]) -> None:
        """Of the table of vectors, whole or as changes."""
        with self._lock:
            before = self._sorted_ids
        waiting: list[Section] = []
        whole, given = [], [before[:0]]
        for page in pages:
            whole += [page.slice] * page.is_whole
            given.append(page.ids)
            if len(page.removed) or sum(len(each.ids) for each in waiting) > _ROWS_AT_ONCE:
                self._put_pages(waiting)
                self.remove(page.removed)
            waiting.append(page)
        self._put_pages(waiting)
        if whole and len(before):
            self.remove(
                np.setdiff1d(before[np.isin(owners(before, SLICES), whole)], np.hstack(given))
            )

    def sample(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Ids drawn evenly, with repeats."""
        with self._lock:
            return self._sorted_ids[random.integers(self._size or 1, size=count * bool(self._size))]

    def nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids and the scores of up to `count` items for each query, the nearest first."""
        with self._lock:
            count, vectors = min(count, self._size), self._vectors[: self._size]
            ids = np.empty((len(queries), count), np.int64)
            scores = np.empty(ids.shape, np.float32)
            at_once = max(1, _SCORES_AT_ONCE // max(self._size, 1))
            for start in range(0, len(queries) if count else 0, at_once):
                own = slice(start, start + at_once)
                if self._codes:
                    slots = self._codes.shortlist(queries[own], count)
                    pairs = zip(slots, queries[own], strict=True)
                    exact = np.array([vectors.take(each, axis=0) @ query for each, query in pairs])
                    ids[own], scores[own] = best_of(self._ids[slots], exact, count)
                else:
                    exact = queries[own] @ vectors.T
                    ids[own], scores[own] = best_of(self._ids[None, : self._size], exact, count)
            return ids, scores

    def _find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their places among the sorted ids, and whether they are there."""
        places = np.searchsorted(self._sorted_ids, ids)
        is_held = places < len(self._sorted_ids)
        is_held[is_held] = self._sorted_ids[places[is_held]] == ids[is_held]
        return places, is_held

    def _append(self, ids: np.ndarray) -> None:
        """They must rise."""
        if not len(ids):
            return
        slots = self._size + np.arange(len(ids))
        self._size += len(ids)
        if self._size > len(self._ids):  # The allocator moves large arrays without a copy.
            self._ids.resize(self._size * 9 // 8, refcheck=False)
            self._vectors.resize((len(self._ids), self.dim), refcheck=False)
        self._ids[slots], places = ids, np.searchsorted(self._sorted_ids, ids)
        self._sorted_ids = np.insert(self._sorted_ids, places, ids)
        self._slots = np.insert(self._slots, places, slots)

    def _encode(self, slots: np.ndarray) -> None:
        vectors = self._vectors[: self._size]
        if self._size <= EXACT_ITEMS:
            self._codes = None
        else:
            self._codes = self._codes or _Codes(vectors)
            self._codes.update(vectors, slots)

    def _put_pages(self, pages: list[Section]) -> None:
        """Empties the list. Of an id that comes twice, the later row counts."""
        if pages:
            ids = np.concatenate([page.ids for page in pages])
            vectors = np.concatenate([page.values for page in pages])
            ids, latest = np.unique(ids[::-1], return_index=True)
            self.put(ids, vectors[::-1][latest])
            pages.clear()


def best_of(ids: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` highest of each row, from the highest down."""
    top = np.argpartition(scores, -count, axis=1)[:, -count:]
    ids, scores = np.take_along_axis(ids, top, 1), np.take_along_axis(scores, top, 1)
    order = np.lexsort((ids, -scores))
    return np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)


class _Codes:
    """Product quantization, with 4 bits for each two numbers of a vector."""

    def __init__(self, vectors: np.ndarray):
        import faiss  # It takes a fifth of a second, and most models never need it.

        self._faiss: Any = faiss
        dim = vectors.shape[1]
        self._index = faiss.IndexPQFastScan(dim, dim // 2, 4, faiss.METRIC_INNER_PRODUCT)
        self._on_this_thread().train(vectors[:: max(1, len(vectors) // _CODEBOOK_SAMPLE)])

    def update(self, vectors: np.ndarray, changed: np.ndarray) -> None:
        """Brings the codes up to `vectors`, of which only the `changed` and new ones differ."""
        index, faiss = self._on_this_thread(), self._faiss
        if index.ntotal > len(vectors):
            index.remove_ids(faiss.IDSelectorRange(len(vectors), index.ntotal))
        changed = changed[changed < index.ntotal]
        index.add(vectors[index.ntotal :])
        packer, codes = index.get_CodePacker(), index.pq.compute_codes(vectors[changed])
        packer.thisown = True
        packed = faiss.rev_swig_ptr(index.codes.get(), index.codes.size())
        blocks = packed.reshape(-1, packer.block_size)
        for slot, code in zip(changed.tolist(), codes, strict=True):
            packer.pack_1(code, slot % packer.nvec, blocks[slot // packer.nvec, None])

    def shortlist(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Slots, among which are nearly all of the nearest `count`."""
        index = self._on_this_thread()
        return index.search(queries, min(1200 + 8 * count, index.ntotal))[1]

    def _on_this_thread(self) -> Any:
        """Requests already run side by side, and OpenMP's idle threads would spin."""
        self._faiss.omp_set_num_threads(1)
        return self._index
