"""The live items: their names, their counts, and which are popular right now."""

import re

import numpy as np

from monolith_features.stateful.layouts import (
    HALF_LIVES,
    ITEMS,
    NAME_BYTES,
    NAMES,
    POPULAR_ITEMS,
    SUMMARY,
    parts_of,
)
from monolith_features.stateful.records import ONLY_ROW, State, Writes, distinct, halved
from monolith_serving.retrieval.events import Events

# JSON gives these back exactly, in any language.
_WHOLE_NUMBER = re.compile(rb"0|-?[1-9]\d{0,14}")
_PART_BYTES = NAMES.dtype.itemsize


def are_live(records: np.ndarray) -> np.ndarray:
    return records["name_bytes"] > 0


def counts_at(records: np.ndarray, now: float) -> np.ndarray:
    """[items, half-lives]"""
    return records["counts"] * halved((now - records["last"])[:, None], HALF_LIVES)


def popularity(records: np.ndarray, now: float) -> np.ndarray:
    """The base 2 logarithm of `counts_at`, which keeps their order where they would underflow."""
    ages = (now - records["last"])[:, None] / HALF_LIVES
    with np.errstate(divide="ignore"):
        return np.log2(records["counts"], dtype=float) - ages


def names_of(state: State, ids: np.ndarray, records: np.ndarray) -> list[bytes]:
    sizes, names = records["name_bytes"].tolist(), records["name"].tolist()
    for place in np.flatnonzero(records["name_bytes"] > NAME_BYTES).tolist():
        names[place] += state.read(NAMES, _parts(ids[place], sizes[place])).tobytes()
    return [name[:size] for name, size in zip(names, sizes, strict=True)]


def count_events(state: State, summary: np.ndarray, events: Events) -> Writes:
    """`summary` is the record of SUMMARY, which it changes. Every item of the events gets a row."""
    listed = summary["popular"][0, :, : summary["listed"][0]].ravel()
    ids, places = distinct(np.concatenate([events.items, listed]))
    records, places = state.read(ITEMS, ids), places[: len(events.items)]
    own, firsts = np.unique(places, return_index=True)
    is_new = ~are_live(records[own])
    records["first"][own[is_new]] = events.times[firsts[is_new]]
    before = records["last"].copy()
    np.maximum.at(records["last"], places, events.times)
    records["counts"] *= halved((records["last"] - before)[:, None], HALF_LIVES)
    ages = (records["last"][places] - events.times)[:, None]
    np.add.at(records["counts"], places, events.are_done[:, None] * halved(ages, HALF_LIVES))

    new_names = events.names[firsts[is_new]]
    records["name_bytes"][own[is_new]] = [len(name) for name in new_names]
    records["name"][own[is_new]] = [name[:NAME_BYTES] for name in new_names]
    summary["has_text"] |= not all(map(_WHOLE_NUMBER.fullmatch, new_names))
    summary["events"] += events.are_done.sum()
    if len(events.times):
        summary["time"] = events.times[-1]
    _list_the_popular(summary, ids[are_live(records)], records[are_live(records)])
    return (
        ITEMS.write(ids[own], records[own])
        | SUMMARY.write(ONLY_ROW, summary)
        | _long_names(ids[own], records["name_bytes"][own], events.names[firsts])
    )


def _list_the_popular(summary: np.ndarray, ids: np.ndarray, records: np.ndarray) -> None:
    """All counts fade alike, so only an item with a new event can overtake one that is listed."""
    by_id = np.argsort(ids)
    scores = popularity(records[by_id], summary["time"][0])
    best = np.argsort(-scores, axis=0, kind="stable")[:POPULAR_ITEMS]
    summary["listed"], summary["popular"][0, :, : len(best)] = len(best), ids[by_id][best.T]


def _long_names(ids: np.ndarray, sizes: np.ndarray, names: np.ndarray) -> Writes:
    """They are written at each event, so that they last as long as their items."""
    parts, data = [ids[:0]], bytearray()
    for place in np.flatnonzero(sizes > NAME_BYTES).tolist():
        if len(name := names[place]) == sizes[place]:  # One id may be spelled in several ways.
            parts.append(_parts(ids[place], len(name)))
            data += name[NAME_BYTES:].ljust(len(parts[-1]) * _PART_BYTES, b"\0")
    return NAMES.write(np.concatenate(parts), np.frombuffer(data, NAMES.dtype))


def _parts(item: np.int64, size: int) -> np.ndarray:
    return parts_of(np.array([item]), np.arange(-(-(size - NAME_BYTES) // _PART_BYTES)))
