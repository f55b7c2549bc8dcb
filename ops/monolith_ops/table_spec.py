"""What a table is to be. `HashTable` and `TableSet` make real ones from it."""

import math
from dataclasses import KW_ONLY, field
from typing import Annotated, Literal

from pydantic import Field

from monolith_base.settings import Count, Duration, Name, added_later, settings
from monolith_ops.initializers import Constant, Initializer, Uniform
from monolith_ops.optimizers import Adagrad, Optimizer

SLICES = 256
ALL_SLICES = range(SLICES)
# Where a table has these very objects, nobody chose them, and a trainer may choose better.
UNCHOSEN_OPTIMIZER, UNCHOSEN_INITIALIZER = Adagrad(), Uniform()

# A table whose name starts so holds records of any bits, and an update replaces its rows.
STATE_PREFIX = "monolith/state/"

Dim = Annotated[int, Field(ge=1, le=2**16)]
Encoding = Literal["float32", "float16", "int8"]


def slices_of(shard: int, shards: int) -> range:
    """Slice `s` belongs to the shard `s * shards // SLICES`."""
    return range(math.ceil(shard * SLICES / shards), math.ceil((shard + 1) * SLICES / shards))


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


@settings
class Segment:
    """A further vector in each row, such as DeepFM's first-order weight.

    With no `optimizer` it has the table's.
    """

    dim: Dim
    _: KW_ONLY
    optimizer: Optimizer | None = None
    initializer: Initializer = field(default_factory=Constant)


@settings
class Table:
    """The settings of one embedding table.

    Args:
        dim: The length of each id's vector.
        optimizer, initializer: Unless they are given, a trainer fits them to the model's width.
        segments: Further vectors in the same row, by name.
        admit_after: An id gets its row at this occurrence, and reads as zeros until then.
        admit_period: Waiting ids are counted until about this many others have come to wait, and
            for at most twice as long.
        admit_probability: Instead, the chance that an occurrence gives an id its row.
        ttl: A row goes when it was not seen for this long in event time: seconds, or as "90d".
        max_rows: Beyond this, the rows seen longest ago go. Each slice has a 256th of it.
        frozen: Keeps the rows that a warm start brought, and adds none.

    >>> Table(16, admit_after=2, ttl="2h").ttl
    7200
    """

    dim: Dim = 8
    _: KW_ONLY
    optimizer: Optimizer = field(default_factory=lambda: UNCHOSEN_OPTIMIZER)
    initializer: Initializer = field(default_factory=lambda: UNCHOSEN_INITIALIZER)
    segments: dict[Name, Segment] = field(default_factory=dict)
    admit_after: Annotated[int, Field(ge=1, lt=2**16)] = 1
    admit_period: Annotated[int, Field(ge=1, le=2**40)] = 2**20
    admit_probability: Annotated[float, Field(gt=0, le=1)] = 1.0
    ttl: Duration | None = None
    max_rows: Annotated[Count, Field(ge=SLICES)] | None = None
    frozen: bool = added_later(False)

    def __post_init__(self) -> None:
        if self.admit_after > 1 and self.admit_probability < 1:
            raise ValueError("give admit_after or admit_probability, not both")
        if self.frozen and (self.ttl or self.max_rows):
            raise ValueError("a frozen table keeps its rows, so it takes no ttl or max_rows")
        if self.row_dim > 2**16:
            raise ValueError(f"a row has at most 65536 weights, got {self.row_dim}")

    @property
    def row_dim(self) -> int:
        return self.dim + sum(segment.dim for segment in self.segments.values())

    def all_segments(self) -> dict[str, Segment]:
        """The parts of a row in their order, each with its optimizer. The first is named ""."""
        return {"": Segment(self.dim, optimizer=self.optimizer, initializer=self.initializer)} | {
            name: Segment(s.dim, optimizer=s.optimizer or self.optimizer, initializer=s.initializer)
            for name, s in sorted(self.segments.items())
        }
