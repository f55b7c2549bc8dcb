"""Transforms, one feature and one row at a time."""

import functools
import itertools
import math

from tests.oracle.ids import combine, id_of


def values_of(features, name, row):
    """The ids of a feature, or the numbers of a dense one."""
    feature = features[name]
    read = _number if feature.dense or feature.buckets else id_of
    if feature.cross:
        parts = [values_of(features, part, row) for part in reversed(feature.cross)]
        values = [functools.reduce(combine, ids[::-1], 0) for ids in itertools.product(*parts)]
    else:
        cell = row[feature.column or name]
        cells = cell if isinstance(cell, list) else [cell]
        if feature.split:
            cells = [piece for text in cells for piece in (text or "").split(feature.split)]
        values = [value for value in map(read, cells) if value is not None]
    values = [value for value in values if value not in map(read, feature.mask)]
    if n := feature.max_length:
        values = values[:n] if feature.keep == "first" else values[-n:]
    if feature.log1p:
        values = [math.copysign(math.log1p(abs(value)), value) for value in values]
    if feature.buckets:
        values = [sum(bound <= value for bound in feature.buckets) for value in values]
    if feature.hash:
        values = [combine(0, value) for value in values]
    if feature.modulo:
        values = [value % feature.modulo for value in values]
    if n := feature.quotient_remainder:
        values = [part for value in values for part in (2 * (value // n) + 1, 2 * (value % n))]
    return values


def _number(value):
    return None if value in (None, "") else float(value)
