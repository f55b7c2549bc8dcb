"""A client of the ranker's REST API. It needs no TensorFlow."""

import base64
import dataclasses
import json
import math
import urllib.parse
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import urllib3

from monolith_streaming.values import plain


class RankerError(Exception):
    """`status` is that of the HTTP answer, or None if there was none."""

    def __init__(self, message: str, status: int | None = None):
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class Ranked:
    index: int  # Among the candidates that were given.
    candidate: Mapping[str, Any]
    score: float  # NaN, and last, if the model gave none that is finite.
    scores: dict[str, float]  # `score`, and `score_TASK` for each further task.
    version: int  # Of the model.
    request_id: str  # Which actions on this candidate are logged under.


@dataclasses.dataclass(frozen=True)
class Recommended:
    item: str | int
    score: float
    version: int
    request_id: str


class RankerClient:
    """Keeps its connections open, and may be shared by threads.

    Args:
        url: The ranker's, such as "http://127.0.0.1:8501".
        model: The `name` in the job.
        version: A version's number or label. By default the ranker chooses the newest.
        token: If the ranker demands one.
        tls_ca: A PEM file that signed the ranker's certificate, if the system's do not.
        timeout: In seconds.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        version: int | str | None = None,
        token: str | None = None,
        tls_ca: str | None = None,
        timeout: float = 10.0,
    ):
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"url must be like http://127.0.0.1:8501, got {url!r}")
        path = ["v1", "models", model]
        self._events_url = f"{url.rstrip('/')}/v1/models/{urllib.parse.quote(model, '')}:events"
        if version is not None:
            path += ["labels" if isinstance(version, str) else "versions", str(version)]
        quoted = "/".join(urllib.parse.quote(part, safe="") for part in path)
        self._url = f"{url.rstrip('/')}/{quoted}"
        headers = {"Content-Type": "application/json"}
        self._connections = urllib3.PoolManager(
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            ca_certs=tls_ca,
            timeout=timeout,
            maxsize=32,
            # The ranker may have closed an idle connection, and no call does harm twice.
            retries=urllib3.Retry(1, redirect=False, allowed_methods=None),
        )

    def rank(
        self,
        context: Mapping[str, Any] | None,
        candidates: Iterable[Mapping[str, Any]],
        top_k: int | None = None,
        *,
        request_id: str | int | None = None,
    ) -> list[Ranked]:
        """The best `top_k` candidates, best first. `context` has the inputs that they all share.

        A ranker that logs features logs just these, under `request_id` or one that it makes.
        """
        if top_k is not None and top_k < 0:
            raise ValueError(f"top_k must not be negative, got {top_k}")
        context, candidates = {} if context is None else context, list(candidates)
        for inputs in (context, *candidates):
            if not isinstance(inputs, Mapping):
                raise TypeError(
                    "the context and each candidate must be a dict of inputs, like {'item': 7}; "
                    f"got {inputs!r:.60}"
                )
        request = {"context": dict(context), "instances": list(map(dict, candidates))}
        answer = self._post(
            f"{self._url}:predict", request | {"request_id": request_id, "log_top_k": top_k}
        )
        about = int(answer["model_spec"]["version"]), answer["request_id"]
        scores = [p if isinstance(p, dict) else {"score": p} for p in answer["predictions"]]
        scores = [{k: math.nan if v is None else v for k, v in each.items()} for each in scores]
        firsts = [-math.inf if math.isnan(each["score"]) else each["score"] for each in scores]
        best = sorted(range(len(scores)), key=lambda i: -firsts[i])[:top_k]
        return [Ranked(i, candidates[i], scores[i]["score"], scores[i], *about) for i in best]

    def recommend(
        self,
        context: Mapping[str, Any] | None,
        top_k: int = 10,
        *,
        exclude: Iterable[Any] = (),
        filter: Mapping[str, Any] | None = None,
        request_id: str | int | None = None,
    ) -> list[Recommended]:
        """The best items for the user in `context`, best first. `filter` has, for some columns of
        the job's `items`, the value or the values that an item must have."""
        request = {"context": context, "request_id": request_id}
        return self._list("recommend", request, top_k, exclude, filter)

    def similar(
        self,
        item: Any,
        top_k: int = 10,
        *,
        exclude: Iterable[Any] = (),
        filter: Mapping[str, Any] | None = None,
    ) -> list[Recommended]:
        """The items most like this one, likewise."""
        return self._list("similar", {"item": item}, top_k, exclude, filter)

    def send_rows(
        self, rows: Iterable[Mapping[str, Any]], *, key: str | None = None, wait: bool = False
    ) -> bool:
        """Gives whole rows, as in the data, to learn from. It returns once they are stored.

        To try again after an error without counting them twice, give a `key` of your own. With
        `wait` it returns whether the ranker came to answer from them within 5 seconds.
        """
        request = {"rows": list(map(dict, rows)), "key": key or uuid.uuid4().hex, "wait": wait}
        return self._post(self._events_url, request, "accepted").get("served", False)

    def send_action(
        self,
        request_id: str | int,
        item_id: str | int,
        kind: str = "click",
        value: float | None = None,
        *,
        wait: bool = False,
    ) -> bool:
        """Says what a user did with an item that was ranked, likewise. A repeat counts once."""
        action = {"request_id": request_id, "item_id": item_id, "kind": kind, "value": value}
        request = {"actions": [action], "wait": wait}
        return self._post(self._events_url, request, "accepted").get("served", False)

    def _list(
        self, verb: str, request: dict[str, Any], top_k: int, exclude: Iterable[Any], wanted: Any
    ) -> list[Recommended]:
        excluded = [exclude] if isinstance(exclude, str | bytes) else list(exclude)
        answer = self._post(
            f"{self._url}:{verb}", request | {"top_k": top_k, "exclude": excluded, "filter": wanted}
        )
        about = int(answer["model_spec"]["version"]), answer["request_id"]
        return [Recommended(each["item"], each["score"], *about) for each in answer["items"]]

    def _post(self, url: str, request: dict, expected: str = "request_id") -> dict[str, Any]:
        """A ranker's answer has the key `expected`."""
        try:
            body = json.dumps(request, default=_as_json)
            response = self._connections.request("POST", url, body=body)
        except urllib3.exceptions.HTTPError as error:
            cause = f"{getattr(error, 'reason', error)!s:.200}"
            raise RankerError(f"no REST answer from {url}: {cause}") from None
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer = response.json() if is_json else {}
        if response.status != 200 or expected not in answer:
            cause = answer.get("error", f"{url}: {response.status} {response.reason}")
            raise RankerError(cause, response.status)
        return answer


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()}
    if (simpler := plain(value)) is not value:
        return simpler
    raise TypeError(f"an input is text, a number or a list of them, got {value!r}")
