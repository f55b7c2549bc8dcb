"""From what a user gives a trainer to the whole schema of its model."""

import dataclasses
import logging
from collections.abc import Mapping

from monolith.data.attribute_file import AttributeFile
from monolith.data.attribute_reader import read_attributes
from monolith.learner.options import TrainOptions
from monolith_base.errors import InputError
from monolith_features.attributes import Attributes
from monolith_features.label import Label
from monolith_features.schema import Schema
from monolith_features.stateful.schema import (
    Extras,
    StatefulSchema,
    extended,
    recommending,
    with_state,
)

_log = logging.getLogger("monolith")


def assemble_schema(
    base: Schema, extras: Extras, tasks: Mapping[str, Label], files: Mapping[str, AttributeFile]
) -> tuple[Schema, Attributes]:
    """It reads the `files`, which are under "items" and "users"."""
    own = recommending(extended(base, extras, tasks))
    keys = {side: file.key for side, file in files.items()}
    if own:
        keys = {"items": own.item_column, "users": own.user_column}
    joins, attributes = {}, {}
    for side, file in files.items():
        readable = sorted(_columns_read(base) - {*keys.values(), file.key})
        may_filter = side == "items" and bool(own)
        joins[side], attributes[side] = read_attributes(
            file, keys[side], readable, base, may_filter
        )
    schema = extended(base, dataclasses.replace(extras, joins=joins), tasks)
    if isinstance(schema, StatefulSchema) and (unused := schema.unused_features()):
        names = ", ".join(map(repr, unused))
        _log.warning(
            "with no label, only columns of `items` and `users` are used, and not %s", names
        )
    return schema, attributes


def require_one_pass(schema: Schema, options: TrainOptions) -> None:
    if with_state(schema) and (options.epochs > 1 or options.shuffle):
        hint = ". For more training, raise recommend.replays" if recommending(schema) else ""
        raise InputError(
            "a history, a count or `recommend` takes no train.epochs or train.shuffle, with which "
            f"an example would see later ones{hint}"
        )


def _columns_read(schema: Schema) -> set[str]:
    columns = set()
    for name, f in schema.features.items():
        keys = [key for key in (f.by, f.history) if key and key not in schema.features]
        columns |= {*keys} if f.has_memory or f.cross else {schema.column_of(name), f.weights or ""}
    return columns - {""}
