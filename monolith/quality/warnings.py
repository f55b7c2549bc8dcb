"""Says in plain sentences what is wrong with a model or its data, and what to change."""

import math
from collections.abc import Iterator, Mapping

from monolith.quality.feature_statistics import FeatureStatistics
from monolith.quality.lists import ListMetrics
from monolith.quality.metrics import Metrics, Quality
from monolith_features.label import Label
from monolith_ops.table_set import TableStats

NOTHING_TRAINED = (
    "This run trained nothing. If its files were trained before, put new rows in a new file, or "
    "start afresh with another --out."
)
# Calibration is poor if it is off by this share, and by this many standard errors.
_MAX_MISCALIBRATION, _STANDARD_ERRORS = 0.15, 4
# Only a model that is this good can have a feature that gives the label away.
_SUSPECT_AUC = 0.9
_NAMES_SHOWN = 5


def find_warnings(
    tasks: Mapping[str, Label],
    metrics: Metrics,
    features_seen: FeatureStatistics,
    scored: str,
    tables: Mapping[str, TableStats] | None = None,
    lists: ListMetrics | None = None,
) -> list[str]:
    """`scored` names the examples of `metrics`, and `tables` are those that trained on them."""
    warnings = list(lists.warnings(scored, bool(tasks))) if lists else []
    for number, (task, quality) in enumerate(metrics.by_task().items()):
        examples, positives = metrics.totals(number)
        if examples:
            warnings += _of_quality(task, tasks[task], quality, examples, positives, scored)
        if (quality.auc or 0) > _SUSPECT_AUC and (
            names := list(features_seen.leaking_features(number))
        ):
            warnings.append(
                f"{_listed(names)} alone can tell {task} almost without error. If a value is known "
                "only after the outcome, remove its feature: serving will not have it."
            )
    if names := features_seen.empty_features():
        warnings.append(
            f"{_listed(names)} had no value in any example. Check its column, or remove it."
        )
    if tables and (names := list(features_seen.unrepeated_features(tables))):
        warnings.append(
            f"No id of {_listed(names)} came twice, so nothing learned about one is used again. "
            "Remove such a feature, or give a number `buckets` and a text `split`."
        )
    return warnings


def _of_quality(
    task: str, label: Label, quality: Quality, examples: float, positives: float, scored: str
) -> Iterator[str]:
    if not label.regression and quality.auc is None:
        yield (
            f"In {scored}, {task} is always {int(positives > 0)}, so its figures say nothing. "
            "Check the label. If the rows are sorted by it, set data.time or shuffle the file."
        )
        return
    name, ours, constant = "log loss", quality.log_loss or 0, quality.baseline_log_loss or 0
    if label.regression:
        name, ours, constant = "RMSE", quality.rmse or 0, quality.baseline_rmse or 0
    if ours > constant:
        yield (
            f"For {task} the model is worse than a constant: its {name} is {ours:.4g}, against "
            f"{constant:.4g}. Remove any learning rate or `epochs` that you set; otherwise it "
            "needs more data, or features that say more of the label."
        )
    if not label.regression and (ratio := quality.calibration):
        noise = math.sqrt(max(1 - positives / examples, 0) / (positives * max(ratio, 1)))
        if abs(ratio - 1) / max(ratio, 1) > max(_MAX_MISCALIBRATION, _STANDARD_ERRORS * noise):
            yield (
                f"The scores for {task} are poorly calibrated: their mean is {ratio:.2f} times the "
                f"true rate in {scored}. If the rate has changed, train on newer data; otherwise "
                "remove any learning rate or `calibrate: false` that you set."
            )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
