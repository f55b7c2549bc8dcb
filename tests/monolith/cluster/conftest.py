import pytest

from tests.monolith.training.models import EVENTS, as_csv

JOB = """
data: {path: events, time: time}
label: click
features: {user: , item: , both: {cross: [user, topic]}, topic: }
tables: {item: {ttl: 2d}, both: {admit_after: 2, max_rows: 300}}
model: {hidden: [8]}
train: {batch_size: 100, optimizer: {name: adagrad, learning_rate: 0.05}}
"""


@pytest.fixture
def job(tmp_path):
    """Its 2,402 rows leave a last step with fewer examples than there are workers."""
    as_csv(tmp_path / "events/1.csv", EVENTS[:2402])
    (tmp_path / "job.yaml").write_text(JOB)
    return tmp_path / "job.yaml"
