"""The body of `:events`, and what a ranker hands it to."""

import dataclasses
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import grpc

from monolith_base.network import Refusal
from monolith_features import json_cells
from monolith_serving.api.json_requests import parse_body
from monolith_serving.ranker.candidates import invalid
from monolith_serving.ranker.routing import Version
from monolith_streaming import logs
from monolith_streaming.messages import ActionLog

MAX_EVENTS = 10_000
_KEYS = ("rows", "actions", "key", "wait")


class NoSpace(Refusal):
    """HTTP has a status for it, which gRPC lacks."""

    def __init__(self, cause: object):
        super().__init__(grpc.StatusCode.RESOURCE_EXHAUSTED, f"the events were not stored: {cause}")


@dataclasses.dataclass(frozen=True)
class Events:
    """It has `rows`, in which numbers are text, or checked `ActionLog`s."""

    rows: list[dict[str, Any]]
    actions: list[Any]
    key: str | None
    checksum: int  # Of the body.
    wait: bool


class Receipt(NamedTuple):
    is_new: bool
    # Its steps return at once, and it ends when the ranker answers from the events.
    until_served: Iterator[None] | None = None


class Intake(Protocol):
    learns_from_rankings: bool
    threads: int  # That may call `take` at once.

    def take(self, events: Events, versions: Sequence[Version]) -> Receipt:
        """Returns once all are stored, or refuses them. `versions` are their model's."""

    def facts(self) -> dict[str, str]:
        """For the status page."""

    def warnings(self) -> list[str]: ...


def parse_events(body: bytes, key: str | None) -> Events:
    """`key` is from the header Idempotency-Key."""
    fields = parse_body(body, _KEYS, "`rows` or `actions`", json_cells.AS_SPELLED)
    if ("rows" in fields) == ("actions" in fields):
        raise invalid("the body must have either `rows` or `actions`")
    key = key if fields.get("key") is None else fields["key"]
    if not (key is None or (isinstance(key, str) and re.fullmatch(r"[ -~]{1,256}", key))):
        raise invalid("a key has 1 to 256 printable ASCII characters")
    if not isinstance(wait := fields.get("wait", False), bool):
        raise invalid("`wait` must be true or false")
    actions = [_action(n, given) for n, given in enumerate(_objects(fields, "actions"))]
    return Events(_objects(fields, "rows"), actions, key, zlib.crc32(body), wait)


def _objects(fields: dict[str, Any], name: str) -> list[dict[str, Any]]:
    if not isinstance(given := fields.get(name, []), list):
        raise invalid(f"`{name}` must be a list")
    if len(given) > MAX_EVENTS:
        raise invalid(f"`{name}` has {len(given):,} events; the limit is {MAX_EVENTS:,}")
    for number, event in enumerate(given):
        if not isinstance(event, dict):
            raise invalid(f"{name}[{number}] must be an object")
    return given


def _action(number: int, fields: dict[str, Any]) -> Any:
    try:
        action = logs.from_fields(ActionLog, fields)
        if fields.get("time_ms") is None:
            action.time_ms = round(1000 * time.time())
        logs.check(action)
        logs.require_small(action.SerializeToString())
    except logs.Unreadable as error:
        raise invalid(f"actions[{number}]: {error}") from None
    return action
