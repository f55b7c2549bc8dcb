"""Earlier events for the towers to train on again.

One pass is too little for the towers, and a second epoch would show each example its own future.
So they also train on events drawn from users' histories, each with only what came before it.
"""

import numpy as np

from monolith_features.id_mapper import NO_ID
from monolith_features.stateful.layouts import RECENT_ITEMS, REPLAY, USERS
from monolith_features.stateful.records import State, Writes
from monolith_serving.retrieval.histories import Recent

_RING = 1 << 20


def remember_users(users: np.ndarray, events_before: int) -> Writes:
    """Of the next events."""
    slots = (events_before + np.arange(len(users))) % _RING
    return REPLAY.write(slots[-_RING:], users[-_RING:])


def draw_earlier(
    state: State, random: np.random.Generator, count: int, events: int
) -> tuple[np.ndarray, np.ndarray, Recent]:
    """Up to `count` of all the `events` so far: their users, their items and their histories."""
    slots = random.integers(min(events, _RING) or 1, size=count * bool(events))
    users = state.read(REPLAY, slots)["user"]
    records = state.read(USERS, users)
    has_pair = (records["events"] > 1) & (users != NO_ID)
    items, lengths = records["items"][has_pair], records["events"][has_pair].clip(max=RECENT_ITEMS)
    places = random.integers(lengths - 1)
    shifted = (places[:, None] + np.arange(RECENT_ITEMS + 1)).clip(max=RECENT_ITEMS - 1)
    items = np.take_along_axis(items, shifted, axis=1)
    return users[has_pair], items[:, 0], Recent.of(items[:, 1:], lengths - 1 - places)
