"""docs/ids.md, in Python."""

import re

ALL_BITS = 2**64 - 1


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
    x = (x ^ x >> 27) * 0x94D049BB133111EB & ALL_BITS
    return x ^ x >> 31


def combine(state, word):
    return mix(mix(state + 0x9E3779B97F4A7C15 & ALL_BITS) ^ word)


def fingerprint(data):
    state = len(data)
    for start in range(0, len(data), 8):
        state = combine(state, int.from_bytes(data[start : start + 8], "little"))
    return state


def id_of(value):
    """Unsigned, or None for an empty cell."""
    data = str("" if value is None else value).encode().strip()
    whole = re.fullmatch(rb"(-?(0|[1-9]\d*))(\.0+)?", data)
    if whole and -(2**63) <= int(whole[1]) <= ALL_BITS:
        return int(whole[1]) & ALL_BITS
    return fingerprint(data) if data else None


def slice_of(id_):
    return mix(id_ & ALL_BITS) >> 56
