"""From users to their lists. Training, `monolith recommend` and the ranker all use this."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monolith_features.id_mapper import NO_ID
from monolith_features.stateful import layouts
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import StatefulSchema
from monolith_serving.retrieval.blend import Blend
from monolith_serving.retrieval.covisits import Covisited, covisit_scores
from monolith_serving.retrieval.items import are_live, names_of
from monolith_serving.retrieval.sources import Candidates, Nearest, Query, Sources
from monolith_serving.retrieval.user_encoder import UserEncoder

MAX_TOP_K = 1000
NO_RECOMMEND = "this model only scores; for lists, train a job that has `recommend`"
# A model with a label orders this many of the blend's best, unless more are asked for.
_ORDERED = 100

Score = Callable[[Mapping[str, pa.Array]], np.ndarray]  # From raw columns to the first task's.


class Listing(NamedTuple):
    """Items, the best first."""

    ids: np.ndarray
    records: np.ndarray  # Of ITEMS.
    scores: np.ndarray


class Recommender:
    """For one request, or one batch of users. A model with a label has a `score`."""

    def __init__(
        self,
        schema: StatefulSchema,
        state: State,
        nearest: Nearest,
        encoder: UserEncoder,
        blend: Blend,
        score: Score | None,
    ):
        assert schema.recommend
        self.blend = blend
        self.sources = Sources(state, nearest, encoder, schema.recommend.exclude_seen)
        self._schema, self._state, self._nearest = schema, state, nearest
        self._encoder, self._score = encoder, score

    def lists(
        self, users: np.ndarray, query: Query, context: Mapping[str, pa.Array] | None = None
    ) -> list[Listing]:
        """`context` has a row of raw inputs for each user. By default that is the user's id."""
        return self.order(users, self.sources.candidates(users, query), query.top_k, context)

    def order(
        self,
        users: np.ndarray,
        found: Sequence[Candidates],
        top_k: int,
        context: Mapping[str, pa.Array] | None = None,
    ) -> list[Listing]:
        count = max(top_k, _ORDERED) if self._score else top_k
        best = [_best(c.ids, c.records, self.blend.scores(c.signals), count) for c in found]
        lengths = [len(each.ids) for each in best]
        if not (self._score and sum(lengths)):
            return best
        context = context or {self._schema.user_column: pa.array(users, mask=users == NO_ID)}
        owners = np.repeat(np.arange(len(users)), lengths)
        names = pa.array([name for each in best for name in self._names(each)], pa.large_binary())
        columns = {name: values.take(owners) for name, values in context.items()}
        scores = self._score(columns | {self._schema.item_column: names})
        return [
            _best(each.ids, each.records, own, top_k)
            for each, own in zip(best, np.split(scores, np.cumsum(lengths)[:-1]), strict=True)
        ]

    def similar(self, item: int, query: Query) -> Listing | None:
        """None if the item is not live. A score is the mean of the two items' cosine, and of their
        co-visits as a share of the item's most."""
        state, own = self._state, np.array([item])
        if not are_live(state.read(layouts.ITEMS, own)).all():
            return None
        left_out, vector = np.union1d(query.excluded, own), self._encoder.item_vectors(state, own)
        (nearest,), _ = self._nearest(vector, query.nearest_count(len(left_out)))
        paired = Covisited.of(state.read(layouts.COVISITS, own))
        ids = np.unique(np.concatenate([nearest, paired.ids, query.some_allowed()]))
        records = state.read(layouts.ITEMS, ids)
        is_kept = are_live(records) & query.admits(ids, left_out)
        ids, records = ids[is_kept], records[is_kept]
        most = max(covisit_scores(paired.weights).max(), 1)
        cosines = self._encoder.item_vectors(state, ids) @ vector[0]
        scores = (cosines + covisit_scores(paired.weights_of(ids)) / most) / 2
        return _best(ids, records, scores, query.top_k)

    def items_of(self, listing: Listing) -> list[str] | list[int]:
        """As they were written. They are numbers if every item so far has been a whole number."""
        names = self._names(listing)
        if self.sources.summary["has_text"]:
            return [name.decode(errors="replace") for name in names]
        return list(map(int, names))

    def _names(self, listing: Listing) -> list[bytes]:
        return names_of(self._state, listing.ids, listing.records)


def _best(ids: np.ndarray, records: np.ndarray, scores: np.ndarray, count: int) -> Listing:
    top = np.argsort(-scores, kind="stable")[:count]
    return Listing(ids[top], records[top], scores[top])
