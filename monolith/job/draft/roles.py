"""Which column is the label, and which the event time. With no label, the user and the item."""

import dataclasses
import re
import time

import numpy as np

from monolith.data.chunk import find_columns
from monolith.data.numbers import matches
from monolith.data.times import TimeParser
from monolith.job.draft.sample import Column
from monolith.job.key_names import ITEM_NAMES, USER_NAMES, named_like
from monolith_base.errors import InputError

_LABEL_WORDS = {"label", "target", "y", "outcome"}
_CLICK_WORDS = {"click", "clicked", "clk"}
_ACTION_WORDS = {
    *("attributed", "bought", "buy", "conversion", "converted", "install", "installed", "like"),
    *("liked", "purchase", "purchased", "reward"),
}
_RATING_WORDS = {"rating", "score", "star", "stars"}
# A name may have these beside its main word.
_FILLERS = {"is", "was", "has", "did", "flag", "float", "int", "value"}
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "at", "dt", "day", "epoch", "unix"}
_YEAR_2000 = 946_684_800
_MAX_RATINGS = 101


@dataclasses.dataclass(frozen=True)
class LabelGuess:
    column: Column
    at_least: float | None
    why: str

    @property
    def labels(self) -> np.ndarray:
        """0 where it is empty."""
        least = 1 if self.at_least is None else self.at_least
        return (self.column.numbers >= least).astype(float)


def guess_label(columns: list[Column], asked: str | None, has_header: bool) -> LabelGuess | None:
    if asked:
        column = columns[find_columns([asked], [column.name for column in columns])[asked]]
        if column.is_list or not len(column.levels):
            raise InputError(f"--label {asked}: a label holds numbers, true/false or yes/no")
        if len(column.levels) < 2 and not _is_binary(column):
            raise InputError(f"--label {asked}: it is the same in all of the first rows")
        return _guess(column, "As --label says.")
    usable = [c for c in columns if len(c.levels) and not (c.is_list or c.is_partition)]
    binary = [c for c in usable if _is_binary(c)]
    varied = [c for c in binary if len(c.levels) == 2]
    graded = [c for c in usable if 1 < len(c.levels) <= _MAX_RATINGS]
    by_name, by_values = "Its name and its values are a label's.", "DOUBT: nothing names a label,"
    for candidates, why in (
        ([c for c in binary + graded if _is_named(c, _LABEL_WORDS)], by_name),
        ([c for c in binary if _is_named(c, _CLICK_WORDS)], by_name),
        ([c for c in binary if _is_named(c, _ACTION_WORDS)], by_name),
        ([c for c in graded if _is_named(c, _RATING_WORDS)], by_name),
        (
            [c for c in varied if c is columns[0] and not has_header],
            f"{by_values} and it is first.",
        ),
        ([c for c in varied if not c.is_named_id], f"{by_values} and only it has just two values."),
    ):
        if len(candidates := list(dict.fromkeys(candidates))) == 1:
            return _guess(candidates[0], why)
        if candidates:
            names = ", ".join(repr(column.name) for column in candidates[:8])
            raise InputError(f"the label could be any of {names}: choose one with --label")
    return None


def guess_user_and_item(columns: list[Column]) -> tuple[Column, Column, str]:
    """Among those that are no times, and why."""
    usable = [c for c in columns if not (c.is_list or c.is_partition) and c.distinct > 1]
    by_name: dict[str | None, Column] = {column.name: column for column in usable}
    names = [column.name for column in usable]
    user, item = (by_name.get(named_like(usual, names)) for usual in (USER_NAMES, ITEM_NAMES))
    if user and item:
        return user, item, "There is no label, so each row is something that a user did."
    if len(usable) == 2 and all(c.is_named_id or re.fullmatch(r"c\d", c.name) for c in usable):
        user, item = usable[::-1] if usable[0] is item or usable[1] is user else usable
        return (
            user,
            item,
            "DOUBT: there is no label, and nothing says which of the two is the user.",
        )
    raise InputError(
        "no column looks like a label, and no two like a user and an item. Name a label with "
        "--label, or write a job with `recommend: {user: COLUMN, item: COLUMN}`"
    )


def is_outcome(column: Column) -> bool:
    """Whether it looks like another thing that the user did."""
    names = _LABEL_WORDS | _CLICK_WORDS | _ACTION_WORDS
    return _is_binary(column) and _is_named(column, names)


def times_in(column: Column, time_format: str | None) -> np.ndarray | None:
    """If it holds moments. Text shows that by itself; a number needs a name or an order too."""
    if column.is_list or not len(column.values):
        return None
    is_named = bool(_TIME_WORDS.intersection(column.words)) and not column.is_named_id
    if len(column.levels):
        is_rising = (np.diff(column.numbers) >= 0).all() and not column.is_named_id
        if not (is_named or (is_rising and column.levels[0] > _YEAR_2000)):
            return None
    elif not (is_named or column.is_temporal or matches(column.values, r"^\d{4}-\d\d-\d\d").all()):
        return None
    try:
        times = TimeParser(column.name, time_format).parse(column.values)
    except InputError:
        if is_named:
            raise
        return None
    # Smaller numbers are durations or hours.
    is_moment = (times > 1e8) & (times < time.time() + 10 * 365 * 86400)
    return times if is_moment.mean() > 0.9 else None


def _guess(column: Column, why: str) -> LabelGuess:
    if set(column.levels) <= {0, 1}:
        return LabelGuess(column, None, why)
    known = np.sort(column.numbers[~np.isnan(column.numbers)])
    shares = 1 - np.searchsorted(known, column.levels[1:]) / len(known)
    best = np.abs(shares - 0.5).argmin()
    split = f"{shares[best]:.0%} of the rows reach at_least."
    return LabelGuess(column, float(column.levels[1:][best]), f"{why} {split}")


def _is_binary(column: Column) -> bool:
    levels = set(column.levels)
    return bool(levels) and (levels <= {0, 1} or levels == {-1, 1})


def _is_named(column: Column, words: set[str]) -> bool:
    own = [word for word in column.words if word not in _FILLERS]
    if "." in column.name:
        own = own[-1:]
    return len(own) == 1 and own[0] in words
