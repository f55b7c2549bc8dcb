"""Where the online stage gets its examples."""

import datetime
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from monolith_base.settings import FineDuration, Name, settings

HOLDOUT_AND_STREAM = "train.holdout would leave a gap before the stream; set it to 0"


def _to_start(value: Any) -> Any:
    if not isinstance(value, str) or value in ("earliest", "latest"):
        return value
    if value.isdecimal():
        return int(value)
    try:
        return datetime.datetime.fromisoformat(value)
    except ValueError:
        cause = "it should be earliest, latest, an offset, or a time like 2026-01-31T12:00Z"
        raise ValueError(f"{cause}, got {value!r}") from None


Offset = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
Start = Literal["earliest", "latest"] | Offset | datetime.datetime


@settings
class Stream:
    """A Kafka topic of the joiner's examples. TLS and SASL come from the environment.

    Args:
        topic: Its name.
        brokers: "HOST:PORT,...". By default MONOLITH_KAFKA_BROKERS, or 127.0.0.1:9092.
        start: Where a model begins that has trained neither the topic nor its dumps: "earliest",
            "latest", an offset, or a time at which examples were written, by default in UTC.
        max_wait: How long a part-filled batch waits for more examples.
        follow: Whether to go on waiting at the topic's end.
        skip_lost: Goes on if examples have aged out of the topic before they were trained, or
            are missing among its dumps.
        topic_id: Kafka's id of a topic that was made anew. The model then takes it from `start`.

    >>> stream = Stream("examples", brokers="kafka:9092", start="latest")
    """

    topic: Name = "examples"
    _: KW_ONLY
    brokers: Name | None = None
    start: Annotated[Start, BeforeValidator(_to_start)] = "earliest"
    max_wait: FineDuration = 1
    follow: bool = True
    skip_lost: bool = False
    topic_id: Name | None = None
