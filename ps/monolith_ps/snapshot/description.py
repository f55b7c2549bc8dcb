"""What a snapshot says of its model. It is enough to serve it, and holds no code."""

import dataclasses
from typing import Annotated, Any

from pydantic import BaseModel, Field

from monolith_ops.table_spec import Table

Keywords = dict[str, Any]  # The arguments of a class that this package does not know.
_IF_ANY = Field(exclude_if=lambda value: value is None)  # Earlier releases then read the rest.


@dataclasses.dataclass(frozen=True)
class SchemaDescription:
    ids: str  # The id mapping.
    features: dict[str, Keywords]
    tables: dict[str, Table]
    stateful: Annotated[Keywords | None, _IF_ANY] = None  # The rest of a `StatefulSchema`.


class TowerDescription(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    class_name: str = Field(alias="class")
    weight_shapes: list[list[int]]


@dataclasses.dataclass(frozen=True)
class OptimizerDescription:
    name: str
    variables: int


@dataclasses.dataclass(frozen=True)
class Setup:
    """How a run was set up, so that it can be loaded without its job.

    `tower` has a built-in model's arguments, and `optimizer` those of one of Keras's own. Any other
    is code, which is never stored.
    """

    tower: Keywords | None = None
    optimizer: Keywords | None = None
    options: Keywords = dataclasses.field(default_factory=dict)
    has_own_loss: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelDescription:
    """A field has a default if older snapshots lack its key."""

    name: str
    version: int = 1
    schema: SchemaDescription
    labels: dict[str, Keywords]
    tasks: list[str]  # The labels, in the order of the logits.
    tower: TowerDescription
    optimizer: OptimizerDescription
    calibrated: bool = False
    setup: Setup | None = None
    # Of a model that recommends. Its weights come before the tower's, if it has a label.
    retrieval: Annotated[TowerDescription | None, _IF_ANY] = None
