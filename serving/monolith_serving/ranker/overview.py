"""How a ranker's models are doing now, for its status page and its metrics."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_base.network import Refusal
from monolith_serving.quality.figures import Comparison, Figures
from monolith_serving.ranker.ranker import Ranker
from monolith_serving.ranker.routing import Route, Version
from monolith_serving.release import too_few_examples

_GAUGES = {
    "version_share": "Of the users whose requests name no version.",
    "version_examples": "That its last snapshot has trained.",
    "version_undertrained": "1 if it takes traffic with far fewer than the version before it.",
    "served_impressions": "In the last hour.",
    "served_click_rate": "Of those.",
    "served_auc": "Of their scores.",
    "served_calibration": "Their mean score over their mean label.",
    "trial_difference": "This version's click rate less the default's.",
    "trial_low": "The low end of its 95% interval.",
    "trial_high": "The high end.",
}
_log = logging.getLogger("monolith")


@dataclasses.dataclass(frozen=True)
class ModelOverview:
    name: str
    versions: dict[int, Version]  # The newest first.
    route: Route | None  # None while it is not ready.

    @property
    def shares(self) -> dict[int, float]:
        """Of the versions that take traffic."""
        if not (route := self.route):
            return {}
        if not (route.trial and route.release):
            return {route.default.model.version: 1.0}
        share = route.release.share
        return {route.default.model.version: 1 - share, route.trial.model.version: share}

    @property
    def undertrained(self) -> dict[int, str]:
        """A warning by version."""
        states = {number: entry.run.snapshot.state for number, entry in self.versions.items()}
        found = {number: too_few_examples(number, states) for number in self.shares.keys() & states}
        return {number: warning for number, warning in found.items() if warning}

    def warnings(self) -> Iterator[str]:
        yield from self.undertrained.values()
        for entry in self.versions.values():
            if outage := entry.loaded.outage:
                yield f"{entry.model} cannot answer: {outage}"
            if hold := entry.run.control.hold:
                yield f"Sync of {entry.model} is held: {hold.reason}. See `monolith sync status`"


class Overview(Collector, contextlib.AbstractContextManager):
    def __init__(self, ranker: Ranker):
        self._ranker = ranker
        self.quality = ranker.log.quality if ranker.log else None
        self._warned: set[tuple[str, int]] = set()
        REGISTRY.register(self)

    def __exit__(self, *_: object) -> None:
        REGISTRY.unregister(self)

    def models(self) -> Iterator[ModelOverview]:
        entries = sorted(self._ranker.catalog.entries, key=lambda entry: -entry.model.version)
        for name in sorted({entry.model.name for entry in entries}):
            route = None
            with contextlib.suppress(Refusal):
                route = self._ranker.router.route(ModelSpec(name=name))
            versions = {e.model.version: e for e in entries if e.model.name == name}
            yield ModelOverview(name, versions, route)

    def figures(self, name: str, version: int) -> Figures:
        return self.quality.figures(name, version) if self.quality else Figures()

    def comparison(self, model: ModelOverview) -> Comparison | None:
        release = model.route and model.route.trial and model.route.release
        return self.quality.comparison(model.name, release) if self.quality and release else None

    def warn_of_takeovers(self) -> None:
        """Once for each."""
        found = {(m.name, v): text for m in self.models() for v, text in m.undertrained.items()}
        for new in found.keys() - self._warned:
            _log.warning("WARNING: %s", found[new])
        self._warned = set(found)

    def describe(self) -> list:
        return []  # Or the registry would refuse a second role in one process.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"monolith_{name}", text, labels=["model", "version"])
            for name, text in _GAUGES.items()
        }
        for model in self.models():
            for version in model.versions:
                for name, value in self._values(model, version).items():
                    if value is not None and name in gauges:
                        gauges[name].add_metric([model.name, str(version)], value)
        yield from gauges.values()

    def _values(self, model: ModelOverview, version: int) -> dict[str, float | None]:
        values: dict[str, float | None] = {
            "version_share": model.shares.get(version, 0.0),
            "version_examples": model.versions[version].run.snapshot.state.examples,
            "version_undertrained": version in model.undertrained,
        }
        if self.quality:
            values |= {f"served_{k}": v for k, v in vars(self.figures(model.name, version)).items()}
        is_trial = model.route and model.route.trial is model.versions[version]
        if is_trial and (comparison := self.comparison(model)):
            values |= {f"trial_{key}": value for key, value in vars(comparison).items()}
        return values
