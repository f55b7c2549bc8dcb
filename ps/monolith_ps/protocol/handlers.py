"""Counts and times a gRPC method's calls, and turns its errors into statuses."""

import functools
import logging
from collections.abc import Callable, Collection
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from monolith_base.errors import InputError
from monolith_base.network import Refusal
from monolith_base.telemetry import REQUEST_SECONDS, REQUESTS
from monolith_ops.core import CoreError
from monolith_ps.protocol.step_barrier import TryAgain
from monolith_ps.protocol.wire import Malformed

_STATUSES = {
    TryAgain: grpc.StatusCode.ABORTED,
    Malformed: grpc.StatusCode.INVALID_ARGUMENT,
    CoreError: grpc.StatusCode.INVALID_ARGUMENT,
    InputError: grpc.StatusCode.FAILED_PRECONDITION,
    OSError: grpc.StatusCode.INTERNAL,
}
_MAX_DETAILS = 2000
_log = logging.getLogger("monolith")


def handler(method: Callable) -> Callable:
    name = method.__name__

    @functools.wraps(method)
    def handle(self: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            with REQUEST_SECONDS.labels(name).time():
                reply = method(self, request, context)
        except Refusal as refusal:
            REQUESTS.labels(name, refusal.status.name).inc()
            context.abort(refusal.status, str(refusal)[:_MAX_DETAILS])
        except tuple(_STATUSES) as error:
            status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
            REQUESTS.labels(name, status.name).inc()
            details = str(error)[:_MAX_DETAILS]
            if not isinstance(error, TryAgain):
                _log.warning("refused a %s from %s: %s", name, context.peer(), details)
            context.abort(status, details)
        REQUESTS.labels(name, "OK").inc()
        return reply

    return handle


def service_of(
    servicer: Any, described: ServiceDescriptor, as_bytes: Collection[str] = ()
) -> dict[str, Callable]:
    """For a `Server`. The methods `as_bytes` take and give their messages encoded."""
    methods = {}
    for method in described.methods:
        request, reply = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
        coders = () if method.name in as_bytes else (request.FromString, reply.SerializeToString)
        behaviour = getattr(servicer, method.name)
        methods[method.name] = grpc.unary_unary_rpc_method_handler(behaviour, *coders)
    handlers = [grpc.method_handlers_generic_handler(described.full_name, methods)]
    return {described.full_name: lambda server: server.add_generic_rpc_handlers(handlers)}
