"""From a tower's logits to the scores that users get."""

import numpy as np

from monolith_ps.snapshot.description import ModelDescription
from monolith_serving.scoring.description import labels_of

NO_LABEL = "this model has no label, so it gives no scores; ask it to recommend"


class Outputs:
    """Of the `model` that a snapshot describes: a probability for each task, or a prediction."""

    def __init__(self, model: ModelDescription):
        tasks = model.tasks
        self.names = ["score", *(f"score_{task}" for task in tasks[1:])]
        self._is_regression = [label.regression for label in labels_of(model).values()]

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return np.where(self._is_regression, logits, probabilities(logits))


def probabilities(logits: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # NaN stays NaN.
        return np.exp(-np.logaddexp(0, -logits))
