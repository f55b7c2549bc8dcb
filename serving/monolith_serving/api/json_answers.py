"""The answers to the REST calls that rank, from their bodies."""

import math
from typing import Any

from google.protobuf.json_format import MessageToDict
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_serving.api.json_requests import JsonRequest, list_request
from monolith_serving.ranker.admission import SMALL_BODY_BYTES, Enlarge
from monolith_serving.ranker.ranker import Ranker


def scores(
    ranker: Ranker, body: bytes, spec: ModelSpec, deadline: float, enlarge: Enlarge
) -> dict[str, Any]:
    if len(body) > SMALL_BODY_BYTES:
        enlarge()
    request = JsonRequest(body)
    spec.signature_name = request.signature_name
    route = ranker.router.route(spec)
    inputs, count = request.inputs(route.inputs)
    choice = route.choose(inputs)
    found = ranker.scores(choice, inputs, count, deadline, request.tag, enlarge)
    about = {"model_spec": plain(choice.spec), "request_id": request.tag.request_id}
    return request.answer(choice.model.outputs, found) | about


def items(
    subject: str, ranker: Ranker, body: bytes, spec: ModelSpec, deadline: float, enlarge: Enlarge
) -> dict[str, Any]:
    """Its `subject` is the key "context" or "item"."""
    if len(body) > SMALL_BODY_BYTES:
        enlarge()
    request = list_request(body, subject)
    choice, names, found = ranker.items(ranker.router.route(spec), request, deadline, enlarge)
    pairs = zip(names, found.tolist(), strict=True)
    listed = [{"item": i, "score": s if math.isfinite(s) else None} for i, s in pairs]
    return {"items": listed, "model_spec": plain(choice.spec), "request_id": request.tag.request_id}


def plain(message: Any) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
