"""What a feature is: a column and a chain of transforms."""

import itertools
from dataclasses import KW_ONLY
from typing import Annotated, Literal

from pydantic import Field

from monolith_base.settings import Count, Duration, Name, added_later, settings

_NOT_DENSE = ("table", "buckets", "cross", "hash", "modulo", "quotient_remainder", "weights")
_NOT_CROSSED = ("column", "split", "log1p", "buckets", "mask", "weights")
_NOT_REMEMBERED = ("column", "split", "mask", "buckets", *_NOT_DENSE[2:])
_HISTORY_LENGTH, _MAX_HISTORY_LENGTH = 50, 4096


@settings
class Feature:
    """One input of a model. With no arguments: the id in the column of the feature's name.

    Transforms apply in the order of these arguments.

    Args:
        column: Where the values come from. A cell holds one value, a list, or nothing.
        split: Cuts text into a list at this separator.
        cross: Instead of a column, every combination of these other features' ids.
        mask: Values to drop, such as padding.
        max_length: Keeps at most this many values of a list: the `keep` "last" or "first".
        log1p: Reads numbers, and takes sign(x) log(1 + |x|).
        buckets: Reads numbers. The id is how many of these boundaries are at or below each.
        hash: Scrambles ids, so that `modulo` collides at random on whole numbers too.
        modulo: Folds ids into this many rows, to compare with the hashing trick.
        quotient_remainder: Gives an id the rows of id // n and id % n, likewise.
        dense: Passes one number to the tower. An empty cell is 0.
        dim: With `dense`, passes a vector of this many numbers.
        table: The table of the rows. Features may share one.
        weights: A column with a weight for each id, split as the ids are.
        pool: How a list's vectors become one. "mean" divides their weighted sum by the sum of the
            weights, and "sqrt" by the root of the sum of their squares. "sequence" leaves
            `max_length` vectors unpooled, and adds a mask.
        history: Instead of a column, the last `max_length` ids that this feature or column had
            in earlier examples with the same `by`.
        count: Or the sum of this label or column over those examples. True counts them all.
        by: The feature or column whose id they share, such as the user.
        when: A label or column. Only examples in which it is above 0 are remembered.
        half_life: A count halves in this much event time.

    >>> watched = Feature(split=" ", table="movie", max_length=50)
    >>> clicked = Feature(history="item", by="user", when="click", table="item")
    """

    column: Name | None = None
    _: KW_ONLY
    split: Name | None = None
    cross: Annotated[tuple[Name, ...], Field(min_length=2)] | None = None
    mask: tuple[str | int | float, ...] = ()
    max_length: Annotated[int, Field(ge=1, le=2**20)] | None = None
    keep: Literal["first", "last"] = "last"
    log1p: bool = False
    buckets: Annotated[tuple[float, ...], Field(min_length=1)] | None = None
    hash: bool = False
    modulo: Count | None = None
    quotient_remainder: Annotated[Count, Field(ge=2)] | None = None
    dense: bool = False
    dim: Annotated[int, Field(ge=1, le=2**16)] = added_later(1)
    table: Name | None = None
    weights: Name | None = None
    pool: Literal["sum", "mean", "sqrt", "sequence"] = "mean"
    history: Name | None = added_later(None)
    count: Literal[True] | Name | None = added_later(None)
    by: Name | None = added_later(None)
    when: Name | None = added_later(None)
    half_life: Duration | None = added_later(None)

    def __post_init__(self) -> None:
        self._settle_memory()
        self._exclude("dense", _NOT_DENSE)
        self._exclude("cross", _NOT_CROSSED)
        self._exclude("quotient_remainder", ("weights",))
        if self.dim > 1 and not self.dense:
            raise ValueError("`dim` needs `dense`; the dim of an id's vector is its table's")
        if self.log1p and not self.reads_numbers:
            raise ValueError("log1p needs `dense` or `buckets`")
        if self.pool == "sequence" and (self.dense or self.quotient_remainder):
            raise ValueError("a sequence cannot be `dense` or use `quotient_remainder`")
        if self.pool == "sequence" and not self.max_length:
            raise ValueError("a sequence needs `max_length`")
        if any(low >= high for low, high in itertools.pairwise(self.buckets or ())):
            raise ValueError(f"buckets must rise, got {list(self.buckets or ())}")

    @property
    def reads_numbers(self) -> bool:
        return self.dense or self.buckets is not None

    @property
    def keeps_ids(self) -> bool:
        """Whether each value of its column has a row of its own, under that value's id."""
        changes_them = self.cross or self.hash or self.modulo or self.quotient_remainder
        return not (changes_them or self.reads_numbers or self.has_memory)

    @property
    def has_memory(self) -> bool:
        return bool(self.history or self.count)

    def _settle_memory(self) -> None:
        self._exclude("history", (*_NOT_REMEMBERED, "count", "dense", "half_life"))
        self._exclude("count", (*_NOT_REMEMBERED, "max_length"))
        if self.has_memory and not self.by:
            raise ValueError("a `history` or a `count` needs `by`, such as `by: user`")
        if (self.by or self.when or self.half_life) and not self.has_memory:
            raise ValueError("`by`, `when` and `half_life` need a `history` or a `count`")
        if self.history:
            object.__setattr__(self, "max_length", self.max_length or _HISTORY_LENGTH)
            if (self.max_length or 0) > _MAX_HISTORY_LENGTH or self.keep != "last":
                raise ValueError(f"a history keeps the last ids, and at most {_MAX_HISTORY_LENGTH}")
        if self.count:
            object.__setattr__(self, "dense", True)
            if self.count in ("true", "True"):  # A job file's values are text.
                object.__setattr__(self, "count", True)
            if self.dim > 1:
                raise ValueError("a count is one number, so it takes no `dim`")

    def _exclude(self, key: str, others: tuple[str, ...]) -> None:
        for other in others:
            if getattr(self, key) and getattr(self, other):
                raise ValueError(f"`{key}` and `{other}` do not go together")
