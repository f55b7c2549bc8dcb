"""What the commands print."""

import contextlib
import dataclasses
import datetime
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer
from rich import filesize
from rich.console import Console
from rich.table import Table

from monolith.cli.logs import log
from monolith.training.interrupts import Interrupted
from monolith_ops.table_set import TableStats
from monolith_ps.snapshot.position import FileGroup
from monolith_ps.snapshot.reader import Snapshot

if TYPE_CHECKING:
    from monolith.inference.evaluation import Evaluation
    from monolith.learner.profile import Profile
    from monolith.operations.id_lookup import KnownOfId
    from monolith.quality.metrics import Quality
    from monolith.training.backtest import BacktestResult
    from monolith.training.result import FitResult

# Names come from users, and must not be read as markup.
console = Console(markup=False, highlight=False, emoji=False)

_GAIN_BAR_WIDTH = 18
_BASELINES = {"popular": "most popular", "recent": "popular lately", "covisits": "co-visits"}


def say(text: str = "") -> None:
    console.print(text, soft_wrap=True)


@contextlib.contextmanager
def telling_of_a_stop() -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        log.info("Stopped. The same command goes on from here.")
        raise typer.Exit(128 + stop.signal_number) from None


def show_fit(result: "FitResult", with_profile: bool, as_json: bool) -> None:
    fields = dataclasses.asdict(result)
    if not with_profile:
        del fields["profile"]
    if as_json:
        print(json.dumps(fields))
        return
    if result.examples:
        from monolith_ops.tf.library import describe_devices

        rate = f"{result.examples_per_second:,.0f} a second"
        say(f"Trained {result.examples:,} examples at {rate}; {describe_devices()}.")
    else:
        say("Nothing new to train.")
    scored = (
        f"on {result.held_out:,} held out"
        if result.held_out
        else "each batch scored before it was trained"
    )
    _show_tables(result.tables)
    for task, quality in result.tasks.items():
        if figures := _described(quality):
            say(f"{task}: {figures} ({scored})")
    _show_recall(result, scored.replace("scored", "asked for"))
    if refused := sum(table.refused_gradients for table in result.tables.values()):
        say(f"{refused:,} row gradients were not finite, and were skipped.")
    if staleness := result.staleness:
        say(f"Staleness: {staleness.mean:.2f} steps on average, and {staleness.max} at most.")
    if with_profile and result.profile:
        _show_profile(result.profile)
    if result.snapshot:
        say(f"Snapshot: {result.snapshot}")
    _show_warnings(result.warnings)


def show_evaluation(result: "Evaluation", as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
        return
    skipped = f", and skipped {result.bad_rows:,} bad rows" if result.bad_rows else ""
    say(f"Scored {result.examples:,} examples{skipped}.")
    for task, quality in result.tasks.items():
        say(f"{task}: {_described(quality) or 'no labels'}")
    _show_recall(result, "with the model as it was saved")
    _show_warnings(result.warnings)


def show_backtest(result: "BacktestResult", as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
        return
    if result.online_log_loss is not None:
        _show_shards(result, "AUC", [(s.batch_auc, s.online_auc) for s in result.shards])
    if result.baselines:
        recalls = [(s.batch_recall_at_10, s.recall_at_10) for s in result.shards]
        _show_shards(result, "recall", recalls)
    say(f"After a batch stage of {result.batch_examples:,} examples:")
    for task, online in result.online_tasks.items():
        say(f"{task}, frozen: {_described(result.batch_tasks[task]) or 'no labels'}")
        say(f"{task}, online: {_described(online) or 'no labels'}")
    _show_recall(result, f"online; frozen, the recall is {_figure(result.batch_recall_at_10)}")
    _show_warnings(result.warnings)


def show_export(rows: int, path: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"rows": rows, "path": path}))
        return
    say(f"Wrote {rows:,} rows to {path}.")


def show_snapshot(snapshot: Snapshot, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_snapshot_summary(snapshot)))
        return
    state, model = snapshot.state, snapshot.state.model
    aims = ", ".join([*model.tasks, *["recommending"] * bool(model.retrieval)])
    say(f"{model.name}: {model.tower.class_name} for {aims}, in {snapshot.folder}")
    when = f"; event time {_moment(state.clock.now)} UTC" if state.clock.now else ""
    say(f"Step {state.step:,}, after {state.examples:,} examples{when}.")
    say(f"Ids are mapped by {model.schema.ids}.")
    if snapshot.shards > 1:
        say(f"Written by {snapshot.shards} shards. It loads on any number.")
    if snapshot.base:
        say(f"An increment: it needs the snapshots from {snapshot.chain()[0].folder.name} on.")
    _show_tables(state.tables)
    for group in snapshot.position().groups:
        others = f" and {len(group.files) - 1} more" if len(group.files) > 1 else ""
        say(f"{group.files[0].path}{others}: {_progress_in(group)}")
    for name, topic in state.position.topics.items():
        offsets = ", ".join(f"{offset:,}" for _, offset in sorted(topic.offsets.items()))
        say(f"Topic {name}: trained up to these offsets, by partition: {offsets}")


def show_id(known: "KnownOfId", as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(known)))
        return
    say(f"The id is {known.id}. {known.snapshot} has{':' if known.tables else ' nothing of it.'}")
    for table, fields in known.tables.items():
        for name, value in fields.items():
            shown = f"{_moment(value)} UTC" if name in ("time", "first", "last") else value
            say(f"  {table}, {name.replace('_', ' ')}: {shown}")
    if known.logged_events is not None:
        say(f"The event log has {known.logged_events:,} events with it.")


def _snapshot_summary(snapshot: Snapshot) -> dict[str, Any]:
    state, model = snapshot.state, snapshot.state.model
    return {
        "name": model.name,
        "version": model.version,
        "snapshot": str(snapshot.folder),
        "format_version": snapshot.format_version,
        "id_mapping": model.schema.ids,
        "step": state.step,
        "examples": state.examples,
        "clock": state.clock.now or None,
        "shards": snapshot.shards,
        "base": snapshot.base or None,
        "offsets": {name: topic.offsets for name, topic in state.position.topics.items()},
        "tables": {
            name: dataclasses.asdict(stats) | {"dim": model.schema.tables[name].dim}
            for name, stats in state.tables.items()
        },
        "position": [
            {
                "paths": [file.path for file in group.files],
                "finished": group.is_finished(epochs=1),
                "stretches": [s.model_dump(exclude={"exclusions"}) for s in group.stretches],
            }
            for group in snapshot.position().groups
        ],
    }


def _progress_in(group: FileGroup) -> str:
    if not group.stretches:
        return "not begun"
    if group.is_finished(epochs=1):
        return "finished"
    last = group.stretches[-1]
    return f"trained up to example {last.stop if last.epoch else last.start + last.trained:,}"


def show_sync(status: Mapping[str, Any]) -> None:
    if hold := status["hold"]:
        say(f"Sync is held since {_moment(hold['time'])} UTC: {hold['reason']}.")
        say(f"`monolith rollback` would go to snapshot {hold['snapshot']}.")
    else:
        say("Sync is not held.")
    if trainers := status["trainers"]:
        say(f"Training sends from {', '.join(trainers)}, if it still runs.")
    else:
        say(
            "No trainer is sending."
            if hold
            else "No trainer is sending, so serving follows the snapshots."
        )
    if status["rollbacks"]:
        say(f"Rollbacks so far: {status['rollbacks']}.")
    _show(
        ["snapshot", "step", "event time (UTC)", "saved (UTC)", ""],
        (
            [
                *(str(s["number"]), f"{s['step']:,}", _moment(s["clock"]), _moment(s["time"])),
                "latest" if s["number"] == status["latest"] else "",
            ]
            for s in status["snapshots"]
        ),
    )


def _show_recall(result: "FitResult | Evaluation | BacktestResult", scored: str) -> None:
    if not result.baselines:
        return
    say(f"Next item among all live ones ({scored}):")
    methods = {"Monolith": result} | {_BASELINES[n]: q for n, q in result.baselines.items()}
    rows = ([n, _figure(q.recall_at_10), _figure(q.ndcg_at_10)] for n, q in methods.items())
    _show(["", "recall at 10", "NDCG at 10"], rows)


def _show_shards(result: "BacktestResult", title: str, figures: Sequence[tuple]) -> None:
    """`figures` has the frozen one and the online one of each."""
    gains = [(online or 0) - (frozen or 0) for frozen, online in figures]
    scale = _GAIN_BAR_WIDTH / max(*gains, 0.01)
    _show(
        ["shard", "examples", "synced", f"frozen {title}", f"online {title}", "gain"],
        (
            [
                *(str(number + 1), f"{shard.examples:,}", filesize.decimal(shard.synced_bytes)),
                *map(_figure, figures[number]),
                f"{gains[number]:+.4f} {'#' * round(gains[number] * scale)}",
            ]
            for number, shard in enumerate(result.shards)
        ),
        last_is_left=True,
    )


def _show_tables(tables: Mapping[str, TableStats]) -> None:
    rows = ([name, f"{t.rows:,}", filesize.decimal(t.bytes)] for name, t in tables.items())
    _show(["table", "rows", "memory"], rows)


def _show_profile(profile: "Profile") -> None:
    _show(
        ["stage", "seconds", "ms a step"],
        (
            [
                stage,
                f"{seconds:.2f}",
                "" if stage == "compile" else f"{1000 * seconds / profile.steps:.3f}",
            ]
            for stage, seconds in profile.seconds.items()
        ),
    )
    calls = profile.op_calls
    in_a_step = f"{calls['step']} a step, and " if "step" in calls else ""
    say(f"Op calls: {in_a_step}{calls['transform']} a chunk for {calls['unfused']} transforms.")
    say(f"Dedup ratio: {profile.dedup_ratio:.2f} ids for each distinct one.")
    say(f"The stage that limits: {profile.limit}.")


def _show(header: Sequence[str], rows: Iterable[Sequence[str]], last_is_left: bool = False) -> None:
    table = Table(box=None, header_style="bold")
    for number, title in enumerate(header):
        is_left = number == 0 or (last_is_left and number == len(header) - 1)
        table.add_column(title, justify="left" if is_left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    say()
    console.print(table)
    say()


def _show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def _described(quality: "Quality") -> str:
    figures = []
    for key, title in quality.TITLES.items():
        if (value := getattr(quality, key)) is not None:
            baseline = getattr(quality, f"baseline_{key}", None)
            beside = "" if baseline is None else f" against a constant's {baseline:.4f}"
            figures.append(f"{title} {value:.4f}{beside}")
    return ", ".join(figures)


def _moment(seconds: float | None) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%F %T}" if seconds else ""


def _figure(auc: float | None) -> str:
    return "n/a" if auc is None else f"{auc:.4f}"
