"""A model's features and tables, checked against each other."""

import graphlib
from collections.abc import Mapping
from typing import Any, Self

from monolith_base.errors import InputError, suggestion
from monolith_base.settings import to_plain
from monolith_features.feature import Feature
from monolith_ops.id_mappings import ID_MAPPING, mapping_version
from monolith_ops.table_spec import Table

OTHER_TABLES = "*"

Tables = Table | Mapping[str, Table] | None


class Schema:
    """`tables` is one `Table` for all, or some by name, where "*" stands for the others.

    Everything is put in the order of its name, so the order of writing never matters.
    """

    def __init__(
        self, features: Mapping[str, Feature], tables: Tables = None, id_mapping: str = ID_MAPPING
    ):
        self.id_mapping, self.id_version = id_mapping, mapping_version(id_mapping)
        self.features = dict(sorted(features.items()))
        for name, feature in self.features.items():
            if not isinstance(feature, Feature):
                raise TypeError(f"feature {name!r} must be a monolith.Feature, got {feature!r}")
        self.dense = [name for name, feature in self.features.items() if feature.dense]
        self.dense_dims = [self.features[name].dim for name in self.dense]
        self.sparse = sorted(self.features.keys() - self.dense, key=lambda n: (self.table_of(n), n))
        if not self.sparse:
            raise InputError("a model needs at least one feature that is not dense")
        self.pooled_tables = self._resolve(tables)
        self.tables = self.pooled_tables  # All that the model stores. The pooled ones come first.
        self._check_crosses()

    def table_of(self, name: str) -> str:
        return self.features[name].table or name

    def column_of(self, name: str) -> str:
        return self.features[name].column or name

    def place_of(self, name: str, asked_by: str) -> int:
        """A sparse feature's place in a batch."""
        if name not in self.sparse:
            cause = "it is dense" if name in self.dense else suggestion(name, self.sparse)
            raise InputError(f"{asked_by} {name!r}; {cause}")
        return self.sparse.index(name)

    def columns(self) -> list[str]:
        """Every column that the features read."""
        values = (self.column_of(name) for name, f in self.features.items() if not f.cross)
        return sorted({*values, *(f.weights for f in self.features.values() if f.weights)})

    def to_plain(self) -> dict[str, Any]:
        return to_plain({"ids": self.id_mapping, "features": self.features, "tables": self.tables})

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        return cls(
            {name: Feature(**fields) for name, fields in plain["features"].items()},
            {name: Table(**fields) for name, fields in plain["tables"].items()},
            plain["ids"],
        )

    def _resolve(self, tables: Tables) -> dict[str, Table]:
        given = {OTHER_TABLES: tables} if isinstance(tables, Table) else dict(tables or {})
        default = given.pop(OTHER_TABLES, Table())
        used = {table: given.get(table, default) for table in map(self.table_of, self.sparse)}
        if unused := given.keys() - used.keys():
            name = min(unused)
            raise InputError(f"no feature uses the table {name!r}; {suggestion(name, used)}")
        return used

    def _check_crosses(self) -> None:
        crosses = {name: f.cross for name, f in self.features.items() if f.cross}
        for name, parts in crosses.items():
            for part in parts:
                self.place_of(part, f"feature {name!r} cannot cross")
                if self.features[part].history:
                    raise InputError(f"feature {name!r} cannot cross {part!r}, which is a history")
        try:
            graphlib.TopologicalSorter(crosses).prepare()
        except graphlib.CycleError as error:
            raise InputError(f"crosses form a circle: {' -> '.join(error.args[1])}") from None
