"""`monolith inspect --id`: what a run knows of one id."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from monolith.operations.subject import Subject, name_parts
from monolith_base.files import Location
from monolith_features.schema import Schema
from monolith_features.stateful import layouts
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import with_state
from monolith_ops.routing import owners
from monolith_ops.table_spec import SLICES
from monolith_ps.snapshot.chosen_rows import ChosenRows
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.retrieval.items import are_live, names_of
from monolith_serving.scoring.description import schema_of
from monolith_streaming.local.database import Database, file_in
from monolith_streaming.local.event_log import EventLog


@dataclasses.dataclass(frozen=True)
class KnownOfId:
    """`tables` has the fields of its row in each that has one, as of that `snapshot`.
    `logged_events` is None if the run has no local log."""

    id: int
    snapshot: str
    tables: dict[str, dict[str, Any]]
    logged_events: int | None


def inspect_id(directory: str | os.PathLike, table: str, id: Any) -> KnownOfId:
    """From the latest snapshot and the event log. The id is spelled as in the data."""
    folder = Location(directory)
    snapshot = Snapshot.require(folder)
    subject = Subject(schema := schema_of(snapshot.state.model), table, [id])
    rows = _saved_rows(snapshot, subject.rows())
    tables = {name: _fields(snapshot, schema, name, own) for name, own in rows.items() if own}
    logged = None
    if folder.is_local and (file := file_in(str(folder))).is_file():
        with Database(file) as database:
            logged = sum(len(places) for *_, places in EventLog(database).find(subject.find))
    return KnownOfId(int(subject.ids[0]), str(snapshot.folder), tables, logged)


def _saved_rows(snapshot: Snapshot, ids: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
    """Unlike `ChosenRows`, it tells a row of zeros from none."""
    names, dims = list(snapshot.identity.dims), snapshot.identity.dims
    slices = {name: owners(own, SLICES) for name, own in ids.items()}
    found: dict[str, dict[int, np.ndarray]] = {name: {} for name in ids}
    for page in snapshot.pages():
        if (name := names[page.table]) not in ids:
            continue
        for id_ in ids[name][slices[name] == page.slice].tolist():
            if page.is_whole or id_ in page.removed:
                found[name].pop(id_, None)
            for place in np.flatnonzero(page.ids == id_):
                found[name][id_] = page.values[place, : dims[name]].copy()
    return {name: list(rows.values()) for name, rows in found.items()}


def _fields(
    snapshot: Snapshot, schema: Schema, table: str, rows: list[np.ndarray]
) -> dict[str, Any]:
    if table == layouts.USERS.name:
        (user,) = rows[0].view(layouts.USERS.dtype)
        latest = _names(snapshot, schema, user["items"][: user["events"]])
        return {"events": int(user["events"]), "time": float(user["time"]), "latest_items": latest}
    if table == layouts.ITEMS.name:
        (item,) = rows[0].view(layouts.ITEMS.dtype)
        return {"events": float(item["counts"][-1])} | {
            k: float(item[k]) for k in ("first", "last")
        }
    if table == layouts.COVISITS.name:
        (pairs,) = rows[0].view(layouts.COVISITS.dtype)
        totals = pairs["weights"].sum(axis=1)
        strongest = pairs["items"][np.argsort(-totals)[: np.count_nonzero(totals)]]
        return {"items": _names(snapshot, schema, strongest)}
    if table in (layouts.SEEN.name, layouts.NAMES.name):
        return {"rows": len(rows)}
    stateful = with_state(schema)
    memory = dict(map(stateful.records_of, stateful.remembered)) if stateful else {}
    if table in memory:
        (record,) = rows[0].view(memory[table])
        if "ids" in record.dtype.names:
            return {"ids": record["ids"][: record["size"]].tolist()}
        return {"count": float(record["count"]), "time": float(record["time"])}
    return {"weights": np.concatenate(rows).astype(str).astype(float).tolist()}


def _names(snapshot: Snapshot, schema: Schema, items: np.ndarray) -> list[str | None]:
    """None for an item that is no longer live."""
    wanted = {layouts.ITEMS.name: items, layouts.NAMES.name: name_parts(items)}
    chosen = ChosenRows(
        snapshot, [np.unique(wanted.get(name, items[:0])) for name in schema.tables]
    )
    records = (state := State(schema.tables, chosen.read)).read(layouts.ITEMS, items)
    pairs = zip(names_of(state, items, records), are_live(records), strict=True)
    return [name.decode(errors="replace") if is_live else None for name, is_live in pairs]
