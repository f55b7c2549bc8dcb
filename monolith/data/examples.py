"""Reads files as batches of examples, and accounts for the rows that are bad."""

from collections.abc import Iterator, Mapping, Sequence

from monolith.data.dumps import is_dump
from monolith.data.pipeline import Pipeline
from monolith.data.reading import is_empty_file
from monolith.data.row_count import BAD_ROW_SLACK, RowCount
from monolith.data.source import Data
from monolith.data.split_reader import SplitReader, TimedChunk
from monolith.data.splits import Split, plan_splits
from monolith.data.transformer import Transformer
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_features.batch import Batch
from monolith_features.label import Label
from monolith_features.plan import Plan


class ExampleReader:
    """Reads some `files` of `data`, or the table that it holds, in the order of the rows."""

    def __init__(
        self,
        data: Data,
        files: Sequence[Location],
        plan: Plan,
        tasks: Mapping[str, Label],
        pipeline: Pipeline,
    ):
        self.data, self.files, self.pipeline = data, files, pipeline
        self.count = RowCount()
        self._transformer = Transformer(data, plan, tasks)
        self.user_feature = plan.user_feature
        self.trains_dumps = bool((tasks or plan.user_feature is not None) and files) and all(
            map(is_dump, files)
        )

    def batches(self) -> Iterator[Batch]:
        self.count = RowCount()
        splits = dict(enumerate(plan_splits(self.files, self.data) or [Split([])]))
        yield from (batch for _, batch in self.read(splits, self.count, self.pipeline))
        self.check(self.count)

    def read(
        self, splits: Mapping[int, Split], count: RowCount, pipeline: Pipeline, workers: int = 1
    ) -> Iterator[tuple[int, Batch]]:
        """Each batch with the number of its split. The splits of one of the `workers` may hold all
        the bad rows, so only `check` can judge their share."""
        reader = SplitReader(self.data, self._transformer)
        chunks = ((n, chunk) for n, split in splits.items() for chunk in reader.read(split))
        for number, read, batch in pipeline.map(
            "transform", self._transform, pipeline.stage("read", chunks)
        ):
            is_news = read.chunk.bad and (self.trains_dumps or not count.first_bad)
            count.add(len(batch), len(read.chunk.bad), read.describe_first_bad() if is_news else "")
            if self.trains_dumps:
                count.check_joined(self.data.max_bad_share)
            else:
                count.check(self.data.max_bad_share * workers, BAD_ROW_SLACK)
            yield number, batch

    def check(self, count: RowCount) -> None:
        """Once all the rows are counted."""
        if not (self.trains_dumps and count.good):
            count.check(self.data.max_bad_share)
        if not count.good:
            source = str(self.files[0]) if self.files else "the table"
            is_empty = self.files and is_empty_file(self.files[0], self.data)
            raise InputError(f"{source}: {'the file is empty' if is_empty else 'it has no rows'}")

    def _transform(self, item: tuple[int, TimedChunk]) -> tuple[int, TimedChunk, Batch]:
        number, read = item
        return number, read, self._transformer.transform(read.source, read.chunk, read.times)
