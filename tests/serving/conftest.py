import numpy as np
import pytest

import monolith
from monolith import Feature

FEATURES = {
    "user": Feature(),
    "item": Feature(),
    "history": Feature(table="item", max_length=3),
    "tags": Feature(split="|"),
    "taste": Feature(cross=("history", "tags")),
    "price": Feature(dense=True, log1p=True),
    "band": Feature("price", buckets=(2, 5)),
}
BIG_ID = 2**53 + 1


def train_shop(directory, version=1, seed=0):
    random, size = np.random.default_rng(seed), 2000
    items = random.choice([1, 2, 3, BIG_ID, BIG_ID - 1], size)
    data = {
        "user": random.choice(["ann", "bo", "zoë"], size),
        "item": items,
        "history": [random.choice(items, random.integers(5)).tolist() for _ in range(size)],
        "tags": random.choice(["a|b", "b", "", "c|a"], size),
        "price": random.random(size) * 9,
        "click": random.random(size) < 0.2 + items % 2 / 2,
        "buy": random.random(size) < 0.1,
    }
    tower = monolith.models.DeepFM([8], tasks=2, seed=seed)
    keys = {"tables": tower.table(), "directory": directory, "name": "shop", "version": version}
    trainer = monolith.Trainer(FEATURES, tower, {"click": "click", "buy": "buy"}, **keys)
    trainer.fit(data)
    return trainer


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A run's folder, and its trainer."""
    folder = tmp_path_factory.mktemp("shop")
    return folder, train_shop(folder)
