"""A log holds only what users did, so what they did not do is drawn."""

import numpy as np

from monolith.tower.retrieval_towers import Contest
from monolith_features.stateful.layouts import ITEMS
from monolith_features.stateful.records import State, distinct
from monolith_serving.retrieval.histories import Recent
from monolith_serving.retrieval.index import ItemIndex
from monolith_serving.retrieval.items import are_live

# From the step's own items, of which the new events' come first, and from all live ones. With the
# former alone, nothing would ever push down an item that few have had.
_IN_BATCH, _UNIFORM = 512, 512


def draw_contest(
    state: State,
    index: ItemIndex,
    random: np.random.Generator,
    targets: np.ndarray,
    recent: Recent,
    events: int,
    exclude_seen: bool,
    others: np.ndarray,
) -> tuple[np.ndarray, Contest]:
    """Also returns the distinct items, which include the `others`. `events` counts all so far."""
    drawn = index.sample(random, _UNIFORM * bool(len(targets)))
    records = state.read(ITEMS, drawn)
    index.remove(drawn[~are_live(records)])
    # An item that nobody has had may just not have been shown, so its attributes alone place it.
    others = np.concatenate([others, drawn[are_live(records)]])
    in_batch = targets[:_IN_BATCH]
    negatives = np.unique(np.concatenate([in_batch, drawn[records["counts"][:, -1] > 0]]))
    # The negatives come first, so their places among the items are their columns too.
    ids, places = distinct(np.concatenate([negatives, targets, recent.items[recent.mask], others]))
    _, of_targets, of_recent, _ = np.split(
        places, np.cumsum([len(negatives), len(targets), recent.mask.sum()])
    )
    history = np.zeros_like(recent.items)
    history[recent.mask] = of_recent

    shares = np.maximum(state.read(ITEMS, ids)["counts"][:, -1], 1) / max(events, 1)
    expected = len(in_batch) * shares + _UNIFORM / max(len(index), 1)
    had = np.column_stack([of_targets, np.where(recent.mask & exclude_seen, history, len(ids))])
    examples, columns = np.nonzero(had < len(negatives))
    return ids, Contest(
        history,
        recent.mask.astype(np.float32),
        of_targets,
        np.arange(len(negatives)),
        np.log(-np.expm1(-expected), dtype=np.float32),
        np.column_stack([examples, had[examples, columns]]),
    )
