"""A model with all its parameters and state. It learns a batch at a time, and can be saved."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from monolith.data.label import Label
from monolith.training.options import Options
from monolith.training.saved_state import RunState, differences
from monolith.training.step import Prepared, TrainingStep
from monolith.training.tower import Tower
from monolith_features.plan import Plan
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema
from monolith_ops.errors import InputError
from monolith_ops.settings import to_plain
from monolith_ops.table_set import TableSet
from monolith_ps import named_tensors
from monolith_ps.files import Location
from monolith_ps.snapshot import DENSE, ROWS, TOWER, Snapshot, write_snapshot
from monolith_ps.store import Shard
from monolith_serving.scorer import Scorer


class Learner:
    def __init__(
        self,
        name: str,
        schema: Schema,
        model: keras.Layer,
        tasks: Mapping[str, Label],
        optimizer: keras.Optimizer,
        options: Options,
    ):
        self.schema = schema
        self.tasks = tasks
        self.state = RunState()
        self.plan = Plan(schema)
        pooling = Pooling(schema)
        self.tower = Tower(model, pooling, len(schema.dense), list(tasks))
        self.shard = Shard(TableSet(schema.tables, options.seed), model.variables, optimizer)
        self.step = TrainingStep(pooling, self.tower, self.shard, options.batch_size, options.xla)
        self.scorer = Scorer(schema, self.shard.tables, self.tower.graph, lambda: model.variables)
        self._ttls = {name: table.ttl for name, table in schema.tables.items() if table.ttl}
        self._description: dict[str, Any] = {
            "name": name,
            "schema": schema.to_plain(),
            "labels": to_plain(tasks),
            "tasks": list(tasks),
            "tower": {
                "class": type(model).__name__,
                "weight_shapes": [list(variable.shape) for variable in model.variables],
            },
            "optimizer": {"name": type(optimizer).__name__, "variables": len(optimizer.variables)},
        }

    def use_data(self, settings: dict[str, Any]) -> None:
        """Call before learning from data that is read with these settings."""
        for table in self._ttls if not settings["time"] else ():
            raise InputError(f"table {table!r} has a ttl, which needs event times: set data.time")
        if self.state.step and bool(self.state.data["time"]) != bool(settings["time"]):
            raise InputError(
                f"data.time is {settings['time']!r}, but the model was trained with "
                f"{self.state.data['time']!r}; its rows' last-seen times would be meaningless"
            )
        self.state.data = settings

    def learn(self, prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
        """Returns what `TrainingStep.run` does."""
        state, has_time = self.state, bool(self.state.data["time"])
        if has_time:
            state.clock.advance(prepared.batch.time)
            if self._ttls and state.clock.take_scan(min(self._ttls.values())):
                self.shard.tables.expire(state.clock.now)
        state.step += 1
        state.examples += len(prepared.batch)
        logits, seconds = self.step.run(prepared, state.clock.now if has_time else None, state.step)
        if not np.isfinite(logits).all():
            raise self._diverged()
        return logits, seconds

    def save(self, directory: Location, keep: int) -> Location:
        dense = self.shard.dense_state()
        if not all(np.isfinite(tensor).all() for tensor in dense.values()):
            raise self._diverged()
        tables = self.shard.tables
        state = self.state.model_dump() | {
            "model": self._description,
            "tables": to_plain(tables.stats()),
        }
        parts = {
            ROWS: tables.chunks(),
            DENSE: [named_tensors.encode(dense)],
            TOWER: [self.tower.exported],
        }
        return write_snapshot(directory, state, parts, keep)

    def restore(self, snapshot: Snapshot) -> None:
        if found := differences(snapshot.state["model"], self._description):
            shown = found[:3] + ([f"and {len(found) - 3} more"] if found[3:] else [])
            raise InputError(
                f"{snapshot.folder} holds another model: {'; '.join(shown)}. "
                "To start afresh, use another --out"
            )
        for chunk in snapshot.chunks(ROWS):
            self.shard.tables.load_chunk(chunk)
        self.shard.load_dense_state(named_tensors.decode(snapshot.read(DENSE)))
        self.state = RunState.model_validate(snapshot.state)

    def _diverged(self) -> InputError:
        return InputError(
            f"training diverged by step {self.state.step}, and was not saved. "
            "Lower a learning rate, or give large dense features `log1p`"
        )
