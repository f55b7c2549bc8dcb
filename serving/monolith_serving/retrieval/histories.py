"""What each user has had: the last few items in order, and many more to leave out of a list."""

from typing import NamedTuple

import numpy as np

from monolith_features.id_mapper import NO_ID
from monolith_features.stateful.layouts import RECENT_ITEMS, SEEN, SEEN_PAGES, USERS, parts_of
from monolith_features.stateful.records import State, Writes, distinct
from monolith_serving.retrieval.events import Events


class Recent(NamedTuple):
    """Some histories, each from its latest item back: [histories, RECENT_ITEMS]."""

    items: np.ndarray
    mask: np.ndarray

    @staticmethod
    def of(items: np.ndarray, lengths: np.ndarray) -> "Recent":
        return Recent(items, np.arange(RECENT_ITEMS) < lengths[:, None])


def seen_items(state: State, users: np.ndarray, records: np.ndarray) -> list[np.ndarray]:
    """Of each of the `users`, who have those `records`. They are sorted."""
    counts = np.minimum(records["events"] // RECENT_ITEMS, SEEN_PAGES)
    starts = np.cumsum(counts) - counts
    numbers = np.arange(counts.sum()) - np.repeat(starts, counts)
    pages = state.read(SEEN, parts_of(np.repeat(users, counts), numbers))
    return [
        np.union1d(record["items"][: record["events"]], own["items"][own["is_filled"] > 0])
        for record, own in zip(records, np.split(pages, starts[1:]), strict=True)
    ]


def extend_histories(state: State, events: Events) -> tuple[Recent, Writes]:
    """Also returns each event's history from before it."""
    users, owners = distinct(events.users)
    records = state.read(USERS, users)
    items, counts = records["items"].tolist(), records["events"].tolist()
    before, lengths, pages = [], [], {}
    for owner, item in zip(owners.tolist(), events.items.tolist(), strict=True):
        before.append(items[owner])
        lengths.append(counts[owner])
        if users[owner] != NO_ID:
            items[owner] = [item, *items[owner][:-1]]
            counts[owner] += 1
            if counts[owner] % RECENT_ITEMS == 0:
                pages[owner, (counts[owner] // RECENT_ITEMS - 1) % SEEN_PAGES] = 1, items[owner]
    records["items"], records["events"] = np.reshape(items, (-1, RECENT_ITEMS)), counts
    np.maximum.at(records["time"], owners, events.times)
    filled, numbers = np.array(list(pages), np.int64).reshape(-1, 2).T
    writes = USERS.write(users[users != NO_ID], records[users != NO_ID])
    writes |= SEEN.write(parts_of(users[filled], numbers), np.array([*pages.values()], SEEN.dtype))
    recent = np.array(before, np.int64).reshape(-1, RECENT_ITEMS)
    return Recent.of(recent, np.array(lengths)), writes
