"""Gathers users' candidates: the nearest items, the co-visited ones, and what is popular."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monolith_features.stateful import layouts
from monolith_features.stateful.records import ONLY_ROW, State, distinct
from monolith_serving.retrieval import signals
from monolith_serving.retrieval.covisits import FOLLOWED, Covisited, covisit_scores
from monolith_serving.retrieval.histories import Recent, seen_items
from monolith_serving.retrieval.items import are_live, popularity
from monolith_serving.retrieval.user_encoder import UserEncoder

# From each source, unless more are asked for. Popularity gives its share for each half-life.
_NEAREST, _COVISITED, _POPULAR = 100, 100, 30
# A filter that leaves no more items than this has them all scored.
_FEW_ALLOWED, _MAX_NEAREST = 2000, 10_000
_NO_ITEMS = np.empty(0, np.int64)

Nearest = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]  # As `ItemIndex.nearest`.


@dataclasses.dataclass(frozen=True)
class Query:
    """Its ids are sorted."""

    top_k: int = 10
    excluded: np.ndarray = dataclasses.field(default_factory=lambda: _NO_ITEMS)
    allowed: np.ndarray | None = None
    allowed_share: float = 1.0  # Of all items.

    def admits(self, ids: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        return ~contains(left_out, ids) & (self.allowed is None or contains(self.allowed, ids))

    def nearest_count(self, left_out: int) -> int:
        wanted = max(_NEAREST, self.top_k) / max(self.allowed_share, 1e-9)
        return int(min(wanted + left_out, _MAX_NEAREST))

    def some_allowed(self) -> np.ndarray:
        """So that a narrow filter still fills the list."""
        allowed = _NO_ITEMS if self.allowed is None else self.allowed
        return allowed[:: len(allowed) // (_FEW_ALLOWED + 1) + 1]


class Candidates(NamedTuple):
    """One user's. They are live, and their ids rise."""

    ids: np.ndarray
    records: np.ndarray  # Of ITEMS.
    signals: np.ndarray
    covisits: np.ndarray  # Their scores by that source alone,
    popularity: np.ndarray  # and by each half-life.


class Sources:
    """The state as it is now. Each table is read once for all the users."""

    def __init__(self, state: State, nearest: Nearest, encoder: UserEncoder, exclude_seen: bool):
        self._state, self._nearest, self._encoder = state, nearest, encoder
        self._exclude_seen = exclude_seen
        self.summary = state.read(layouts.SUMMARY, ONLY_ROW)[0]
        self._popular = self.summary["popular"][:, : self.summary["listed"]]

    def candidates(self, users: np.ndarray, query: Query) -> list[Candidates]:
        records = self._state.read(layouts.USERS, users)
        recent = Recent.of(records["items"], records["events"])
        left_out = [query.excluded] * len(users)
        if self._exclude_seen:
            seen = seen_items(self._state, users, records)
            left_out = [
                np.union1d(own, query.excluded) if len(query.excluded) else own for own in seen
            ]
        vectors, last_vectors, are_known = self._encoder.encode(self._state, users, recent)
        nearest, _ = self._nearest(vectors, query.nearest_count(max(map(len, left_out))))
        followed = recent.mask[:, :FOLLOWED]
        lists = self._state.read(layouts.COVISITS, recent.items[:, :FOLLOWED][followed])
        covisited = list(map(Covisited.of, np.split(lists, np.cumsum(followed.sum(axis=1))[:-1])))
        histories = [items[mask] for items, mask in zip(*recent, strict=True)]
        chosen = [
            self._choose(query, *own)
            for own in zip(left_out, histories, nearest, covisited, are_known, strict=True)
        ]
        queries = np.stack([vectors, last_vectors], axis=2)
        return self._describe(chosen, records, histories, queries, covisited)

    def _choose(
        self,
        query: Query,
        left_out: np.ndarray,
        history: np.ndarray,
        nearest: np.ndarray,
        covisited: Covisited,
        is_known: bool,
    ) -> np.ndarray:
        def first(count: int, ids: np.ndarray) -> np.ndarray:
            is_admitted = query.admits(ids, left_out)
            return ids[is_admitted & (is_admitted.cumsum(axis=-1) <= max(count, query.top_k))]

        by_score = np.argsort(-covisit_scores(covisited.weights)[:-1], kind="stable")
        popular = self._popular
        if query.allowed is None:
            popular = popular[:, : max(_POPULAR, query.top_k) + len(left_out)]
        found = [first(_POPULAR, popular), first(_COVISITED, covisited.ids[by_score])]
        found.append(first(2 * _FEW_ALLOWED, np.concatenate([history, query.some_allowed()])))
        if is_known or len(found[0]) < query.top_k * len(popular):
            found.append(first(_NEAREST, nearest))
        return np.unique(np.concatenate(found))

    def _describe(
        self,
        chosen: list[np.ndarray],
        users: np.ndarray,
        histories: list[np.ndarray],
        queries: np.ndarray,
        covisited: list[Covisited],
    ) -> list[Candidates]:
        now, leaders = self.summary["time"], self._popular[:, :1].ravel()
        ids, places = distinct(np.concatenate([*chosen, leaders]))
        *each_places, of_leaders = np.split(places, np.cumsum(list(map(len, chosen))))
        items = self._state.read(layouts.ITEMS, ids)
        vectors, is_live = self._encoder.item_vectors(self._state, ids), are_live(items)
        of_items, popular = signals.of_items(items, items[of_leaders], now), popularity(items, now)
        found = []
        for own, of_user, history, query, pairs in zip(
            each_places, signals.of_users(users, now), histories, queries, covisited, strict=True
        ):
            own = own[is_live[own]]
            covisits, recency = pairs.weights_of(ids[own]), np.zeros(len(own), np.float32)
            if not self._exclude_seen:
                recency += (ids[own, None] == history) @ (2 / np.arange(1, len(history) + 1))
            totals = pairs.weights.sum(axis=(1, 2))
            of_pairs = signals.of_pairs(vectors[own] @ query, covisits, totals, recency)
            told = np.hstack([of_pairs, np.broadcast_to(of_user, (len(own), 2)), of_items[own]])
            scores = covisit_scores(covisits)
            found.append(Candidates(ids[own], items[own], told, scores, popular[own]))
        return found


def contains(ordered: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(ids.shape, bool)
    return ordered.take(ordered.searchsorted(ids), mode="clip") == ids
