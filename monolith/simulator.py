"""Simulated traffic, for the demo and for tests that need to know the truth."""

import numpy as np
import pyarrow as pa

_START = 1_767_225_600  # 2026-01-01
_DAY = 86_400
_TASTE_DIM = 4
_AISLES = ("tea", "tent", "yarn", "paint", "seeds", "chess", "bike", "soap")


def simulate(
    events: int = 210_000, users: int = 4_000, items: int = 3_000, days: int = 14, seed: int = 0
) -> pa.Table:
    """Impressions in time order: `user`, `item`, `topic`, `time`, `click`, and `probability`, the
    true chance of that click.

    Users and items have long tails. Items appear all the time and are shown for a few days. Each
    has its own appeal; topics go in and out of fashion; and each user's taste slowly turns.

    >>> simulate(events=5).column_names
    ['user', 'item', 'topic', 'time', 'click', 'probability']
    """
    random = np.random.default_rng(seed)
    progress = np.sort(random.random(events))
    user = _long_tailed(random, users, events)
    item = _items_shown(random, progress, items, lifetime=3 / days)

    topics = 12
    topic = random.integers(topics, size=items)[item]
    fashion = np.sin(2 * np.pi * (1.5 * progress + random.random(topics)[topic]))
    taste_before, taste_after = random.normal(size=(2, users, _TASTE_DIM))[:, user]
    turn = (np.pi / 2 * progress)[:, None]
    taste = np.cos(turn) * taste_before + np.sin(turn) * taste_after
    affinity = (taste * random.normal(size=(topics, _TASTE_DIM))[topic]).mean(axis=1)
    appeal, eagerness = random.normal(size=items)[item], random.normal(size=users)[user]
    logit = -1.5 + appeal + 0.6 * eagerness + 0.5 * fashion + 1.2 * affinity
    probability = 1 / (1 + np.exp(-logit))
    return pa.table(
        {
            "user": user,
            "item": item,
            "topic": topic,
            "time": (_START + progress * days * _DAY).astype(np.int64),
            "click": (random.random(events) < probability).astype(np.int8),
            "probability": probability,
        }
    )


def simulate_shop(visits: int = 4000, users: int = 1500, days: int = 14, seed: int = 0) -> pa.Table:
    """Views of 240 items in time order: `user`, `item` and `time`. In a visit a user looks at a few
    items of one aisle, and often at the one beside the last.

    >>> simulate_shop(visits=1).column_names
    ['user', 'item', 'time']
    """
    random, rows = np.random.default_rng(seed), []
    favourites = random.integers(len(_AISLES), size=users)
    for start in _START + np.sort(random.integers(days * _DAY, size=visits)):
        user = int(random.integers(users))
        aisle = _AISLES[favourites[user]] if random.random() < 0.6 else random.choice(_AISLES)
        shelf = -1
        for view in range(random.integers(2, 6)):
            is_beside = view and random.random() < 0.5
            shelf = (shelf + 1) % 30 if is_beside else int(_long_tailed(random, 30, 1)[0])
            rows.append({"user": user, "item": f"{aisle}-{shelf}", "time": start + 600 * view})
    return pa.Table.from_pylist(rows).sort_by("time")


def _long_tailed(random: np.random.Generator, values: int, size: int) -> np.ndarray:
    weights = 1 / np.arange(1, values + 1)
    return random.choice(values, size, p=weights / weights.sum())


def _items_shown(
    random: np.random.Generator, progress: np.ndarray, items: int, lifetime: float
) -> np.ndarray:
    """Items are numbered as they appear. Each event draws one of the living by its popularity."""
    births = np.linspace(-lifetime, 1, items, endpoint=False)
    popularity = np.concatenate([[0], np.cumsum(np.minimum(random.pareto(1.2, items), 50) + 0.05)])
    oldest, newest = (
        popularity[np.searchsorted(births, t)] for t in (progress - lifetime, progress)
    )
    return np.searchsorted(popularity, random.uniform(oldest, newest), side="right") - 1
