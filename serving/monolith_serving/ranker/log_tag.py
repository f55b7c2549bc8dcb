"""What a request says of its own logging."""

import dataclasses
import re
import uuid
from typing import Any

from monolith_serving.ranker.candidates import invalid


@dataclasses.dataclass(frozen=True)
class LogTag:
    request_id: str
    top_k: int | None

    @classmethod
    def of(cls, request_id: Any, top_k: Any) -> "LogTag":
        if request_id is not None and not _is(request_id, r"[ -~]{1,256}"):
            raise invalid("a request id has 1 to 256 printable ASCII characters")
        if top_k is not None and not _is(top_k, r"[0-9]{1,9}"):
            raise invalid("log_top_k must be a whole number from 0 up")
        return cls(request_id or uuid.uuid4().hex, top_k and int(top_k))


def _is(value: Any, pattern: str) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(pattern, value))
