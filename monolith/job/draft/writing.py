"""Writes the guesses as a job file, each with its reason."""

import dataclasses
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from monolith.data.formats import SPARSE_FORMATS
from monolith.data.formats.sparse_text import VALUES
from monolith.data.reading import format_of, naming
from monolith.data.source import Data
from monolith.job.draft.features import FeatureGuess, guess_feature
from monolith.job.draft.roles import (
    LabelGuess,
    guess_label,
    guess_user_and_item,
    is_outcome,
    times_in,
)
from monolith.job.draft.sample import Column, Sample
from monolith.job.spec import read_data_keys
from monolith_base.errors import InputError
from monolith_base.files import Location

_log = logging.getLogger("monolith")


def draft_job(path: str, label: str | None = None, assignments: Sequence[str] = ()) -> str:
    data = read_data_keys(path if "://" in path else str(Location(path)), assignments)
    try:
        sample = Sample.of(data)
        with naming(str(sample.file)):
            lines = list(_lines(sample, label, has_header=sample.data.columns == data.columns))
    except InputError as error:
        raise InputError(re.sub(r"\b[Ss]et (data\.\w+)", r"pass --set \1", str(error))) from None
    if doubts := sum("DOUBT:" in line for line in lines):
        _log.warning("Check the %s marked DOUBT.", "line" if doubts == 1 else f"{doubts} lines")
    rows = len(next(iter(sample.columns.values())).lengths)
    return "\n".join([f"# A first job, guessed from the first {rows:,} rows.", *lines, ""])


def _lines(sample: Sample, asked: str | None, has_header: bool) -> Iterator[str]:
    data, columns = sample.data, dict(sample.columns)
    kind = format_of(sample.file, data)
    label = guess_label(list(columns.values()), asked, has_header)
    times = {
        name: found
        for name, column in columns.items()
        if not (label and column is label.column)
        and (found := times_in(column, data.time_format)) is not None
    }
    whole = [name for name in times if columns[name].is_filled.all()]
    time = data.time or max(whole, key=lambda name: _as_event_time(times[name]), default=None)

    yield "data:"
    for key, value in dataclasses.asdict(data).items():
        if value != getattr(Data(), key) and key != "time":
            why = "It has no header." if key == "columns" and not has_header else ""
            yield _line(f"  {key}", value, why)
    if kind in SPARSE_FORMATS and not data.format:
        yield _line("  format", kind, "By the look of its lines.")
    if time:
        yield _line("  time", time, "Rows are trained in this order.")
    else:
        yield "  # No column holds event times, so rows are trained in the file's order."
    if kind == "vw" and not data.weight and columns["importance"].distinct > 1:
        yield _line("  weight", "importance", "Its lines have importance weights.")
    if not data.max_bad_share:
        yield from _bad_share(label, sample.first_bad)
    if not label:
        others = [column for name, column in columns.items() if name not in times]
        user, item, why = guess_user_and_item(others)
        yield _line("recommend", {"user": user.name, "item": item.name}, why)
        return
    if label.at_least is None:
        yield _line("label", label.column.name, label.why)
    else:
        yield _line("label", {"column": label.column.name, "at_least": label.at_least}, label.why)

    guesses: dict[str, FeatureGuess] = {}
    for name, column in columns.items():
        if name in (time, data.weight, label.column.name):
            continue
        if kind in SPARSE_FORMATS and not column.is_partition:
            guesses |= _of_sparse_text(column, columns)
        else:
            guesses[name] = _of_column(column, label, name in times)
    if not any(guess.is_used and not guess.keys.get("dense") for guess in guesses.values()):
        raise InputError("it has no column that could be a feature")
    yield "features:"
    for name, guess in guesses.items():
        indent = "  " if guess.is_used else "  # "
        yield _line(indent + _yaml(name), guess.keys, guess.why)
        if guess.also and f"{name}_amount" not in columns:
            yield _line(f"  {_yaml(f'{name}_amount')}", guess.also)
    yield _line("train", {"holdout": 0.2}, "The last fifth is scored, and not trained.")


def _as_event_time(times: np.ndarray) -> tuple[bool, int]:
    """A log is usually in the order of its events, and times them most finely."""
    return bool((np.diff(times) >= 0).all() and times[-1] > times[0]), len(np.unique(times))


def _bad_share(label: LabelGuess | None, first_bad: str | None) -> Iterator[str]:
    if share := np.isnan(label.column.numbers).mean() if label else 0:
        allowed = min(0.99, round(min(2 * share + 0.05, (1 + share) / 2), 2))
        why = f"DOUBT: {share:.1%} of the rows have no label, and are skipped."
        yield _line("  max_bad_share", allowed, why)
    elif first_bad:
        yield _line(
            "  # max_bad_share", 0.01, f"DOUBT: without this, training stops at {first_bad}"
        )


def _of_column(column: Column, label: LabelGuess, is_time: bool) -> FeatureGuess:
    if is_time:
        return FeatureGuess("Left out: it holds moments, which never come again.", is_used=False)
    if is_outcome(column):
        why = "Left out. DOUBT: it looks like another outcome, which is known only afterwards."
        return FeatureGuess(why, is_used=False)
    return guess_feature(column, label.labels)


def _of_sparse_text(column: Column, columns: dict[str, Column]) -> dict[str, FeatureGuess]:
    if not column.is_list or not (values := columns.get(column.name + VALUES)):
        return {}
    keys: dict[str, Any] = {"weights": values.name, "pool": "sum"}
    why = f"Up to {column.lengths.max():,} of {column.distinct:,} ids a line, each with its value."
    return {column.name: FeatureGuess(why, keys)}


def _line(key: str, value: Any, why: str = "") -> str:
    comment = "".join(c if c.isprintable() else " " for c in why)
    return f"{key}: {_yaml(value)}" + (f"  # {comment}" if why else "")


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    is_plain = re.fullmatch(r"[\w./][\w./-]*", value) and value != "null"
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())
