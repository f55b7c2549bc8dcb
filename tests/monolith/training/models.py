"""A small model and its data."""

import pyarrow.csv

import monolith
from monolith.learner.learner import Learner
from monolith.simulator import simulate
from tests.oracle.chunks import counts_of, rows_of

EVENTS = simulate(3000, users=100, items=200)


def new_trainer(table=None, tower=None, label="click", **keys):
    features = {name: monolith.Feature() for name in ("user", "item")}
    tables = monolith.models.DeepFM.table(**table or {})
    tower = tower or monolith.models.DeepFM([8])
    return monolith.Trainer(features, tower, label, tables=tables, **keys)


def state_of(trainer):
    learner = trainer._learner
    dense = {name: tensor.tolist() for name, tensor in learner.dense.state().items()}
    return rows_of(learner.store.tables), counts_of(learner.store.tables), dense


def as_csv(path, events=EVENTS):
    path.parent.mkdir(exist_ok=True)
    pyarrow.csv.write_csv(events, path)
    return path


def step_by_step(trainer):
    """So that a test can act between any two steps."""
    trainer._learner.__class__ = type("Stepwise", (Learner,), {"steps_at_once": 1})
    return trainer
