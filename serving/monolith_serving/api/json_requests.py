"""The body of a REST call: predict in TensorFlow Serving's two forms, or one for a list."""

import array
import base64
import binascii
import contextlib
import json
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monolith_base.errors import suggestion
from monolith_features import json_cells
from monolith_serving.ranker import candidates
from monolith_serving.ranker.candidates import invalid, named
from monolith_serving.ranker.log_tag import LogTag
from monolith_serving.ranker.served_lists import ListRequest

_KEYS = ("instances", "inputs", "context", "signature_name", "request_id", "log_top_k")
_LIST_KEYS = ("top_k", "exclude", "filter", "request_id", "log_top_k")
# Whole numbers are exact as Python's, and far quicker so than as text.
_NUMBERS = json_cells.AS_SPELLED | {"parse_int": None}


class JsonRequest:
    """`instances` has an object for each candidate, or `inputs` has a list for each input.
    `context` has the inputs that all candidates share."""

    def __init__(self, body: bytes):
        self._fields = parse_body(body, _KEYS, "`instances` or `inputs`")
        self._is_by_row = "instances" in self._fields
        if self._is_by_row == ("inputs" in self._fields):
            raise invalid("the body must have either `instances` or `inputs`")
        self.signature_name = ascii(self._fields.get("signature_name") or "")[1:-1]
        self.tag = _tag(self._fields)

    def inputs(self, columns: Sequence[str]) -> tuple[dict[str, pa.Array], int]:
        """With the number of candidates."""
        cells = self._by_row(columns) if self._is_by_row else self._by_column(columns)
        context = self._fields.get("context", {})
        if not isinstance(context, dict):
            raise invalid("`context` must be an object")
        candidates.require_known(context, columns)
        if twice := context.keys() & cells.keys():
            raise invalid(f"{named(min(twice))} is given both in `context` and for the candidates")
        inputs = {}
        for name, values in (cells | {name: [value] for name, value in context.items()}).items():
            candidates.require_few(len(values), named(name))
            inputs[name], nested = _to_column(values)
            if nested:
                raise invalid(f"{named(name)}, candidate {nested[0]}: {json_cells.RULE}")
        if self._is_by_row:
            return inputs, len(self._fields["instances"])
        return inputs, candidates.count_candidates(inputs)

    def answer(self, outputs: Sequence[str], scores: np.ndarray) -> dict[str, Any]:
        is_finite = np.isfinite(scores)
        if not is_finite.all():  # JSON has no NaN and no infinity.
            scores = np.where(is_finite, scores, np.array(None))
        if len(outputs) == 1:
            return {"predictions" if self._is_by_row else "outputs": scores[:, 0].tolist()}
        if self._is_by_row:
            return {"predictions": [dict(zip(outputs, s, strict=True)) for s in scores.tolist()]}
        return {"outputs": dict(zip(outputs, scores.T.tolist(), strict=True))}

    def _by_row(self, columns: Sequence[str]) -> dict[str, list]:
        rows = self._fields["instances"]
        if not isinstance(rows, list):
            raise invalid("`instances` must be a list")
        candidates.require_few(len(rows), "`instances`")
        rows = [_by_name(row, columns, f"instances[{i}]") for i, row in enumerate(rows)]
        names = {name for row in rows for name in row}
        candidates.require_known(names, columns)
        return {name: [row.get(name) for row in rows] for name in names}

    def _by_column(self, columns: Sequence[str]) -> dict[str, list]:
        given = _by_name(self._fields["inputs"], columns, "`inputs`")
        candidates.require_known(given, columns)
        return {name: v if isinstance(v, list) else [v] for name, v in given.items()}


def list_request(body: bytes, subject: str) -> ListRequest:
    """Its `subject` is the key "context" or "item"."""
    fields = parse_body(body, (subject, *_LIST_KEYS), f"`{subject}`")
    if subject == "item" and isinstance(fields.get("item"), list | None):
        raise invalid("the body must have one `item`")
    for key, kind in (("context", dict), ("filter", dict), ("exclude", list), ("top_k", int)):
        if fields.get(key) is not None and type(fields[key]) is not kind:
            rule = {dict: "an object", list: "a list", int: "a whole number"}[kind]
            raise invalid(f"`{key}` must be {rule}")

    def column(name: str, given: list) -> pa.Array:
        candidates.require_few(len(given), f"`{name[:100]}`")
        cells, nested = _to_column(given) if given else (pa.nulls(0), [])
        if nested:
            raise invalid(f"`{name[:100]}` {json_cells.RULE}")
        return cells

    def values(name: str, given: list) -> pa.Array:
        if any(isinstance(value, list) for value in given):
            raise invalid(f"`{name[:100]}` {json_cells.RULE}")
        return column(name, given)

    wanted = {k: v if isinstance(v, list) else [v] for k, v in (fields.get("filter") or {}).items()}
    return ListRequest(
        {name: column(name, [value]) for name, value in (fields.get("context") or {}).items()},
        column("item", [fields["item"]]) if subject == "item" else None,
        fields.get("top_k"),
        values("exclude", fields.get("exclude") or []),
        {name: values(f"filter.{name}", own) for name, own in wanted.items()},
        _tag(fields),
    )


def parse_body(
    body: bytes, keys: Sequence[str], main: str, numbers: dict[str, Any] = _NUMBERS
) -> dict[str, Any]:
    """`main` names the keys that it cannot do without."""
    try:
        fields = json.loads(body, object_hook=_bytes_or_object, **numbers)
    except (ValueError, RecursionError) as error:
        raise invalid(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise invalid(f"the body must be an object with {main}")
    if unknown := fields.keys() - keys:
        key = min(unknown)
        raise invalid(f"unknown key {key[:100]!r}; {suggestion(key[:100], keys)}")
    return fields


def _tag(fields: dict[str, Any]) -> LogTag:
    return LogTag.of(*(_spelled(fields.get(key)) for key in ("request_id", "log_top_k")))


def _spelled(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _to_column(values: list) -> tuple[pa.Array, list[int]]:
    """As `json_cells.to_column`, but whole numbers stay numbers if there is nothing else."""
    with contextlib.suppress(TypeError, OverflowError):
        numbers = pa.py_buffer(array.array("q", values))
        return pa.Array.from_buffers(pa.int64(), len(values), [None, numbers]), []
    kind = pa.list_(pa.int64()) if isinstance(values[0], list) else pa.int64()
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if all(type(value) in (int, list, types.NoneType) for value in values):
            return pa.array(values, kind), []
    return json_cells.to_column(values, pa.large_binary())


def _by_name(value: Any, columns: Sequence[str], field: str) -> dict[str, Any]:
    """A model's only input need not be named."""
    if isinstance(value, dict):
        return value
    if len(columns) > 1:
        raise invalid(f"{field} must be an object, with the model's inputs by name")
    return {columns[0]: value}


def _bytes_or_object(fields: dict[str, Any]) -> Any:
    if len(fields) != 1 or "b64" not in fields:
        return fields
    try:
        return base64.b64decode(fields["b64"], validate=True)
    except (binascii.Error, TypeError, ValueError):
        raise invalid("the value of a `b64` is not Base64") from None
