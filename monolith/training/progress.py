"""Tells the user how training is going: a progress bar, TensorBoard and Prometheus."""

import math
import time
from typing import Self

import tensorflow as tf
from rich import progress
from rich.console import Console

from monolith.learner.learner import Learner
from monolith.quality.metrics import Metrics, Quality, RecentMetrics
from monolith_base import telemetry
from monolith_base.files import Location

_BAR_SECONDS = 0.25
_RECENT_SECONDS = 1
_SUMMARY_SECONDS = 2
# Where standard error is no terminal, a line takes the bar's place this often.
_LINE_SECONDS = 10


class ProgressReporter:
    def __init__(self, learner: Learner, show_bar: bool, directory: Location | None):
        self._learner = learner
        self._console = Console(stderr=True, quiet=not show_bar, markup=False, highlight=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=16),
            progress.TextColumn("{task.fields[figures]}"),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            auto_refresh=False,
            disable=not (show_bar and self._console.is_terminal),
        )
        self._task = self._bar.add_task("", figures="", total=None)
        self._logs = str(directory / "tensorboard") if directory and directory.is_local else None
        self._writer: tf.summary.SummaryWriter | None = None
        self._last = dict.fromkeys(
            (_BAR_SECONDS, _RECENT_SECONDS, _SUMMARY_SECONDS, _LINE_SECONDS), time.monotonic()
        )
        self._activity = ""
        self._recent_step = learner.state.step

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        if self._writer:
            self._writer.close()

    def begin(self, activity: str, total: int | None = None) -> None:
        self._activity, self._started = activity, time.monotonic()
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(activity, figures="", total=total)

    def update(
        self,
        examples: int,
        metrics: Metrics | RecentMetrics | None = None,
        lag: int | None = None,
        recall: float | None = None,
    ) -> None:
        """`examples` counts from `begin`."""
        if not self._is_due(_BAR_SECONDS):
            return
        figures = f"{examples:,}  {examples / (time.monotonic() - self._started):,.0f}/s"
        quality = metrics.first() if metrics else Quality()
        if quality.auc is not None:
            figures += f"  loss {quality.log_loss:.4f}  AUC {quality.auc:.4f}"
        if quality.rmse is not None:
            figures += f"  RMSE {quality.rmse:.4g}"
        figures += "" if recall is None else f"  recall at 10 {recall:.4f}"
        figures += "" if lag is None else f"  lag {lag:,}"
        self._bar.update(self._task, completed=examples, figures=figures, refresh=True)
        if not self._console.is_terminal and self._is_due(_LINE_SECONDS):
            self._console.print(f"{self._activity}  {figures}", soft_wrap=True)

    def show_recent(self, recent: RecentMetrics, only_if_due: bool = True) -> None:
        """To Prometheus and TensorBoard."""
        if only_if_due and not self._is_due(_RECENT_SECONDS):
            return
        for task, quality in recent.by_task().items():
            for figure, value in vars(quality).items():
                if figure != "grouped_auc":
                    telemetry.RECENT.labels(task, figure).set(math.nan if value is None else value)
        if self._learner.state.step != self._recent_step:
            self._recent_step = self._learner.state.step
            self._write(_scalars("recent", recent))

    def summarize(self, prefix: str, metrics: Metrics, only_if_due: bool = False) -> None:
        if not self._logs or (only_if_due and not self._is_due(_SUMMARY_SECONDS)):
            return
        scalars = _scalars(prefix, metrics)
        stats = self._learner.store.stats().values()
        scalars["tables/rows"] = sum(table.rows for table in stats)
        scalars["tables/bytes"] = sum(table.bytes for table in stats)
        self._write(scalars)

    def _write(self, scalars: dict[str, float]) -> None:
        if not self._logs:
            return
        try:
            self._writer = self._writer or tf.summary.create_file_writer(self._logs)
            with self._writer.as_default(self._learner.state.step):
                for name, value in scalars.items():
                    tf.summary.scalar(name, value)
            self._writer.flush()
        except tf.errors.OpError as error:  # A full disk, say: no reason to lose the training.
            self._console.print(
                f"{self._logs}: summaries stop here: {error.message}", soft_wrap=True
            )
            self._logs = self._writer = None

    def _is_due(self, seconds: float) -> bool:
        now = time.monotonic()
        is_due = now - self._last[seconds] >= seconds
        if is_due:
            self._last[seconds] = now
        return is_due


def _scalars(prefix: str, metrics: Metrics | RecentMetrics) -> dict[str, float]:
    return {
        f"{prefix}/{task}/{name}": value
        for task, quality in metrics.by_task().items()
        for name, value in vars(quality).items()
        if value is not None
    }
