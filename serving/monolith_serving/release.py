"""Which versions of a model answer the requests that name none."""

import dataclasses
import hashlib
from collections.abc import Mapping

from monolith_ps.control.records import Promotion
from monolith_ps.snapshot.state import SavedState

# A version with less than this share of the examples of the one before it gets a warning.
_FEW_EXAMPLES = 0.2


@dataclasses.dataclass(frozen=True)
class Release:
    """The `trial` version gets a `share` of the users, whom the input `by` names."""

    default: int
    trial: int | None = None
    share: float = 0.0
    by: str = ""
    since: float = 0.0

    @staticmethod
    def of(promotions: Mapping[int, Promotion | None]) -> "Release | None":
        """From those of all the versions that there are. None if none was ever promoted."""
        if not (made := {version: own for version, own in promotions.items() if own}):
            return None
        latest = made[version := max(made, key=lambda version: made[version].time)]
        others = promotions.keys() - {version}
        if latest.rest is None or not others:
            return Release(version, since=latest.time)
        rest = latest.rest if latest.rest in others else min(others)  # It may not be served here.
        trial = version if latest.share else None
        return Release(rest, trial, latest.share, latest.by or "", latest.time)

    def is_in_trial(self, user: int) -> bool:
        """The same in every ranker. A user who is in at one share is in at any higher one."""
        digest = hashlib.blake2b(f"{self.trial}/{user}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) < self.share * 2**64


def too_few_examples(version: int, states: Mapping[int, SavedState]) -> str | None:
    """A warning for a `version` that takes traffic, if it needs one."""
    before = max((v for v, state in states.items() if v < version and state.is_fitted), default=0)
    own = states[version]
    if not before or own.examples >= _FEW_EXAMPLES * states[before].examples:
        return None
    return (
        f"{own.model.name} version {version} takes traffic with only {own.examples:,} examples "
        f"trained, where version {before} has {states[before].examples:,}. To go back, run "
        f"`monolith promote DIR --version {before}`"
    )
