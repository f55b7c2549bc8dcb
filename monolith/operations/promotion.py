"""`monolith promote`: says which version of a model answers."""

import dataclasses
import os
import time

from monolith.job.key_names import USER_NAMES, input_like
from monolith_base.errors import InputError, suggestion
from monolith_base.files import Location
from monolith_features.stateful.schema import recommending
from monolith_ps.control.records import Promotion
from monolith_ps.snapshot.manifest import is_committed
from monolith_serving.catalog import Run, find_runs
from monolith_serving.release import Release, too_few_examples
from monolith_serving.scoring.description import schema_of


@dataclasses.dataclass(frozen=True)
class Promoted:
    """With a `share` below 1, users are told apart `by` an input, and the others get `rest`."""

    name: str
    version: int
    folder: str
    share: float
    rest: int | None
    by: str | None
    warning: str | None


def promote(
    directory: str | os.PathLike,
    version: int,
    share: float = 1.0,
    *,
    by: str | None = None,
    name: str | None = None,
) -> Promoted:
    """Gives a version all users, or a stable `share` of them. Rankers notice within two seconds.

    Args:
        directory: A folder of runs, or one run's folder, beside which the other versions lie.
        by: The input that names the user, if the model does not show it.
        name: The model's, if several have that version.
    """
    if not 0 <= share <= 1:
        raise InputError(f"a share is from 0 to 1, like 0.5; got {share}")
    runs = _versions(Location(directory), version, name)
    run, current = runs[version], Release.of({v: r.control.promotion for v, r in runs.items()})
    rest, user = (None, None) if share == 1 else (_rest(runs, version, current), _user(run, by))
    moment = max(time.time(), current.since + 0.001 if current else 0)  # Clocks may differ.
    run.control.set_promotion(Promotion(time=moment, share=share, rest=rest, by=user))
    states = {number: other.snapshot.state for number, other in runs.items()}
    warning = too_few_examples(version, states) if share else None
    return Promoted(run.model.name, version, str(run.folder), share, rest, user, warning)


def _versions(directory: Location, version: int, name: str | None) -> dict[int, Run]:
    """All those of the model that has this one."""
    if is_committed(directory):
        raise InputError(f"{directory} is one snapshot; give the folder of its run")
    errors: list[Exception] = []
    if not (runs := list(find_runs([directory], errors))):
        raise errors[0] if errors else InputError(f"{directory} has no run with a snapshot")
    if runs[0].is_named:
        own = runs[0].model
        beside = (run for run in find_runs([directory.parent], []) if run.model.name == own.name)
        runs += [run for run in beside if run.model.version != own.version]
    runs = [run for run in runs if name in (None, run.model.name)]
    if not (found := [run for run in runs if run.model.version == version]):
        known = ", ".join(sorted(str(run.model) for run in runs)) or f"no model {name!r}"
        raise InputError(f"there is no version {version} at {directory}, but {known}")
    if len(found) > 1:
        hint = "give --name, or one run's own folder"
        raise InputError(
            f"{found[0].folder} and {found[1].folder} are both version {version}; {hint}"
        )
    return {run.model.version: run for run in runs if run.model.name == found[0].model.name}


def _rest(runs: dict[int, Run], version: int, current: Release | None) -> int:
    """The version that has the users now. If that is this one, the last that had them all."""
    model = runs[version].model
    if not (others := runs.keys() - {version}):
        raise InputError(f"{model} has no other version to share the users with")
    default = current.default if current else max(runs, key=lambda n: (runs[n].is_fitted, n))
    if default != version:
        return default
    promoted = {n: own for n in others if (own := runs[n].control.promotion)}
    if had_all := {n: own.time for n, own in promoted.items() if own.share == 1}:
        return max(had_all, key=had_all.__getitem__)
    if earlier := [n for n in others - promoted.keys() if n < version]:
        return max(earlier, key=lambda n: (runs[n].is_fitted, n))
    raise InputError(f"{model} has the users already; give --share to the version that is on trial")


def _user(run: Run, given: str | None) -> str:
    model = run.snapshot.state.model
    schema, group = schema_of(model), model.setup and model.setup.options.get("group_by")
    if not given and (lists := recommending(schema)):
        return lists.user_column
    if not (name := given or input_like(USER_NAMES, schema) or group):
        raise InputError(f"which input of {run.model} names the user? Give it with --by")
    column = schema.column_of(name) if name in schema.features else name
    if column not in (inputs := schema.columns()):
        raise InputError(f"{run.model} has no input {name!r}; {suggestion(name, inputs)}")
    return column
