"""Finds the examples whose inputs are so extreme that one step on them would wreck the model.

No fixed limit can: a tower that normalizes takes 1e12, and one that multiplies overflows at 1e6.
"""

from collections.abc import Mapping

import numpy as np

from monolith_features.batch import Batch
from monolith_features.label import Label
from monolith_serving.scoring.scorer import Scorer

# Only an example with an input past this is scored, and it is an outlier if its logit is too.
_LIMIT = 1e4
OUTLIER_CAUSE = "a dense value or an id's weight is far beyond what the model takes; try `log1p`"


def find_outliers(batch: Batch, scorer: Scorer, tasks: Mapping[str, Label]) -> np.ndarray:
    """Their places in the batch."""
    if not len(suspects := find_suspects(batch)) or not tasks:
        return suspects[:0]
    centers, scales = np.transpose([(label.center, label.scale) for label in tasks.values()])
    logits = (scorer.logits(batch.take(suspects)) - centers) / scales
    return suspects[~(np.abs(logits) <= _LIMIT).all(axis=1)]


def find_suspects(batch: Batch) -> np.ndarray:
    """The places of those that may be outliers, whatever the model."""
    is_suspect = (np.abs(batch.dense) > _LIMIT).any(axis=1)
    if len(weights := batch.id_weights):
        # A mean divides by their sum, which tiny or negative ones can bring near 0.
        is_odd = (weights > _LIMIT) | ((weights < 1 / _LIMIT) & (weights != 0))
        is_suspect[np.repeat(np.arange(len(batch)), batch.lengths.sum(axis=1))[is_odd]] = True
    return np.flatnonzero(is_suspect)
