"""How the tower is spread over the shards: its variables in a row, cut into even pieces."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

# A smaller piece would save a shard less than its optimizer costs.
_MIN_PIECE_BYTES = 256 << 10


class Cut(NamedTuple):
    """Some elements of a variable, in its flat order."""

    variable: int
    start: int
    stop: int

    def of(self, value: np.ndarray) -> np.ndarray:
        """With its shape, if it is all of them."""
        is_all = self.stop - self.start == value.size
        return value if is_all else value.ravel()[self.start : self.stop]


def cut_tower(weights: Sequence[np.ndarray], shards: int, uncut: int = 0) -> list[list[Cut]]:
    """Each shard's piece. The last `uncut` variables stay whole, and a small tower on shard 0."""
    total = sum(weight.nbytes for weight in weights)
    share = math.ceil(total / np.clip(total // _MIN_PIECE_BYTES, 1, shards)) or 1
    pieces: list[list[Cut]] = [[] for _ in range(shards)]
    position = 0
    for number, weight in enumerate(weights):
        start = 0
        while True:
            shard, stop = min(position // share, shards - 1), weight.size
            if number < len(weights) - uncut:
                stop = min(stop, start + math.ceil((share - position % share) / weight.itemsize))
            pieces[shard].append(Cut(number, start, stop))
            position, start = position + (stop - start) * weight.itemsize, stop
            if stop == weight.size:
                break
    return pieces


def join_pieces(
    pieces: Iterable[Mapping[str, np.ndarray]], shapes: Mapping[str, Sequence[int]]
) -> dict[str, np.ndarray]:
    """The arrays of these `shapes`. One that several pieces have whole is the first one's."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in shapes}
    for piece in pieces:
        for name, part in piece.items():
            if not parts[name] or parts[name][0].size < math.prod(shapes[name]):
                parts[name].append(part)
    return {name: np.concatenate(parts[name], None).reshape(shapes[name]) for name in shapes}
