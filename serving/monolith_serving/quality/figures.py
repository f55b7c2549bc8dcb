"""AUC, calibration and click rate of what was shown, and the comparison of two versions."""

import dataclasses

import numpy as np

_Z_95 = 1.96
# With fewer users on a side, the normal approximation is too poor for an interval.
MIN_USERS = 50


@dataclasses.dataclass(frozen=True)
class Figures:
    """A figure is None where it does not apply."""

    impressions: int = 0
    click_rate: float | None = None
    auc: float | None = None
    calibration: float | None = None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The trial's click rate less the default's, with its 95% interval."""

    difference: float
    low: float
    high: float
    users: int


def figures_of(scores: np.ndarray, clicks: np.ndarray, targets: np.ndarray | None) -> Figures:
    """`targets` are what the scores predict, if they predict anything."""
    if not len(scores):
        return Figures()
    _, levels = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(levels, clicks), np.bincount(levels, ~clicks)
    pairs = positives.sum() * negatives.sum()
    auc = float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else None
    total = 0 if targets is None else targets.sum(dtype=float)
    calibration = float(scores.sum(dtype=float) / total) if total else None
    return Figures(len(scores), float(clicks.mean()), auc, calibration)


def compare(
    trial: tuple[np.ndarray, np.ndarray], default: tuple[np.ndarray, np.ndarray]
) -> Comparison | None:
    """Each side has the user of each impression, and whether it was clicked."""
    sides = [_rate_by_user(*side) for side in (trial, default)]
    if not (sides[0] and sides[1]):
        return None
    (rate, variance, users), (other_rate, other_variance, other_users) = sides[0], sides[1]
    difference, reach = rate - other_rate, _Z_95 * (variance + other_variance) ** 0.5
    return Comparison(difference, difference - reach, difference + reach, users + other_users)


def _rate_by_user(users: np.ndarray, clicks: np.ndarray) -> tuple[float, float, int] | None:
    """The rate, its variance and the users. One user's impressions go together, so it is users
    who are the samples (the delta method)."""
    distinct, owners = np.unique(users, return_inverse=True)
    if (count := len(distinct)) < MIN_USERS:
        return None
    rate = float(clicks.mean())
    residuals = np.bincount(owners, clicks - rate)
    return rate, float(residuals @ residuals) / len(users) ** 2 * count / (count - 1), count
