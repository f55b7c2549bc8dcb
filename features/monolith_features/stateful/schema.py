"""What a model reads and stores once it has memory, attributes or `recommend`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from monolith_base.errors import InputError
from monolith_base.settings import Name, settings, to_plain
from monolith_features.feature import Feature
from monolith_features.label import Label
from monolith_features.recommend import Recommend
from monolith_features.schema import OTHER_TABLES, Schema, Tables
from monolith_features.stateful import layouts
from monolith_features.stateful.records import Records
from monolith_ops.table_spec import Table

OWN = "monolith/"  # Starts the names of the columns and features that a model adds for itself.
ITEM_NAME = f"{OWN}name"
# Columns of the joiner's examples. See docs/log-formats.md.
NEGATIVE_RATE, HAS_ACTION, CORRECTS = f"{OWN}negative_rate", f"{OWN}has_action", f"{OWN}corrects"
# One record: the time of the latest example, as of which a request's counts are given.
CLOCK = Records.of("clock", time="f8")
_RECOMMEND_KEYS = [field.name for field in dataclasses.fields(Recommend)]


@settings
class Join:
    """An attribute file has these `columns` for each value of the examples' column `on`."""

    on: Name
    columns: tuple[Name, ...]


@settings
class Extras:
    """`others` is the table under "*", which says when ids that are no feature's are forgotten."""

    recommend: Recommend | None = None
    joins: dict[str, Join] = Field({})
    others: Table = Field(default_factory=Table)


class StatefulSchema(Schema):
    """Examples are read with the features of `inputs`. Its memory turns them into the model's own.

    With no `tasks` the features go to the two towers alone, and none of their tables is stored.
    """

    def __init__(self, base: Schema, extras: Extras, tasks: Mapping[str, Label]):
        super().__init__(base.features, base.tables, base.id_mapping)
        self.extras, self.recommend, self.joins = extras, extras.recommend, extras.joins
        self.has_label = bool(tasks)
        self.remembered = {n: f for n, f in self.features.items() if f.has_memory and tasks}
        labels = enumerate(tasks.values())
        self._task_numbers = {label.column: t for t, label in labels if label.at_least is None}
        self._task_numbers |= {name: t for t, name in enumerate(tasks)}
        self.when = (self.recommend.when or _default_when(tasks)) if self.recommend else None
        self.inputs = Schema(self._input_features(), id_mapping=self.id_mapping)
        self.tables = (self.pooled_tables if tasks else {}) | self._own_tables()

    @property
    def user_column(self) -> str:
        assert self.recommend
        return self.column_named(self.recommend.user)

    @property
    def item_column(self) -> str:
        assert self.recommend
        return self.column_named(self.recommend.item)

    def column_named(self, name: str) -> str:
        """The column of the feature `name`, or else the column of that name."""
        return self.column_of(name) if name in self.features else name

    def ids_named(self, name: str) -> str:
        """The feature of `inputs` that has the ids of a feature or a column."""
        is_feature = name in self.sparse and name not in self.remembered
        return name if is_feature else ids_in(self.column_named(name))

    def numbers_named(self, name: str) -> str | int:
        """The dense feature of `inputs` for a column, or a label's place among the tasks."""
        return self._task_numbers.get(name, f"{OWN}numbers/{self.column_named(name)}")

    def records_of(self, name: str) -> Records:
        """Of a feature with memory. A history has its oldest id first."""
        if (feature := self.features[name]).history:
            return Records.of(f"history/{name}", size="i8", ids=("i8", feature.max_length))
        return Records.of(f"count/{name}", count="f8", time="f8")

    def tower_features(self, side: str) -> dict[str, Feature]:
        """Those that read only the columns of the file `side`."""
        columns = set(self.joins[side].columns) if side in self.joins else set()
        return {
            name: f
            for name, f in self.features.items()
            if not (f.cross or f.has_memory)
            and {self.column_of(name), f.weights or self.column_of(name)} <= columns
        }

    def columns(self) -> list[str]:
        """Every column that scoring reads, and so that a request may give."""
        columns = {self.user_column, self.item_column} if self.recommend else set()
        columns |= {join.on for join in self.joins.values()}
        for name, feature in self._used_features().items():
            if feature.by and feature.by not in self.sparse:
                columns.add(self.column_named(feature.by))
            elif not (feature.cross or feature.by):
                columns |= {self.column_of(name), feature.weights or self.column_of(name)}
        return sorted(columns)

    def unused_features(self) -> list[str]:
        keys = (self.recommend.user, self.recommend.item) if self.recommend else ()
        return sorted(self.features.keys() - self._used_features().keys() - set(keys))

    def to_plain(self) -> dict[str, Any]:
        declared = {"extras": self.extras, "tables": self.pooled_tables}
        return super().to_plain() | {"stateful": to_plain(declared)}

    def _used_features(self) -> dict[str, Feature]:
        if self.has_label:
            return self.features
        return self.tower_features("items") | self.tower_features("users")

    def _input_features(self) -> dict[str, Feature]:
        features = dict(self.features if self.has_label else {})
        ids, numbers = [], [self.when]
        for name, feature in self.remembered.items():
            features[name] = Feature(OWN + name, dense=feature.dense, max_length=feature.max_length)
            features[logged_mark(name)] = Feature(dense=True)
            ids += [feature.by, feature.history]
            numbers += [feature.when, None if feature.count is True else feature.count]
        for name in filter(None, ids):
            if name in self.remembered:
                raise InputError(f"feature {name!r} has memory, so no other can remember by it")
            features.setdefault(self.ids_named(name), Feature(self.column_named(name)))
        for name in filter(None, numbers):
            if isinstance(own := self.numbers_named(name), str):
                features[own] = Feature(self.column_named(name), dense=True)
        if self.recommend:
            features |= {ids_in(c): Feature(c) for c in (self.user_column, self.item_column)}
            if user := self.features.get(self.recommend.user):
                features[ids_in(self.user_column)] = Feature(self.user_column, mask=user.mask)
            features[ITEM_NAME] = Feature()
        if self.recommend or self.remembered:
            features |= dict.fromkeys((NEGATIVE_RATE, HAS_ACTION), Feature(dense=True))
            features[CORRECTS] = Feature(buckets=(0,))  # It has an id just if the cell has a value.
        return features

    def _own_tables(self) -> dict[str, Table]:
        def table_like(name: str | None) -> Table:
            is_pooled = name in self.sparse
            return (
                self.pooled_tables[self.table_of(name or "")] if is_pooled else self.extras.others
            )

        tables = {}
        for name, feature in self.remembered.items():
            records = self.records_of(name)
            tables[records.name] = records.table(table_like(feature.by))
            if feature.half_life:
                tables[CLOCK.name] = CLOCK.table()
        tables = dict(sorted(tables.items()))
        if own := self.recommend:
            tables |= layouts.retrieval_tables(own.dim, table_like(own.user), table_like(own.item))
        return tables


def extras_of(recommend: Recommend | None, tables: Tables) -> Extras:
    """With no joins, which only a trainer can know, and which no table depends on."""
    others = tables if isinstance(tables, Table) else (tables or {}).get(OTHER_TABLES, Table())
    plain = recommend and Recommend(**{key: getattr(recommend, key) for key in _RECOMMEND_KEYS})
    return Extras(plain, others=Table(ttl=others.ttl, max_rows=others.max_rows))


def extended(base: Schema, extras: Extras, tasks: Mapping[str, Label]) -> Schema:
    """`base` itself, if the model keeps nothing but weights."""
    has_memory = any(feature.has_memory for feature in base.features.values())
    is_stateful = has_memory or extras.recommend or extras.joins
    return StatefulSchema(base, extras, tasks) if is_stateful else base


def with_state(schema: Schema) -> StatefulSchema | None:
    """The same, if training writes state. Attributes alone need none."""
    has_state = isinstance(schema, StatefulSchema) and (schema.remembered or schema.recommend)
    return schema if has_state else None  # type: ignore[return-value]


def recommending(schema: Schema) -> StatefulSchema | None:
    return schema if isinstance(schema, StatefulSchema) and schema.recommend else None


def with_keys(
    features: Mapping[str, Feature], recommend: Recommend | None, has_label: bool
) -> dict[str, Feature]:
    """A model with no label has the user and the item as features, whether or not it says so."""
    keys = (recommend.user, recommend.item) if recommend and not has_label else ()
    return dict.fromkeys(keys, Feature()) | dict(features)


def ids_in(column: str) -> str:
    return f"{OWN}ids/{column}"


def logged_mark(name: str) -> str:
    """The column that is 1 where a ranker has logged the value of a feature with memory."""
    return f"{OWN}{name}/is_logged"


def _default_when(tasks: Mapping[str, Label]) -> str | None:
    """A rating, high or low, means that the user had the item. A click of 0 does not."""
    name, label = next(iter(tasks.items()), (None, None))
    return name if label and label.at_least is None and not label.regression else None
