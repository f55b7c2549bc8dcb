import numpy as np
import pytest

from monolith.training.metrics import Metrics
from tests.monolith.data.reading import read


def test_auc_and_log_loss_equal_their_definitions():
    random = np.random.default_rng(0)
    logits, weights = random.normal(-2, 2, 2000).round(2), random.integers(0, 4, 2000)
    chances = 1 / (1 + np.exp(-logits))
    labels = random.random(2000) < chances
    batch, metrics = read({"user": weights, "click": labels}, weight="user"), Metrics(["click"])
    for start in range(0, 2000, 10):
        metrics.add(batch[start : start + 10], logits[start : start + 10, None])

    wins = (1 + np.sign(logits[labels, None] - logits[~labels])) / 2
    pairs = np.outer(weights[labels], weights[~labels])
    losses = -np.log(np.where(labels, chances, 1 - chances))
    assert metrics.first().auc == pytest.approx(np.average(wins, weights=pairs))
    assert metrics.first().log_loss == pytest.approx(np.average(losses, weights=weights))


def test_one_class_has_no_auc():
    metrics = Metrics(["click"])
    metrics.add(read({"user": [1], "click": [1]}), np.zeros((1, 1)))
    assert metrics.first().auc is None
