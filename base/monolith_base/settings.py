"""What every class of settings shares: it is frozen, checks its values and refuses unknown keys."""

import dataclasses
import fractions
import functools
import re
from typing import Annotated, Any, TypeVar, dataclass_transform

import pydantic
from pydantic import BeforeValidator, Field

T = TypeVar("T")

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, lt=2**62)]
Name = Annotated[str, Field(min_length=1)]

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _to_seconds(value: Any) -> Any:
    if not isinstance(value, str) or value.isdigit():
        return value
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", value):
        seconds = fractions.Fraction(match[1]) * _UNIT_SECONDS[match[2]]
        if seconds.denominator == 1:
            return int(seconds)
    raise ValueError("a duration is whole seconds: a number, or a number with s, m, h, d or w")


def _to_fine_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]?)", value)):
        raise ValueError("a duration is seconds, or a number with ms, s, m, h, d or w")
    return float(match[1]) * ({"ms": 0.001, "": 1} | _UNIT_SECONDS)[match[2]]


Duration = Annotated[Count, BeforeValidator(_to_seconds)]
FineDuration = Annotated[float, Field(ge=0.05, lt=2**40), BeforeValidator(_to_fine_seconds)]


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def settings(cls: type[T]) -> type[T]:
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    validate, names = checked.__init__, checked.__match_args__

    @functools.wraps(validate)
    def initialize(self: T, *positional: Any, **named: Any) -> None:
        try:
            validate(self, *positional, **named)
        except pydantic.ValidationError as error:
            raise ValueError(f"{cls.__name__}: {_explain(error.errors()[0], names)}") from None

    checked.__init__ = initialize
    return checked


def _explain(error: Any, positional_names: tuple[str, ...]) -> str:
    """Pydantic's own message calls an argument by its position, and fills several lines."""
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not error["loc"]:
        return cause
    first = dict(enumerate(positional_names)).get(error["loc"][0], error["loc"][0])
    got = "" if error["type"].startswith(("missing", "unexpected")) else f", got {error['input']!r}"
    return f"{'.'.join(map(str, [first, *error['loc'][1:]]))}: {cause}{got}"


def added_later(default: T) -> T:
    """A field that is stored only when it is used, so that earlier releases read the rest."""
    return Field(default, exclude_if=lambda value: value == default)


def to_plain(value: Any) -> Any:
    """Settings as the dicts, lists and scalars that their class reads back."""
    return pydantic.TypeAdapter(Any).dump_python(value, mode="json")
