import pyarrow as pa
import pyarrow.parquet

from benchmarks.contender import Rounds, resident_bytes
from monolith.job.assembly import build_trainer
from monolith.job.spec import load_job

_JOB = "examples/criteo.yaml"
# Small batches would slow the step, and so flatter the readers.
_CHANGES = ["train.holdout=0", "train.batch_size=4096"]


def rounds(path: str | None = None, load: str | None = None) -> Rounds:
    """Trains a new model from the file at `path`, or from the Parquet file `load` in memory."""
    job = load_job(_JOB, path, _CHANGES)
    data = pyarrow.parquet.read_table(load) if load else job.data
    is_first = not isinstance(data, pa.Table)
    while True:
        result = build_trainer(job, _JOB, None).fit(data)
        seconds = result.examples / result.examples_per_second - result.profile.seconds["compile"]
        figures = {"examples/s": result.examples / seconds}
        if is_first:
            tables = sum(table.bytes for table in result.tables.values())
            figures["peak MB beside the tables"] = (resident_bytes(peak=True) - tables) / 1e6
        is_first = False
        yield figures
