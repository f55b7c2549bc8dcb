"""What the experiments share: a job, its data, and figures over seeds."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from monolith.data.ordering import OrderedExamples
from monolith.inference.evaluation import add_to
from monolith.job.assembly import build_trainer
from monolith.job.spec import load_job
from monolith.learner.learner import Learner
from monolith.quality.metrics import Metrics
from monolith.report.chart import Line
from monolith.training.coordinator import Alone
from monolith.training.file_source import FileSource
from monolith.training.file_stage import open_files
from monolith.training.loop import TrainingLoop
from monolith.training.trainer import Trainer
from monolith_features.batch import Batch

DAY = 86_400
Charts = Iterator[tuple[str, Element]]


@dataclasses.dataclass(frozen=True)
class Run:
    """A new model, and the data in its order."""

    learner: Learner
    loop: TrainingLoop
    examples: OrderedExamples
    size: int

    def auc(self, batches: Iterable[Batch]) -> float:
        add_to([metrics := Metrics(self.learner.tasks)], self.learner.scorer.scored(batches))
        return metrics.first().auc or np.nan

    def train(self, batches: Iterable[Batch]) -> float:
        """The AUC of these batches, each scored before it is trained."""
        self.loop.run(FileSource(self.loop, batches), metrics := Metrics(self.learner.tasks))
        return metrics.first().auc or np.nan

    def time_at(self, example: int) -> float:
        return float(next(self.examples.between(example, example + 1)).time[0])


class Setting:
    def __init__(self, job_path: str, data: str | None, seeds: range):
        self.seeds = seeds
        self._job_path, self._data = job_path, data
        self.job = load_job(job_path, data)
        self.name = self.job.name

    def trainer(self, seed: int, *assignments: str) -> Trainer:
        job = load_job(self._job_path, self._data, [f"train.seed={seed}", *assignments])
        return build_trainer(job, self._job_path, None, progress=False)

    @contextlib.contextmanager
    def start(self, seed: int, *assignments: str) -> Iterator[Run]:
        trainer, data = self.trainer(seed, *assignments), self.job.data
        trainer._learner.use_data(data)
        with (
            TrainingLoop(trainer._learner, Alone(), trainer._options, progress=False) as loop,
            open_files(loop, data, data.files(), must_count=True) as stage,
        ):
            yield Run(loop.learner, loop, stage.examples, stage.examples.size or 0)


def over_seeds(name: str, x: Sequence[float], by_seed: Sequence[Sequence[float]]) -> Line:
    """The mean, with bars from the lowest to the highest."""
    values = np.array(by_seed)
    spread = list(zip(values.min(axis=0), values.max(axis=0), strict=True))
    return Line(name, x, values.mean(axis=0).tolist(), spread)


def show(title: str, header: Sequence[object], lines: Mapping[str, Sequence[Line]]) -> None:
    """`lines` are by their number format. A cell is the mean, and the highest less the lowest."""
    print(f"\n| {title} | {' | '.join(map(str, header))} |\n|---{'|--:' * len(header)}|")
    for form, line in ((form, line) for form, own in lines.items() for line in own):
        pairs = zip(line.y, line.spread, strict=True)
        cells = [f"{y:{form}} ({high - low:{form.lstrip('+')}})" for y, (low, high) in pairs]
        print(f"| {line.name} | {' | '.join(cells)} |", flush=True)
