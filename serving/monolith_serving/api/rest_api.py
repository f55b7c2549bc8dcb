"""TensorFlow Serving's REST API: predict, status and metadata. Also `recommend` and `similar`."""

import asyncio
import concurrent.futures
import functools
import hmac
import json
import math
import ssl
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

import grpc
from aiohttp import web
from google.protobuf.json_format import MessageToDict
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_base import telemetry
from monolith_base.errors import InputError
from monolith_base.network import Network, Refusal, join_address
from monolith_serving.api.json_requests import JsonRequest, list_request
from monolith_serving.ranker.admission import SMALL_BODY_BYTES, Enlarge
from monolith_serving.ranker.candidates import MAX_REQUEST_BYTES, invalid
from monolith_serving.ranker.ranker import MAX_SECONDS, Ranker, signatures

_MODEL = "/v1/models/{name:[^/:]+}"
_PATHS = _MODEL, _MODEL + "/versions/{version:[0-9]{1,18}}", _MODEL + "/labels/{label:[^/:]+}"
_HEALTH = "/healthz"
_HTTP_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.DEADLINE_EXCEEDED: 408,
    grpc.StatusCode.OUT_OF_RANGE: 413,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.UNAVAILABLE: 503,
}


class RestApi:
    """A running server. One thread has all the connections, and others score."""

    def __init__(self, ranker: Ranker, network: Network, port: int, token: str | None):
        self._ranker = ranker
        self._authorization = token and f"Bearer {token}".encode()
        self._scoring = concurrent.futures.ThreadPoolExecutor(ranker.admission.max_requests)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        try:
            self.url = self._wait_for(self._listen(network, port))
        except OSError as error:
            self.drain()
            address = join_address(network.bind, port)
            raise InputError(f"cannot listen on {address}: {error.strerror}") from None

    def drain(self) -> None:
        self._wait_for(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._scoring.shutdown()

    def _wait_for(self, work: Coroutine) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, network: Network, port: int) -> str:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[self._answer])
        app.router.add_get(_HEALTH, self._health)
        for path in _PATHS:
            app.router.add_post(f"{path}:predict", self._predict)
            app.router.add_post(f"{path}:recommend", self._recommend)
            app.router.add_post(f"{path}:similar", self._similar)
            app.router.add_get(f"{path}/metadata", self._metadata)
            app.router.add_get(path, self._status)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=MAX_SECONDS)
        await self._runner.setup()
        tls = None
        if network.tls_cert:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(network.tls_cert, network.tls_key)
        await web.TCPSite(self._runner, network.bind, port, ssl_context=tls).start()
        scheme = "https" if tls else "http"
        return f"{scheme}://{join_address(network.bind, self._runner.addresses[0][1])}"

    @web.middleware
    async def _answer(self, request: web.Request, handler: Callable) -> web.StreamResponse:
        method = "rest" + (
            "_unknown" if request.match_info.http_exception else request.match_info.handler.__name__
        )
        try:
            with telemetry.REQUEST_SECONDS.labels(method).time():
                self._authenticate(request)
                response, status = await handler(request), "OK"
        except Refusal as refusal:
            response = _json({"error": str(refusal)}, _HTTP_STATUSES[refusal.status])
            status = refusal.status.name
        except web.HTTPException as error:
            cause = f"{error.reason}. POST to /v1/models/NAME:predict, :recommend or :similar"
            response, status = _json({"error": cause}, error.status), "NOT_FOUND"
        telemetry.REQUESTS.labels(method, status).inc()
        return response

    def _authenticate(self, request: web.Request) -> None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        is_open = not self._authorization or request.path == _HEALTH
        if not (is_open or hmac.compare_digest(given, self._authorization or b"")):
            cause = "the header Authorization must be `Bearer` and the token"
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, cause)

    async def _health(self, _: web.Request) -> web.Response:
        is_ready = self._ranker.is_ready
        return _json({"ready": is_ready}, 200 if is_ready else 503)

    async def _status(self, request: web.Request) -> web.Response:
        return _json(_plain(self._ranker.status(_spec_of(request))))

    async def _metadata(self, request: web.Request) -> web.Response:
        model, spec = self._ranker.choose(_spec_of(request))
        metadata = {"signature_def": _plain(signatures(model))}
        return _json({"model_spec": _plain(spec), "metadata": metadata})

    async def _predict(self, request: web.Request) -> web.Response:
        return await self._post(request, self._score)

    async def _recommend(self, request: web.Request) -> web.Response:
        return await self._post(request, functools.partial(self._list, "context"))

    async def _similar(self, request: web.Request) -> web.Response:
        return await self._post(request, functools.partial(self._list, "item"))

    async def _post(self, request: web.Request, answer: Callable) -> web.Response:
        body = await self._read_body(request)  # Until it has come, the request takes no place.
        deadline = time.monotonic() + MAX_SECONDS
        with self._ranker.admission.admitted(deadline) as enlarge:
            arguments = body, _spec_of(request), deadline, enlarge
            return await self._loop.run_in_executor(self._scoring, answer, *arguments)

    async def _read_body(self, request: web.Request) -> bytes:
        def cancel(why: Refusal) -> None:
            self._loop.call_soon_threadsafe(request.content.set_exception, why)

        try:
            with self._ranker.uploads.receiving(cancel):
                return await request.read()
        except web.HTTPRequestEntityTooLarge:
            cause = f"the body is over the limit of {MAX_REQUEST_BYTES >> 20} MiB"
            raise Refusal(grpc.StatusCode.OUT_OF_RANGE, cause) from None
        except (web.RequestPayloadError, ConnectionError):
            raise invalid("the body is cut short or garbled") from None

    def _score(
        self, body: bytes, spec: ModelSpec, deadline: float, enlarge: Enlarge
    ) -> web.Response:
        if len(body) > SMALL_BODY_BYTES:
            enlarge()
        request = JsonRequest(body)
        spec.signature_name = request.signature_name
        model, spec = self._ranker.choose(spec)
        inputs, count = request.inputs(model.plan.inputs)
        scores = self._ranker.scores(model, inputs, count, deadline, request.tag, enlarge)
        about = {"model_spec": _plain(spec), "request_id": request.tag.request_id}
        return _json(request.answer(model.outputs, scores) | about)

    def _list(
        self, subject: str, body: bytes, spec: ModelSpec, deadline: float, enlarge: Enlarge
    ) -> web.Response:
        if len(body) > SMALL_BODY_BYTES:
            enlarge()
        request = list_request(body, subject)
        model, spec = self._ranker.choose(spec)
        items, scores = self._ranker.items(model, request, deadline, enlarge)
        pairs = zip(items, scores.tolist(), strict=True)
        listed = [{"item": i, "score": s if math.isfinite(s) else None} for i, s in pairs]
        about = {"model_spec": _plain(spec), "request_id": request.tag.request_id}
        return _json({"items": listed} | about)


def _spec_of(request: web.Request) -> ModelSpec:
    path = request.match_info
    version = {"value": int(path["version"])} if "version" in path else None
    return ModelSpec(name=path["name"], version=version, version_label=path.get("label"))


def _plain(message: Any) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _json(content: dict[str, Any], status: int = 200) -> web.Response:
    return web.Response(
        text=json.dumps(content) + "\n", status=status, content_type="application/json"
    )
