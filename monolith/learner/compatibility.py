"""Whether a job may go on from a snapshot."""

from typing import Any

from monolith_base.errors import InputError
from monolith_base.settings import to_plain
from monolith_ops.table_spec import Table
from monolith_ps.protocol.cluster_spec import compare
from monolith_ps.snapshot.description import ModelDescription
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.scoring.description import labels_of

_DIFFERENCES_SHOWN = 3


def require_same_model(snapshot: Snapshot, wanted: ModelDescription) -> None:
    """Refuses a model that differs in a way that the parameters would not survive.

    Learning rates, admission, ttl, max_rows and initializers may change from run to run.
    """
    ours, saved = _fixed_for_life(wanted), _fixed_for_life(snapshot.state.model)
    if differences := list(compare(ours, saved, ("the job", "the snapshot"))):
        shown, rest = differences[:_DIFFERENCES_SHOWN], differences[_DIFFERENCES_SHOWN:]
        if rest:
            shown.append(f"and {len(rest)} more")
        raise another_model(snapshot, "; ".join(shown))


def another_model(snapshot: Snapshot, cause: str) -> InputError:
    return InputError(
        f"{snapshot.folder} holds another model: {cause}. "
        "Use another --out. To keep the tables that still fit, set `warm_start` to this one"
    )


def _fixed_for_life(model: ModelDescription) -> dict[str, Any]:
    """By the names that a message gives them."""
    extras = (model.schema.stateful or {}).get("extras", {})
    recommend = extras.get("recommend") or {}
    return {
        "recommend": {key: recommend.get(key) for key in ("user", "item", "when") if recommend},
        "the columns of items and users": extras.get("joins", {}),
        "the two towers": to_plain(model.retrieval),
        "version": model.version,
        "the id mapping": model.schema.ids,
        "features": model.schema.features,
        "tables": {name: _row_layout(table) for name, table in model.schema.tables.items()},
        "labels": to_plain(labels_of(model)),
        "the order of labels": model.tasks,
        "train.calibrate": model.calibrated,
        "model": to_plain(model.tower),
        "train.optimizer": to_plain(model.optimizer),
    }


def _row_layout(table: Table) -> dict[str, Any]:
    segments = {
        name: {"dim": segment.dim, "optimizer": (segment.optimizer or table.optimizer).name}
        for name, segment in table.segments.items()
    }
    own = {"dim": table.dim, "optimizer": table.optimizer.name, "frozen": table.frozen}
    return own | {"segments": segments}
