"""For each item, a bounded list of those that the same users had just after it or before it."""

from typing import NamedTuple

import numpy as np

from monolith_features.stateful.layouts import COVISITS, NEIGHBOURS
from monolith_features.stateful.records import State, Writes, distinct
from monolith_serving.retrieval.histories import Recent

# Two items pair if they are at most this many events apart, with a weight of 1 / distance.
WINDOW = 5
# An item's pairs halve as this much new weight comes to it. By the clock, no one rate would suit
# both news and films.
HALF_LIFE_WEIGHT = 2000
# So many of a user's last items are followed, each counting this much less than the next later.
FOLLOWED, FADE = 10, 0.7


class Covisited(NamedTuple):
    """The neighbours of a history's items."""

    ids: np.ndarray  # They rise.
    weights: np.ndarray  # [history's items, ids + 1, after and before]. The last id's are zeros.

    @staticmethod
    def of(records: np.ndarray) -> "Covisited":
        lists, places = np.nonzero(_totals(records))
        ids, columns = np.unique(records["items"][lists, places], return_inverse=True)
        weights = np.zeros((len(records), len(ids) + 1, 2), np.float32)
        weights[lists, columns] = records["weights"][lists, places]
        return Covisited(ids, weights)

    def weights_of(self, ids: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.ids, ids)
        return self.weights[:, np.where(np.append(self.ids, 0)[places] == ids, places, -1)]


def covisit_scores(weights: np.ndarray) -> np.ndarray:
    """One for each id of such `weights`."""
    return FADE ** np.arange(len(weights)) @ (weights[..., 0] + weights[..., 1])


def add_pairs(state: State, items: np.ndarray, before: Recent) -> Writes:
    """Of events with those `items`, and those histories."""
    events, distances = np.nonzero(
        before.mask[:, :WINDOW] & (before.items[:, :WINDOW] != items[:, None])
    )
    earlier, later, amounts = before.items[events, distances], items[events], 1 / (1 + distances)
    ids, owners = distinct(np.concatenate([earlier, later]))
    others, codes = distinct(np.concatenate([later, earlier]))
    pairs, pair_of = np.unique(owners * len(others) + codes, return_inverse=True)
    added = np.zeros((len(pairs), 2), np.float32)
    np.add.at(added, (pair_of, np.repeat([0, 1], len(events))), np.tile(amounts, 2))
    rows, codes = np.divmod(pairs, max(len(others), 1))

    records = state.read(COVISITS, ids)
    listed, weights = records["items"], records["weights"]
    weights *= np.exp2(-np.bincount(rows, added.sum(axis=1)) / HALF_LIFE_WEIGHT)[:, None, None]
    matches = (listed[rows] == others[codes, None]) & (_totals(records)[rows] > 0)
    known, places = np.nonzero(matches)
    weights[rows[known], places] += added[known]
    is_new = ~matches.any(axis=1)
    _replace_the_weakest(records, rows[is_new], others[codes[is_new]], added[is_new])
    return COVISITS.write(ids, records)


def _replace_the_weakest(
    records: np.ndarray, rows: np.ndarray, ids: np.ndarray, weights: np.ndarray
) -> None:
    """A row's strongest newcomer meets its weakest entry, the next the next, and so on."""
    order = np.lexsort((-weights.sum(axis=1), rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    order, ranks = order[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
    totals = _totals(records)
    places = np.argsort(totals, axis=1)[rows[order], ranks]
    wins = weights[order].sum(axis=1) >= totals[rows[order], places]
    winners, places = order[wins], places[wins]
    records["items"][rows[winners], places] = ids[winners]
    records["weights"][rows[winners], places] = weights[winners]


def _totals(records: np.ndarray) -> np.ndarray:
    """0 where a list has room."""
    return records["weights"][..., 0] + records["weights"][..., 1]
