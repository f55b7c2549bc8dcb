"""One version of a model in a ranker, for the requests that ask for items."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import grpc
import numpy as np
import pyarrow as pa

from monolith_base.errors import suggestion
from monolith_base.network import Refusal
from monolith_features.attributes import Attributes
from monolith_features.id_mapper import NO_ID, map_keys, map_lists
from monolith_features.stateful.schema import StatefulSchema
from monolith_serving.ranker.candidates import invalid, named
from monolith_serving.ranker.log_tag import LogTag
from monolith_serving.ranker.remote_parameters import RemoteParameters
from monolith_serving.replica.follower import Follower
from monolith_serving.retrieval.filters import ItemFilter
from monolith_serving.retrieval.recommender import MAX_TOP_K, Recommender, Score
from monolith_serving.retrieval.retriever import Retriever
from monolith_serving.retrieval.sources import Query


@dataclasses.dataclass(frozen=True)
class ListRequest:
    """For the user in `context`, or for those like the `item`. These have arrays of one cell."""

    context: Mapping[str, pa.Array]
    item: pa.Array | None
    top_k: int | None
    exclude: pa.Array
    filter: Mapping[str, pa.Array]
    tag: LogTag

    def __post_init__(self) -> None:
        if self.top_k is not None and not 1 <= self.top_k <= MAX_TOP_K:
            raise invalid(f"top_k must be from 1 to {MAX_TOP_K:,}")


class ServedLists:
    def __init__(
        self,
        schema: StatefulSchema,
        attributes: Attributes,
        user_tower: Any,
        parameters: Callable[[], Follower | RemoteParameters],
    ):
        self.item_column = schema.item_column
        self._schema, self._parameters = schema, parameters
        self._retriever = Retriever(
            schema, attributes, user_tower, lambda: parameters().weights.arrays
        )
        self._filter = ItemFilter(schema, attributes["items"]) if "items" in attributes else None

    def recommend(
        self, request: ListRequest, deadline: float, score: Score
    ) -> tuple[list, np.ndarray]:
        """`score` is for a model with a label."""
        if self.item_column in request.context:
            hint = "for items like one, use :similar"
            raise invalid(f"the context of a list has no {named(self.item_column)}; {hint}")
        user, users = request.context.get(self._schema.user_column), np.array([NO_ID])
        if user is not None:
            users = map_keys(user, self._schema.id_mapping)
        query = self._query(request)
        recommender = self._recommender(deadline, score if self._schema.has_label else None)
        (listing,) = recommender.lists(users, query)
        return recommender.items_of(listing), listing.scores

    def similar(self, request: ListRequest, deadline: float) -> tuple[list, np.ndarray]:
        (item,), query = map_keys(request.item, self._schema.id_mapping), self._query(request)
        recommender = self._recommender(deadline)
        if not (listing := recommender.similar(item, query)):
            (given,) = request.item.to_pylist()  # type: ignore[union-attr]
            shown = repr(given.decode(errors="replace") if isinstance(given, bytes) else given)
            cause = f"there is no item {shown[:100]}: it has had no event, or it has expired"
            raise Refusal(grpc.StatusCode.NOT_FOUND, cause)
        return recommender.items_of(listing), listing.scores

    def _recommender(self, deadline: float, score: Score | None = None) -> Recommender:
        parameters = self._parameters()
        read = functools.partial(parameters.read, deadline=deadline)
        nearest = functools.partial(parameters.nearest, deadline=deadline)
        return self._retriever.over(read, nearest, score)

    def _query(self, request: ListRequest) -> Query:
        query = Query(request.top_k or Query.top_k)
        if len(request.exclude):
            excluded = map_lists(request.exclude, self._schema.id_mapping).ids
            query = dataclasses.replace(query, excluded=np.unique(excluded))
        if not request.filter:
            return query
        if not self._filter:
            raise invalid("a filter needs the job's `items`, whose columns it reads")
        for name in request.filter.keys() - self._filter.columns:
            hint = suggestion(name[:100], self._filter.columns)
            raise invalid(f"filter: the items have no column {name[:100]!r}; {hint}")
        allowed = self._filter.allowed(request.filter)
        share = len(allowed) / self._filter.items
        return dataclasses.replace(query, allowed=allowed, allowed_share=share)
