"""A table as a dict, in float64."""

import collections

import numpy as np

from tests.oracle.ids import ALL_BITS, mix, slice_of


class DictTable:
    """For a `monolith.Table` whose rows start as a constant."""

    def __init__(self, spec):
        self.spec = spec
        self.rows = {}  # The weights, their slots and the last-seen time, as one vector.
        self.waiting = collections.Counter()

    def lookup(self, ids, training=False, time=0):
        for id_ in ids if training else ():
            if id_ not in self.rows:
                self._count(id_)
            if id_ in self.rows:
                self.rows[id_][-1] = max(self.rows[id_][-1], time)
        zeros = np.zeros(self.spec.dim)
        found = [self.rows.get(id_, zeros)[: self.spec.dim] for id_ in ids]
        if training and self.spec.max_rows:
            self._evict()
        return np.reshape(found, (len(ids), self.spec.dim))

    def apply_gradients(self, ids, gradients):
        sums = {}
        for id_, gradient in zip(ids, gradients.astype(float), strict=True):
            if id_ in self.rows:
                sums[id_] = sums.get(id_, 0) + gradient
        if not sums:
            return
        rows, dim = np.array([self.rows[id_] for id_ in sums]), self.spec.dim
        weights, first, second = (rows[:, i * dim : (i + 1) * dim] for i in range(3))
        rows[:, -2] += 1
        _update(
            self.spec.optimizer, np.array([*sums.values()]), weights, first, second, rows[:, -2:-1]
        )
        self.rows.update(zip(sums, rows, strict=True))

    def expire(self, now):
        old = [id_ for id_, row in self.rows.items() if row[-1] <= now - self.spec.ttl]
        for id_ in old:
            del self.rows[id_]
        return len(old)

    def _count(self, id_):
        self.waiting[id_] += 1
        if self.waiting[id_] == self.spec.admit_after:
            del self.waiting[id_]
            parts = (
                self.spec.initializer.value,
                getattr(self.spec.optimizer, "initial_accumulator", 0),
                0,
            )
            self.rows[id_] = np.concatenate([np.repeat(parts, self.spec.dim), [0.0, 0.0]])

    def _evict(self):
        slices = collections.defaultdict(list)
        for id_, row in self.rows.items():
            slices[slice_of(id_)].append((row[-1], mix(id_ & ALL_BITS) % 2**32, id_))
        for number, rows in slices.items():
            quota = self.spec.max_rows // 256 + (number < self.spec.max_rows % 256)
            for *_, id_ in sorted(rows)[:-quota]:
                del self.rows[id_]


def _update(o, g, w, first, second, updates):
    if o.name == "sgd":
        w -= o.learning_rate * g
    elif o.name in ("adagrad", "rowwise_adagrad"):
        first += g**2 if o.name == "adagrad" else (g**2).mean(axis=1, keepdims=True)
        w -= o.learning_rate * g / np.sqrt(first + o.epsilon)
    elif o.name == "adam":
        first[:] = o.beta_1 * first + (1 - o.beta_1) * g
        second[:] = o.beta_2 * second + (1 - o.beta_2) * g**2
        correction = np.sqrt(1 - o.beta_2**updates) / (1 - o.beta_1**updates)
        w -= o.learning_rate * (o.weight_decay * w + correction * first / (second**0.5 + o.epsilon))
    else:
        second += g - (np.sqrt(first + g**2) - np.sqrt(first)) / o.learning_rate * w
        first += g**2
        shrunk = np.sign(second) * np.maximum(np.abs(second) - o.l1, 0)
        w[:] = -shrunk / ((o.beta + np.sqrt(first)) / o.learning_rate + 2 * o.l2)
