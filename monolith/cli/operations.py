"""The commands that promote a version, forget an id, and dump the event log."""

import dataclasses
import json
from typing import Annotated

import typer

from monolith.cli import flags, logs
from monolith_ops.startup import load_tensorflow

Runs = Annotated[str, typer.Argument(metavar="DIR", help="A run's folder, or a folder of runs.")]


def promote(
    directory: Runs,
    version: Annotated[int, typer.Option(min=1, metavar="N", help="The one that is to answer.")],
    share: Annotated[float, typer.Option(metavar="S", help="Of users, from 0 to 1.")] = 1.0,
    by: Annotated[
        str | None,
        typer.Option(metavar="INPUT", help="What names the user.", show_default="from the model"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The model, if DIR has several.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Says which version answers by default, or for a share of users."""
    from monolith.operations import promotion

    done = promotion.promote(directory, version, share, by=by, name=name)
    if done.warning:
        logs.log.warning("WARNING: %s", done.warning)
    subject = f"{done.name} version {version}, in {done.folder},"
    if as_json:
        print(json.dumps(dataclasses.asdict(done)))
    elif done.rest:
        print(f"{subject} gets {100 * share:g}% of the users, by {done.by}.")
        print(f"Version {done.rest} gets the others. The ranker's status page compares the two.")
    else:
        print(f"{subject} gets all users. A newer one gets none until it is promoted.")


def forget(
    directory: Runs,
    table: Annotated[str, typer.Option(metavar="NAME", help="Such as that of the users.")],
    ids: Annotated[
        list[str], typer.Option("--id", metavar="ID", help="As in the data. It may be repeated.")
    ],
    as_json: flags.AsJson = False,
) -> None:
    """Removes an id's rows, history and counts from training, serving and the event log."""
    load_tensorflow()  # The id mapping is an op.
    from monolith.operations import forgetting

    runs = forgetting.forget(directory, table, *ids)
    if as_json:
        print(json.dumps({"runs": list(map(dataclasses.asdict, runs))}))
        return
    for run in runs:
        print(f"{run.folder}: removed from {', '.join(run.tables) or 'no table'}.")
        if run.erased_events:
            print(f"Erased {run.erased_events:,} events from its log.")
        if numbers := ", ".join(map(str, run.snapshots)):
            print(f"Nothing loads it again. Its bytes go with the snapshots {numbers}.")
        if mixed := ", ".join(run.mixed_tables):
            print(f"The rows of {mixed} are under other ids, and stay until their ttl.")


def dump(
    directory: flags.RunFolder,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="A path, or a URL as for data.")],
    as_json: flags.AsJson = False,
) -> None:
    """Writes the events that `live` has taken to files. Run again, it adds the new ones."""
    from monolith.operations.event_dump import dump_events

    count = dump_events(directory, out)
    print(json.dumps({"examples": count}) if as_json else f"Wrote {count:,} examples to {out}.")
