"""A `Table`'s settings as the structures of ops/c_api/tables.cc."""

from collections.abc import Mapping, Sequence
from ctypes import POINTER, Structure, c_char_p, c_float, c_int64, c_size_t, c_uint64
from typing import Any

from monolith_ops.table_spec import STATE_PREFIX, Encoding, Table


class PlainRule(Structure):
    _fields_ = (("name", c_char_p), ("settings", POINTER(c_float)), ("setting_count", c_size_t))


class PlainSegment(Structure):
    _fields_ = (("dim", c_int64), ("initializer", PlainRule), ("optimizer", PlainRule))


class PlainConfig(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("name_size", c_size_t),
        ("seed", c_uint64),
        ("segments", POINTER(PlainSegment)),
        ("segment_count", c_size_t),
        ("admit_after", c_int64),
        ("admit_period", c_int64),
        ("admit_probability", c_float),
        ("ttl", c_int64),
        ("max_rows", c_int64),
        ("encoding", c_char_p),
    )


def plain_config(name: str, spec: Table, seed: int, encoding: Encoding | None) -> PlainConfig:
    """A table that is frozen or for serving has no optimizer state, and drops no row by itself."""
    is_fixed, is_state = bool(encoding) or spec.frozen, name.startswith(STATE_PREFIX)
    own_rule = "assign" if is_state else "frozen" if is_fixed else None
    segments = [
        PlainSegment(
            segment.dim,
            _rule(vars(segment.initializer)),
            _rule({"name": own_rule} if own_rule else vars(segment.optimizer)),
        )
        for segment in spec.all_segments().values()
    ]
    policy = Table() if is_fixed else spec
    return PlainConfig(
        name=name.encode(),
        name_size=len(name.encode()),
        seed=seed,
        segments=_array(PlainSegment, segments),
        segment_count=len(segments),
        admit_after=policy.admit_after,
        admit_period=policy.admit_period,
        admit_probability=0 if spec.frozen else policy.admit_probability,
        ttl=policy.ttl or 0,
        max_rows=policy.max_rows or 0,
        encoding=("float32" if is_state or not encoding else encoding).encode(),
    )


def _rule(fields: Mapping[str, Any]) -> PlainRule:
    settings = [value for key, value in fields.items() if key != "name"]
    return PlainRule(fields["name"].encode(), _array(c_float, settings), len(settings))


def _array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)
