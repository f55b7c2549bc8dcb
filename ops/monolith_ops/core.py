"""Calls the C API of ops/c_api. It needs no TensorFlow, and other threads run during a call."""

import ctypes
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np


class CoreError(ValueError):
    """The C++ core has refused its input."""


class Span(ctypes.Structure):
    """ops/base/span.h"""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


def library_path(name: str) -> str:
    found = importlib.util.find_spec(f"monolith_ops.{name}")
    if not (found and found.origin):
        raise ImportError("Monolith's C++ core is not built. Run `make install` in the checkout.")
    return found.origin


_library = ctypes.CDLL(library_path("_monolith_core"))


def vector(values: Any, dtype: type) -> np.ndarray:
    """An input as the C API reads it. An array or a tensor of that type is not copied."""
    array = np.asarray(values, order="C")
    if array.ndim != 1:
        raise CoreError(f"an array must have rank 1, got rank {array.ndim}")
    return array.astype(dtype, casting="same_kind" if array.size else "unsafe", copy=False)


def span(value: np.ndarray | bytes) -> Span:
    """The caller keeps `value`. C++ may fill bytes that are new, which spares a reply a copy."""
    if isinstance(value, bytes):
        return Span(ctypes.c_void_p.from_buffer(ctypes.c_char_p(value)).value, len(value))
    return Span(value.ctypes.data, value.size)


def spans(values: Sequence[bytes]) -> Span:
    """A Span of Spans."""
    items = (Span * len(values))(*map(span, values))
    outer = Span(ctypes.addressof(items), len(values))
    outer.items = items
    return outer


def call(name: str, *arguments: Any) -> None:
    """An array or bytes pass as a Span, an int as an int64_t, and a ctypes value as it is."""
    function = getattr(_library, f"monolith_{name}")
    function.restype = ctypes.c_char_p
    failure = function(*map(_as_argument, arguments))
    if failure == b"out of memory":
        raise MemoryError
    if failure is not None:
        raise CoreError(failure.decode(errors="replace"))


def _as_argument(value: Any) -> Any:
    if isinstance(value, np.ndarray | bytes):
        return span(value)
    return ctypes.c_int64(value) if isinstance(value, int) else value
