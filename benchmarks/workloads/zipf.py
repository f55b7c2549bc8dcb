import numpy as np


def zipf(random: np.random.Generator, values: int, size: int | tuple[int, ...]) -> np.ndarray:
    """Numbers below `values`, of which the k-th most common has a share in proportion to k^-1.1."""
    shares = np.cumsum(np.arange(1, values + 1) ** -1.1)
    ranks = np.searchsorted(shares, random.uniform(0, shares[-1], size))
    return ranks * 2_147_483_647 % values  # Common values are not neighbours in real data.
