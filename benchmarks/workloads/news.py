"""Simulated clicks on news, whose items live for hours."""

import numpy as np
import pyarrow as pa

_START, _HOUR = 1_767_225_600, 3600
_SECTIONS = 8


def clicks(events: int = 100_000, users: int = 8000, hours: int = 96, seed: int = 0) -> pa.Table:
    """Six articles appear in an hour. Each has its own appeal, which halves every three hours, and
    a reader prefers some sections. Nobody reads an article twice."""
    random = np.random.default_rng(seed)
    births = np.sort(random.uniform(-12, hours, 6 * (hours + 12)))
    appeal, section = (
        random.lognormal(0, 1, len(births)),
        random.integers(_SECTIONS, size=len(births)),
    )
    taste = random.dirichlet(np.full(_SECTIONS, 0.7), users)
    activity = random.lognormal(0, 1, users)
    readers = random.choice(users, events, p=activity / activity.sum())
    times, items, read = np.sort(random.uniform(0, hours, events)), [], {}
    for user, now in zip(readers, times, strict=True):
        live = np.arange(*np.searchsorted(births, [now - 24, now]))
        odds = appeal[live] * 0.5 ** ((now - births[live]) / 3) * taste[user, section[live]]
        odds = np.where(np.isin(live, read.setdefault(user, [])), 0, odds) + 1e-12
        items.append(random.choice(live, p=odds / odds.sum()))
        read[user].append(items[-1])
    seconds = (_START + times * _HOUR).astype(np.int64)
    return pa.table({"user": readers, "item": [f"a{item}" for item in items], "time": seconds})
