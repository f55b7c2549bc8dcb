"""Learns how far to trust each source: a small network from a candidate's signals to its score."""

from collections.abc import Sequence

import numpy as np

from monolith_features.stateful.layouts import HALF_LIVES

# In their order. Each has the weight that an untrained blend gives it. Snapshots depend on both.
SIGNALS = {
    "cosine with the user": 0.5,
    "cosine with the last item": 0.0,
    "came after the last item": 0.3,
    "came before the last item": 0.1,
    "came after recent items": 0.3,
    "came before recent items": 0.1,
    "share of recent items' pairs": 0.0,
    "recent items that it pairs with": 0.0,
    "how lately the user had it": 0.0,
    "the user's events": 0.0,
    "the user's time away": 0.0,
    **{f"popularity by the half-life {seconds}": 0.3 for seconds in HALF_LIVES},
    "its events": 0.0,
    "its age": 0.0,
    "time since its last event": 0.0,
}
_HIDDEN = 32
# Weights are stored this much smaller, so that the towers' optimizer moves them so much faster.
_GAIN = 20.0


def first_weights(seed: int) -> list[np.ndarray]:
    hidden = np.random.default_rng(seed).normal(0, 0.3, (len(SIGNALS), _HIDDEN))
    weights = np.array(list(SIGNALS.values())), hidden, np.zeros(_HIDDEN), np.zeros(_HIDDEN)
    return [(weight / _GAIN).astype(np.float32) for weight in weights]


class Blend:
    """score = signals · direct + relu(signals · hidden + bias) · out"""

    ARRAYS = 4

    def __init__(self, weights: Sequence[np.ndarray]):
        self._direct, self._hidden, self._bias, self._out = (_GAIN * np.asarray(w) for w in weights)

    def scores(self, signals: np.ndarray) -> np.ndarray:
        return signals @ self._direct + self._units(signals) @ self._out

    def gradients(self, signals: np.ndarray, slopes: np.ndarray) -> list[np.ndarray]:
        """Of the stored weights, for a loss with those `slopes` by the scores."""
        units = self._units(signals)
        before = (units > 0) * slopes[:, None] * self._out
        own = slopes @ signals, signals.T @ before, before.sum(axis=0), slopes @ units
        return [_GAIN * gradient.astype(np.float32) for gradient in own]

    def _units(self, signals: np.ndarray) -> np.ndarray:
        return np.maximum(signals @ self._hidden + self._bias, 0)
