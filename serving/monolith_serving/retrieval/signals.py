"""What the blend is told of a candidate, in the order of its SIGNALS. All are around 1 in size."""

import numpy as np

from monolith_serving.retrieval.covisits import FADE
from monolith_serving.retrieval.items import counts_at

# A count of 0 has a logarithm too.
_PRIOR_COUNT = 0.1


def of_pairs(
    cosines: np.ndarray, covisits: np.ndarray, totals: np.ndarray, recency: np.ndarray
) -> np.ndarray:
    """`cosines` are [candidates, 2], and `covisits` as in `Covisited`. `totals` has the weight of
    all pairs of each of the user's last items."""
    fading = (FADE ** np.arange(len(covisits))).astype(np.float32)
    either = covisits[..., 0] + covisits[..., 1]
    weights = [
        covisits[:1].sum(axis=0),
        np.tensordot(fading, covisits, 1),
        (10 * fading / (totals + 1)) @ either,
    ]
    paired = np.log1p((either > 0).sum(axis=0, dtype=np.float32))
    return np.column_stack([4 * cosines, np.log1p(4 * np.column_stack(weights)), paired, recency])


def of_users(records: np.ndarray, now: float) -> np.ndarray:
    away = _duration(now - records["time"]) * (records["events"] > 0)
    return np.column_stack([np.log1p(records["events"]) / 2, away]).astype(np.float32)


def of_items(records: np.ndarray, most_popular: np.ndarray, now: float) -> np.ndarray:
    """Popularity is against that of the `most_popular` by each half-life, so that it means the
    same at any level of traffic."""
    counts, most = counts_at(records, now), counts_at(most_popular, now).max(axis=0, initial=0)
    shares = np.log((counts + _PRIOR_COUNT) / (most + _PRIOR_COUNT)) / 2 + 1
    times = _duration(now - records["first"]), _duration(now - records["last"])
    return np.column_stack([shares, np.log1p(counts[:, -1]) / 2 - 1, *times]).astype(np.float32)


def _duration(seconds: np.ndarray) -> np.ndarray:
    return np.log1p(np.maximum(seconds, 0) / 60) / 3 - 2
