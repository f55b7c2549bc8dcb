"""The service of recommend.proto."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_ps.protocol.handlers import handler, service_of
from monolith_serving.ranker.admission import SMALL_BODY_BYTES
from monolith_serving.ranker.candidates import MAX_REQUEST_BYTES, invalid, require_few
from monolith_serving.ranker.log_tag import LogTag
from monolith_serving.ranker.ranker import MAX_SECONDS, Ranker
from monolith_serving.ranker.served_lists import ListRequest
from monolith_serving.recommend_pb2 import DESCRIPTOR, Item, ListReply
from monolith_serving.recommend_pb2 import ListRequest as ListMessage


class GrpcLists:
    def __init__(self, ranker: Ranker):
        self._ranker = ranker

    @property
    def service(self) -> dict[str, Callable]:
        return service_of(self, DESCRIPTOR.services_by_name["Recommender"])

    @handler
    def Recommend(self, request: ListMessage, context: Any) -> ListReply:
        if request.HasField("item"):
            raise invalid("Recommend takes no `item`; for items like one, call Similar")
        return self._answer(request, context)

    @handler
    def Similar(self, request: ListMessage, context: Any) -> ListReply:
        if request.context or not request.HasField("item"):
            raise invalid("Similar takes an `item`, and no `context`")
        return self._answer(request, context)

    def _answer(self, message: ListMessage, context: Any) -> ListReply:
        if (size := message.ByteSize()) > MAX_REQUEST_BYTES:
            raise invalid(f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB")
        deadline = time.monotonic() + min(context.time_remaining(), MAX_SECONDS)
        given = {field.name: value for field, value in message.ListFields()}
        version = {"value": given["version"]} if "version" in given else None
        spec = ModelSpec(name=message.model, version=version, version_label=given.get("label"))
        with self._ranker.admission.admitted(deadline) as enlarge:
            if size > SMALL_BODY_BYTES:
                enlarge()
            request = ListRequest(
                {name: _cell(own.values) for name, own in message.context.items()},
                _cell([message.item]) if "item" in given else None,
                given.get("top_k"),
                _column("exclude", message.exclude),
                {name: _column("filter", own.values) for name, own in message.filter.items()},
                LogTag.of(given.get("request_id"), None),
            )
            route = self._ranker.router.route(spec)
            choice, items, scores = self._ranker.items(route, request, deadline, enlarge)
        pairs = zip(map(str, items), scores.tolist(), strict=True)
        return ListReply(
            items=[Item(item=item, score=score) for item, score in pairs],
            request_id=request.tag.request_id,
            version=choice.version.model.version,
        )


def _column(name: str, values: Sequence[str]) -> pa.Array:
    require_few(len(values), f"`{name}`")
    return pa.array(list(values), pa.large_binary())


def _cell(values: Sequence[str]) -> pa.Array:
    column = _column("context", values)
    return column if len(column) == 1 else pa.LargeListArray.from_arrays([0, len(column)], column)
