"""From a request's model spec, and its user, to the version that answers."""

from collections.abc import Mapping
from typing import NamedTuple

import grpc
import pyarrow as pa
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_base.errors import suggestion
from monolith_base.network import Refusal
from monolith_features.id_mapper import NO_ID, map_keys
from monolith_serving.catalog import Catalog, Entry
from monolith_serving.ranker.candidates import invalid
from monolith_serving.ranker.served_model import ServedModel
from monolith_serving.release import Release

SIGNATURE = "serving_default"

Version = Entry[ServedModel]


class Choice(NamedTuple):
    version: Version
    user: int = NO_ID  # Only if a trial has decided by it.

    @property
    def model(self) -> ServedModel:
        return self.version.loaded

    @property
    def spec(self) -> ModelSpec:
        own = self.version.model
        return ModelSpec(name=own.name, version={"value": own.version}, signature_name=SIGNATURE)


class Route(NamedTuple):
    """The one or two versions that may answer a request."""

    default: Version
    trial: Version | None = None
    release: Release | None = None

    @property
    def inputs(self) -> list[str]:
        """A caller cannot know which will answer, so it may give those of both."""
        own = self.default.loaded.plan.inputs
        return sorted({*own, *self.trial.loaded.plan.inputs}) if self.trial else own

    def choose(self, inputs: Mapping[str, pa.Array]) -> Choice:
        """A request that names no user gets the default."""
        if not (self.trial and self.release and len(given := inputs.get(self.release.by, ()))):
            return Choice(self.default)
        (user,) = map_keys(given[:1], self.trial.loaded.schema.id_mapping).tolist()
        is_in_trial = user != NO_ID and self.release.is_in_trial(user)
        return Choice(self.trial if is_in_trial else self.default, user)


class Router:
    def __init__(self, catalog: Catalog[ServedModel]):
        self._catalog = catalog
        self._last_defaults: dict[str, int] = {}

    def route(self, spec: ModelSpec) -> Route:
        """The version asked for, or those that are promoted, or else the newest that was trained
        to the end of its data."""
        if spec.signature_name not in ("", SIGNATURE):
            raise invalid(f"signature_name must be {SIGNATURE!r}")
        matching = self.matching(spec)
        ready = [entry for entry in matching if entry.loaded.is_ready]
        ready.sort(key=lambda e: (e.is_fitted, not e.retired_at, e.model.version))
        is_named = bool(spec.WhichOneof("version_choice"))
        release = None if is_named else self._catalog.releases.get(spec.name)
        by_number: dict[int | None, Version] = {entry.model.version: entry for entry in ready}
        default = ready[-1] if ready else None
        if release:  # While a promoted version loads, the one before it goes on.
            before = by_number.get(self._last_defaults.get(spec.name))
            default = by_number.get(release.default, before)
        if not default:
            cause = matching[0].loaded.outage or "try again"
            raise Refusal(grpc.StatusCode.UNAVAILABLE, f"{spec.name} is not ready: {cause}")
        if not is_named:
            self._last_defaults[spec.name] = default.model.version
        trial = by_number.get(release.trial) if release else None
        return Route(default, None if trial is default else trial, release)

    def matching(self, spec: ModelSpec) -> list[Version]:
        """Whether they are ready or not."""
        entries, labels = self._catalog.entries, self._catalog.labels
        if not entries:
            raise Refusal(grpc.StatusCode.UNAVAILABLE, "no model is loaded yet")
        if not (found := [entry for entry in entries if entry.model.name == spec.name]):
            raise _unknown("model", spec.name, [entry.model.name for entry in entries])
        if not (choice := spec.WhichOneof("version_choice")):
            return found
        if choice == "version_label" and spec.version_label not in labels:
            raise _unknown("label", spec.version_label, list(labels))
        version = labels.get(spec.version_label, spec.version.value)
        if not (chosen := [entry for entry in found if entry.model.version == version]):
            known = ", ".join(sorted({str(entry.model.version) for entry in found}))
            cause = f"{spec.name} has no version {version}, only {known}"
            raise Refusal(grpc.StatusCode.NOT_FOUND, cause)
        return chosen


def _unknown(kind: str, name: str, known: list[str]) -> Refusal:
    cause = f"there is no {kind} {name[:100]!r}; {suggestion(name[:100], known)}"
    return Refusal(grpc.StatusCode.NOT_FOUND, cause)
