"""AUC, loss and calibration over any number of examples, in fixed memory."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from monolith.quality.grouped_auc import GroupedAuc
from monolith_features.batch import Batch
from monolith_features.label import Label
from monolith_serving.scoring.outputs import probabilities

# Logits are counted in bins that are 0.00003 wide around 0, and 0.002 around -7.
_BINS = 1 << 16
_PENDING_BATCHES = 64
_RECENT_EXAMPLES, _RECENT_BINS = 10_000, 1 << 12
_GROUP_MODULUS = 2**53 - 111  # The largest prime that a float holds exactly.


@dataclasses.dataclass(frozen=True)
class Quality:
    """A figure is None where it does not apply: `auc` needs both labels to occur, `grouped_auc`
    also `group_by`, and `rmse` a regression. `calibration` is mean score over mean label. The
    baselines are what the best constant would get on the same examples."""

    auc: float | None = None
    grouped_auc: float | None = None
    log_loss: float | None = None
    calibration: float | None = None
    rmse: float | None = None
    baseline_log_loss: float | None = None
    baseline_rmse: float | None = None

    TITLES: ClassVar = {
        "auc": "AUC",
        "grouped_auc": "grouped AUC",
        "log_loss": "log loss",
        "rmse": "RMSE",
        "calibration": "calibration",
    }


class Metrics:
    """`group` is the place, among the sparse features, of the one that groups examples."""

    def __init__(self, tasks: Mapping[str, Label], group: int | None = None, bins: int = _BINS):
        self._tasks = tasks
        self._group = group
        self._grouped = GroupedAuc()
        # By the bin of the logit: the weight, and its products with labels and scores.
        self._sums = np.zeros((3, len(tasks), bins))
        self._losses = np.zeros((2, len(tasks)))  # The model's, and the labels' squares.
        self._counts = np.zeros(len(tasks))
        self._pending: list[np.ndarray] = []

    def add(self, batch: Batch, logits: np.ndarray) -> None:
        scored = batch.scored(logits)
        if self._group is not None:
            ids, has_one = batch.first_ids(self._group)
            groups = np.where(has_one, ids % _GROUP_MODULUS, np.nan)
            groups = np.concatenate([groups, groups[batch.retraction.any(axis=1)]])
            scored = np.stack([*scored, np.broadcast_to(groups[:, None], scored.shape[1:])])
        self.add_scored(scored)

    def add_scored(self, scored: np.ndarray) -> None:
        """Logits, labels, weights and, if it has them, groups: [3 or 4, examples, tasks]."""
        self._pending.append(scored)
        if len(self._pending) >= _PENDING_BATCHES:
            self._count_pending()

    def absorb(self, other: "Metrics") -> None:
        """All but its groups."""
        other._count_pending()
        self._sums += other._sums
        self._losses += other._losses
        self._counts += other._counts

    def by_task(self, with_groups: bool = False) -> dict[str, Quality]:
        """The grouped AUC takes a sort, which is too slow for a progress bar."""
        self._count_pending()
        return {name: self._quality(t, with_groups) for t, name in enumerate(self._tasks)}

    def first(self) -> Quality:
        return next(iter(self.by_task().values()), Quality())

    def totals(self, task: int) -> tuple[float, float]:
        """How many examples there were and how many were positive, as if each had weight 1."""
        self._count_pending()
        weights, positives, _ = self._sums[:, task].sum(axis=1)
        count = self._counts[task]
        return count, count * positives / weights if weights > 0 else 0.0

    def reliability(self, task: int, parts: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """The mean score and the mean label of each part of the examples, by rising score."""
        self._count_pending()
        weights, labels, scores = self._sums[:, task]
        middles = (np.cumsum(weights) - weights / 2) / max(weights.sum(), 1e-30)
        part = np.clip(middles * parts, 0, parts - 1).astype(int)
        weights, labels, scores = (np.bincount(part, sums) for sums in (weights, labels, scores))
        filled = weights > 0
        return scores[filled] / weights[filled], labels[filled] / weights[filled]

    def _count_pending(self) -> None:
        if not self._pending:
            return
        scored = np.concatenate(self._pending, axis=1, dtype=float)
        self._pending, bins = [], self._sums.shape[2]
        if self._group is not None:
            self._grouped.add(scored)
        for t, task in enumerate(self._tasks.values()):
            logits, labels, weights = scored[:3, :, t]
            scores, losses = scores_and_losses(logits, labels, task.regression)
            self._losses[:, t] += (weights * losses).sum(), (weights * labels**2).sum()
            self._counts[t] += (weights > 0).sum()
            standard = (logits - task.center) / task.scale
            cells = ((standard / (1 + np.abs(standard)) + 1) / 2 * (bins - 1)).astype(int)
            for sums, values in zip(self._sums[:, t], (1, labels, scores), strict=True):
                sums += np.bincount(cells, weights * values, bins)

    def _quality(self, t: int, with_groups: bool) -> Quality:
        weights, positives, scores = self._sums[:, t]
        if (total := weights.sum()) <= 0:
            return Quality()
        (loss, square), mean = (self._losses[:, t] / total).tolist(), positives.sum() / total
        calibration = float(scores.sum() / positives.sum()) if positives.sum() > 0 else None
        if list(self._tasks.values())[t].regression:
            rmse, spread = np.sqrt(np.maximum([loss, square - mean**2], 0)).tolist()
            return Quality(calibration=calibration, rmse=rmse, baseline_rmse=spread)
        grouped = self._grouped.of_task(t) if with_groups else None
        auc = _auc(weights - positives, positives)
        entropy = -sum(float(share * np.log(share)) for share in (mean, 1 - mean) if 0 < share < 1)
        return Quality(auc, grouped, loss, calibration, baseline_log_loss=float(entropy))


class RecentMetrics:
    """Over whole steps that cover the last 10,000 examples, in which damage shows at once."""

    def __init__(self, tasks: Mapping[str, Label]):
        self._tasks = tasks
        self._steps: collections.deque[np.ndarray] = collections.deque()
        self._size = 0

    def add(self, batch: Batch, logits: np.ndarray) -> None:
        scored = batch.scored(logits)
        self._steps.append(scored)
        self._size += scored.shape[1]
        while self._size - self._steps[0].shape[1] >= _RECENT_EXAMPLES:
            self._size -= self._steps.popleft().shape[1]

    def by_task(self) -> dict[str, Quality]:
        metrics = Metrics(self._tasks, bins=_RECENT_BINS)
        if self._steps:
            metrics.add_scored(np.concatenate(self._steps, axis=1))
        return metrics.by_task()

    def first(self) -> Quality:
        return next(iter(self.by_task().values()), Quality())


def scores_and_losses(
    logits: np.ndarray, labels: np.ndarray, is_regression: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and log losses; for a regression, predictions and squared errors."""
    if is_regression:
        return logits, (logits - labels) ** 2
    return probabilities(logits), np.logaddexp(0, logits) - labels * logits


def _auc(negatives: np.ndarray, positives: np.ndarray) -> float | None:
    pairs = negatives.sum() * positives.sum()
    ordered_pairs = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
    # Retractions have negative weights, which in a small sample can carry it out of range.
    return float(np.clip(ordered_pairs / pairs, 0, 1)) if pairs > 0 else None
