"""Recall and NDCG of a model's lists among all live items, beside those of the simple methods."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from monolith_features.stateful.layouts import HALF_LIVES
from monolith_features.stateful.records import distinct
from monolith_serving.retrieval.events import Events
from monolith_serving.retrieval.recommender import Recommender
from monolith_serving.retrieval.sources import Candidates, Query

TOP = 10
_USERS_AT_ONCE = 256
# The model, co-visits, and popularity by each half-life. The last never fades.
_METHODS = 2 + len(HALF_LIVES)


@dataclasses.dataclass(frozen=True)
class ListQuality:
    recall_at_10: float
    ndcg_at_10: float


class ListMetrics:
    def __init__(self) -> None:
        self.events = 0  # That were asked for.
        self._weight = 0.0
        self._sums = np.zeros((2, _METHODS))

    def add(self, hits: np.ndarray, weight: float = 1.0) -> None:
        """`hits` is [events, methods, TOP], true where a list has the event's item."""
        gains = hits @ (1 / np.log2(np.arange(2, TOP + 2)))
        self._sums += weight * np.array([hits.sum(axis=(0, 2)), gains.sum(axis=0)])
        self.events, self._weight = self.events + len(hits), self._weight + weight * len(hits)

    def absorb(self, other: "ListMetrics") -> None:
        self._sums += other._sums
        self.events, self._weight = self.events + other.events, self._weight + other._weight

    def by_method(self) -> dict[str, ListQuality]:
        """Empty with no events. "recent" has whichever half-life proved best."""
        if not self._weight:
            return {}
        model, covisits, *fading, popular = map(ListQuality, *(self._sums / self._weight).tolist())
        recent = max(fading, key=dataclasses.astuple)
        return {"model": model, "popular": popular, "recent": recent, "covisits": covisits}

    def recall(self, method: str = "model") -> float | None:
        return self.by_method()[method].recall_at_10 if self._weight else None

    def fields(self) -> dict:
        """Of a command's result."""
        figures = self.by_method()
        return {**vars(figures.pop("model")), "baselines": figures} if figures else {}

    def warnings(self, scored: str, has_label: bool) -> Iterator[str]:
        figures = {name: each.recall_at_10 for name, each in self.by_method().items()}
        ours = figures.pop("model", 0)
        if figures and figures[best := max(figures, key=figures.__getitem__)] > ours:
            why = "The label's model orders by the label, not by what users do next"
            yield (
                f"In {scored}, the baseline {best!r} beats the model: its recall at 10 is "
                f"{figures[best]:.4f}, against {ours:.4f}. "
                + (why if has_label else "The model needs more events, or users who come back")
                + "."
            )


def all_lists(
    recommender: Recommender, users: np.ndarray, found: Sequence[Candidates]
) -> np.ndarray:
    """Every method's list for each user, as ids: [users, methods, TOP]. A short one is masked."""
    lists = np.ma.masked_all((len(users), _METHODS, TOP), np.int64)
    ids, is_empty = lists.data, lists.mask
    for user, (own, ours) in enumerate(
        zip(found, recommender.order(users, found, TOP), strict=True)
    ):
        popular = np.argsort(-own.popularity, axis=0, kind="stable")[:TOP].T
        covisited = np.lexsort((-own.popularity[:, -1], -own.covisits))[:TOP]
        size = len(ours.ids)
        ids[user, :, :size] = [ours.ids, own.ids[covisited], *own.ids[popular]]
        is_empty[user, :, :size] = False
    return lists


def hits_in(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Of each event's lists, and its item."""
    return np.ma.filled(lists == items[:, None, None], False)


def ask_for(recommender: Recommender, events: Events, metrics: Sequence[ListMetrics]) -> None:
    """Each event that was done, with the model as it is."""
    done = events.only(events.are_done)
    users, owners = distinct(done.users)
    for start in range(0, len(users), _USERS_AT_ONCE):
        own = users[start : start + _USERS_AT_ONCE]
        lists = all_lists(recommender, own, recommender.sources.candidates(own, Query(TOP)))
        are_theirs = (owners >= start) & (owners < start + len(own))
        for each in metrics:
            each.add(hits_in(lists[owners[are_theirs] - start], done.items[are_theirs]))
