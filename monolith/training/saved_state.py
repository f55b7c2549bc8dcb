"""What a snapshot's manifest says about a run, and whether a job may go on from it."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from monolith.data.position import Position
from monolith.training.clock import Clock


class RunState(BaseModel):
    """What changes as a model trains, beside its parameters."""

    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    step: int = 0
    examples: int = 0
    clock: Clock = Clock()
    position: Position = Position()
    data: dict[str, Any] = {}  # How the latest files were read, so `predict` can read others alike.


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Where two descriptions of a model disagree in a way that its parameters would not survive.

    Learning rates, admission, ttl, max_rows and initializers may change from run to run.
    """
    return list(_compare("", _binding(saved), _binding(wanted)))


def _binding(model: Mapping[str, Any]) -> dict[str, Any]:
    def layout(part: Mapping[str, Any]) -> dict[str, Any]:
        segments = {name: layout(segment) for name, segment in part.get("segments", {}).items()}
        optimizer = part["optimizer"] and part["optimizer"]["name"]
        return {"dim": part["dim"], "optimizer": optimizer, "segments": segments}

    return {
        "features": model["schema"]["features"],
        "tables": {name: layout(table) for name, table in model["schema"]["tables"].items()},
        "labels": model["labels"],
        "the order of labels": model["tasks"],
        "model": model["tower"],
        "train.optimizer": model["optimizer"],
    }


def _compare(path: str, saved: Any, wanted: Any) -> Iterator[str]:
    if not (isinstance(saved, dict) and isinstance(wanted, dict)):
        if saved != wanted:
            yield f"{path} is {wanted!r}, but {saved!r} in the snapshot"
        return
    for key in saved | wanted:
        inner = f"{path}.{key}" if path else key
        if key in saved and key in wanted:
            yield from _compare(inner, saved[key], wanted[key])
        else:
            yield f"{inner} is only in the {'snapshot' if key in saved else 'job'}"
