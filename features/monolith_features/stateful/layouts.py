"""The tables of a model that recommends. Snapshots keep them, so docs/snapshots.md lists them."""

import numpy as np

from monolith_features.stateful.records import Records
from monolith_ops.initializers import Uniform
from monolith_ops.optimizers import RowwiseAdagrad
from monolith_ops.table_spec import Table

RECENT_ITEMS, SEEN_PAGES = 20, 200
NEIGHBOURS = 64
POPULAR_ITEMS = 256
HALF_LIVES = np.array([600, 2 * 3600, 86400, 7 * 86400, 60 * 86400, np.inf])
NAME_BYTES, MAX_NAME_BYTES = 38, 1024

# The weights of both towers' sparse features, each under a salted id.
TOWER_ROWS = "monolith/towers"

# One record: the latest event's time, how many there were, whether any item is more than a number,
# and the most popular items by each half-life.
SUMMARY = Records.of(
    "summary",
    time="f8",
    events="i8",
    has_text="i8",
    listed="i8",
    popular=("i8", (len(HALF_LIVES), POPULAR_ITEMS)),
)
# By user: the number of events, the last one's time, and the last items from the latest back.
USERS = Records.of("users", events="i8", time="f8", items=("i8", RECENT_ITEMS))
# By user and page: a copy of those items, made each time that they have all been replaced.
SEEN = Records.of("seen", is_filled="i8", items=("i8", RECENT_ITEMS))
# By item, which is live while it has this record. Its `counts` are as of the time `last`.
ITEMS = Records.of(
    "items",
    first="f8",
    last="f8",
    counts=("f4", len(HALF_LIVES)),
    name_bytes="u2",
    name=f"V{NAME_BYTES}",
)
# By item and part: the rest of a longer name.
NAMES = Records.of("names", part="V64")
# By item: others that came after it or before it, with a weight for each of the two.
COVISITS = Records.of("covisits", items=("i8", NEIGHBOURS), weights=("f4", (NEIGHBOURS, 2)))
# A ring of the latest events' users.
REPLAY = Records.of("replay", user="i8")


def vectors(dim: int) -> Records:
    """By item: what the item tower last gave for it."""
    return Records.of("vectors", vector=("f4", dim))


VECTORS_NAME = vectors(1).name


def retrieval_tables(dim: int, users: Table, items: Table) -> dict[str, Table]:
    """They forget users and items as those two tables do."""
    by_time = Table(ttl=items.ttl)
    optimizer, initializer = RowwiseAdagrad(0.05), Uniform(-0.05, 0.05)
    towers = Table(
        dim, optimizer=optimizer, initializer=initializer, ttl=items.ttl, max_rows=items.max_rows
    )
    likes = (
        *((SUMMARY, None), (REPLAY, None), (USERS, users), (SEEN, users)),
        *((ITEMS, items), (NAMES, by_time), (COVISITS, items), (vectors(dim), items)),
    )
    return {TOWER_ROWS: towers} | {records.name: records.table(like) for records, like in likes}


def parts_of(ids: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The ids under which those parts of something are kept."""
    return ids + (parts + 1) * np.int64(-0x61C8864680B583EB)
