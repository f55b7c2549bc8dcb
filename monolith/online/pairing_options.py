"""How `monolith live` pairs a job's actions with what it has ranked."""

from monolith.job.key_names import ITEM_NAMES, input_like
from monolith.job.spec import Job
from monolith_base.errors import InputError, suggestion
from monolith_features.schema import Schema
from monolith_features.stateful.schema import recommending
from monolith_streaming import StreamError
from monolith_streaming.flink.options import JoinOptions


def join_options(job: Job, schema: Schema) -> JoinOptions:
    live, lists = job.live, recommending(schema)
    needed = list(dict.fromkeys(label.column for label in job.tasks.values()))
    when = lists.column_named(lists.when) if lists and lists.when else "click"
    if live.kinds and needed and not set(needed).intersection(live.kinds):
        raise InputError(f"live.kinds needs a label's column, such as {needed[0]!r}")
    try:
        return JoinOptions(
            kinds=live.kinds or tuple(needed or [when]),
            impression=live.impression,
            window=round(1000 * live.window_seconds),
            retention=1000 * live.retention,
            negative_rate=live.negative_rate,
        )
    except StreamError as error:
        raise InputError(str(error).replace("--", "live.")) from None


def item_input(job: Job, schema: Schema) -> str:
    """Empty if the model has none."""
    if not (given := job.live.item):
        lists = recommending(schema)
        return lists.item_column if lists else input_like(ITEM_NAMES, schema) or ""
    column = schema.column_of(given) if given in schema.features else given
    if column not in (inputs := schema.columns()):
        raise InputError(
            f"live.item: the model has no input {given!r}; {suggestion(given, inputs)}"
        )
    return column
