"""Pulls, pushes and lookups, from their bytes to the bytes of their answers. See ops/rpc."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from monolith_ops import core
from monolith_ops.table_set import TableSet

_INT = ctypes.c_int64
# More than the tags and lengths of one request.
_FRAMING_BYTES = 80


class _RowFormat(ctypes.Structure):
    _fields_ = (
        ("dims", core.Span),
        ("shards", _INT),
        ("max_bytes", _INT),
        ("is_bfloat16", ctypes.c_bool),
    )


class _Receiver(ctypes.Structure):
    _fields_ = (("format", _RowFormat), ("shard", _INT), ("workers", _INT))


class Request(ctypes.Structure):
    """A pull or a push that has been checked. shard.proto explains the fields."""

    _fields_ = tuple(
        (name, _INT)
        for name in (
            *("worker_count", "step", "id_count", "time", "expire", "is_ahead", "reply_bytes"),
            *("examples", "version"),
            *("gradients_start", "gradients_size", "state_start", "state_size"),
        )
    )
    exchange: bytes  # That it is a part of.
    workers: list[int]

    @property
    def has_time(self) -> bool:
        return bool(self.time >= 0)

    @property
    def dense_gradients(self) -> np.ndarray:
        size, start = self.gradients_size // 4, self.gradients_start
        return np.frombuffer(self.exchange, np.float32, size, start)

    @property
    def dense_state(self) -> memoryview:
        return memoryview(self.exchange)[self.state_start :][: self.state_size]


class Responder:
    """For the `tables` of one shard. The rows of a message may take `max_bytes`."""

    def __init__(
        self,
        tables: TableSet,
        shard: int,
        shards: int,
        max_bytes: int,
        workers: int = 0,
        wire: str = "float32",
    ):
        self._tables, self._workers = tables, workers
        self._dims = np.array([spec.row_dim for spec in tables.specs.values()], np.int32)
        row_format = _RowFormat(core.span(self._dims), shards, max_bytes, wire == "bfloat16")
        self._receiver = ctypes.pointer(_Receiver(row_format, shard, workers))

    def check(self, exchange: bytes) -> tuple[Request | None, Request | None]:
        """The push and the pull of an ExchangeRequest."""
        return self._check("check_push", exchange), self._check("check_pull", exchange)

    def answer(self, pulls: Sequence[Request], admit: bool, rest: bytes) -> list[bytes]:
        """A PullReply for each, which has the encoded fields `rest` beside the rows."""
        replies = [bytes(pull.reply_bytes + len(rest)) for pull in pulls]
        given = core.spans([pull.exchange for pull in pulls]), ctypes.c_bool(admit), rest
        core.call(
            "answer_pulls", self._tables.addresses, self._receiver, *given, core.spans(replies)
        )
        return replies

    def apply(self, pushes: Sequence[Request]) -> None:
        exchanges = core.spans([push.exchange for push in pushes])
        core.call("apply_pushes", self._tables.addresses, self._receiver, exchanges)

    def read(self, request: bytes) -> bytes:
        """From a ReadRequest to its ReadReply."""
        core.call("check_read", self._receiver, request, ctypes.byref(size := _INT()))
        reply = bytes(size.value)
        core.call("answer_read", self._tables.addresses, self._receiver, request, reply)
        return reply

    def _check(self, function: str, exchange: bytes) -> Request | None:
        request, workers = Request(), np.empty(self._workers, np.int64)
        core.call(function, self._receiver, exchange, workers, ctypes.byref(request))
        request.exchange, request.workers = exchange, workers[: request.worker_count].tolist()
        return request if request.workers else None


def run_of_read(request: bytes) -> str:
    core.call("run_of_read", request, ctypes.byref(run := core.Span()))
    return ctypes.string_at(run.data, run.size).decode(errors="replace")


class Router:
    """A worker's side. `TableSet` explains `ids` and `splits`.

    It writes each shard's ExchangeRequest as far as the arrays go. Messages that are concatenated
    merge, so the caller appends one with the other fields.
    """

    def __init__(self, dims: Sequence[int], shards: int, wire: str):
        self._dims, self._shards = np.array(dims, np.int32), shards
        row_format = _RowFormat(core.span(self._dims), shards, 0, wire == "bfloat16")
        self._format = ctypes.pointer(row_format)

    def pulls(self, ids: Any, splits: Any, counts: Any = ()) -> list[np.ndarray]:
        return self._write("write_pulls", ids, splits, core.vector(counts, np.int32))

    def pushes(self, ids: Any, splits: Any, gradients: Any) -> list[np.ndarray]:
        return self._write("write_pushes", ids, splits, core.vector(gradients, np.float32))

    def read_replies(
        self, ids: Any, splits: Any, replies: Sequence[bytes], weight_bytes: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """The rows, the bytes of the tower's weights, and their version."""
        ids, splits = core.vector(ids, np.int64), core.vector(splits, np.int64)
        rows = np.empty((splits[1:] - splits[:-1]) @ self._dims, np.float32)
        weights, version = np.empty(weight_bytes, np.uint8), _INT()
        outputs = rows, weights, ctypes.byref(version)
        core.call("read_replies", self._format, ids, splits, core.spans(replies), *outputs)
        return rows, weights, version.value

    def _write(self, function: str, ids: Any, splits: Any, values: np.ndarray) -> list[np.ndarray]:
        ids, splits = core.vector(ids, np.int64), core.vector(splits, np.int64)
        size = ids.nbytes + values.nbytes + self._shards * (splits.nbytes + _FRAMING_BYTES)
        buffer, ends = np.empty(size, np.uint8), np.empty(self._shards, np.int64)
        core.call(function, self._format, ids, splits, values, buffer, ends)
        return [buffer[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]
