"""What `Trainer.fit` returns."""

import dataclasses

from monolith.learner.profile import Profile
from monolith.quality.lists import ListQuality
from monolith.quality.metrics import Quality
from monolith.warm_start.plan import WarmStartResult
from monolith_ops.table_set import TableStats


@dataclasses.dataclass(frozen=True)
class Staleness:
    """How many of other workers' steps were applied between a step's pull and its push."""

    mean: float
    max: int


@dataclasses.dataclass(frozen=True)
class FitResult:
    """`auc` and the log losses are the first task's. They are of the holdout if there is one, and
    otherwise of the first epoch's batches, each scored before it was trained.
    `baseline_log_loss` is the best constant's, and `warnings` say what looks wrong. A model that
    recommends has the last three, of the same examples."""

    examples: int
    examples_per_second: float
    auc: float | None
    log_loss: float | None
    tasks: dict[str, Quality]
    held_out: int
    bad_rows: int
    step: int
    tables: dict[str, TableStats]
    snapshot: str | None
    profile: Profile | None
    warm_start: WarmStartResult | None
    staleness: Staleness | None = None
    baseline_log_loss: float | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    recall_at_10: float | None = None
    ndcg_at_10: float | None = None
    baselines: dict[str, ListQuality] | None = None
