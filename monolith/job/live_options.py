"""The `live:` keys of a job. Only `monolith live` reads them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from monolith_base.settings import Count, Duration, FineDuration, Name, settings

_UNIT_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}


def _to_bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?([kmgt]?b|)", value.lower())):
        raise ValueError("a size is bytes, or a number with kB, MB, GB or TB")
    return int(float(match[1]) * _UNIT_BYTES[match[2]])


def _as_list(value: Any) -> Any:
    return [kind.strip() for kind in value.split(",")] if isinstance(value, str) else value


@settings
class LiveOptions:
    """
    Args:
        kinds, impression, window, retention, negative_rate: As the flags of `monolith-stream join`.
            The kinds are by default the labels' columns, or "click". The window is by default 1
            second, and with an `impression` 30.
        item: The input that actions name as their `item_id`.
        keep: How long trained events stay in the log, for a dump.
        max_size: Past this, they go sooner.
        max_backlog: While more events than this wait to be trained, new ones are refused.
    """

    kinds: Annotated[tuple[Name, ...], BeforeValidator(_as_list)] = ()
    impression: Name | None = None
    window: FineDuration | None = None
    retention: Duration = 7 * 86400
    negative_rate: Annotated[float, Field(ge=1e-6, le=1)] = 1.0
    item: Name | None = None
    keep: Duration = 7 * 86400
    max_size: Annotated[Count, BeforeValidator(_to_bytes)] = 10**9
    max_backlog: Count = 100_000

    def __post_init__(self) -> None:
        if self.window_seconds > self.retention:
            raise ValueError("the window must be no longer than the retention")

    @property
    def window_seconds(self) -> float:
        return self.window or (30 if self.impression else 1)
