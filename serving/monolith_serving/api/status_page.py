"""The page at a ranker's root. It has no script, and ElementTree escapes every text."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from rich import filesize
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_base.network import Refusal
from monolith_serving.api import json_answers
from monolith_serving.api.events import Intake
from monolith_serving.quality.figures import MIN_USERS
from monolith_serving.ranker.overview import ModelOverview, Overview
from monolith_serving.ranker.ranker import MAX_SECONDS, Ranker
from monolith_serving.ranker.routing import Route, Version
from monolith_serving.replica.follower import Follower

POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
_STYLE = """
body { font: 15px/1.45 sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; border-bottom: 1px solid #ddd }
h2, p, td { overflow-wrap: anywhere }
table { border-collapse: collapse; margin: .8em 0; display: block; overflow-x: auto }
th, td { padding: .25em .8em; border-bottom: 1px solid #eee; text-align: right }
:is(th, td):first-child { text-align: left }
label { display: inline-block; margin: 0 1em .5em 0 }
input { margin-left: .5em }
.warning { background: #fff1e0; border-left: 4px solid #c25100; padding: .5em .8em }
"""
_FIELD = "input."  # Before an input's name, in the query.


class StatusPage:
    def __init__(self, ranker: Ranker, overview: Overview, intake: Intake | None):
        self._ranker, self._overview, self._intake = ranker, overview, intake

    def render(self, query: Mapping[str, str]) -> bytes:
        """`query` is what one of its forms has sent."""
        html = Element("html", lang="en")
        head, body = SubElement(html, "head"), SubElement(html, "body")
        SubElement(head, "meta", charset="utf-8")
        SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        SubElement(head, "title").text = SubElement(body, "h1").text = "Monolith"
        SubElement(head, "style").text = _STYLE
        models = list(self._overview.models())
        warnings = [warning for model in models for warning in model.warnings()]
        for warning in warnings + (self._intake.warnings() if self._intake else []):
            _warn(body, warning)
        if not models:
            _warn(body, "No model is loaded yet")
        for model in models:
            SubElement(body, "h2").text = model.name
            self._add_versions(body, model)
            if model.route:
                self._add_trial(body, model, model.route)
                self._add_form(body, model.route, query if query.get("model") == model.name else {})
                SubElement(body, "h3").text = f"Tables of {model.route.default.model}"
                _add_table(body, ["Table", "Rows", "Memory"], _table_sizes(model.route.default))
        if self._intake and (facts := self._intake.facts()):
            SubElement(body, "h2").text = "Events"
            _add_table(body, [], facts.items())
        return b"<!DOCTYPE html>" + tostring(html, "utf-8", method="html")

    def _add_versions(self, body: Element, model: ModelOverview) -> None:
        rows = []
        for number, entry in model.versions.items():
            figures, loaded = self._overview.figures(model.name, number), entry.loaded
            row = [str(number), f"{model.shares.get(number, 0):.0%}"]
            row.append(_duration(loaded.parameters.age) if loaded.is_ready else "loading")
            row += [f"{entry.run.snapshot.state.examples:,}", f"{figures.impressions:,}"]
            row += [_shown(figures.click_rate, ".2%"), _shown(figures.auc, ".3f")]
            rows.append([*row, _shown(figures.calibration, ".2f")])
        header = ["Version", "Users", "Freshness", "Examples at its last snapshot"]
        _add_table(body, [*header, "Impressions", "Click rate", "AUC", "Calibration"], rows)
        served = "The last four are of what this ranker has served in the last hour."
        if not self._overview.quality:
            served = "For the last four, run `monolith live` or give --log-features."
        fresh = "A version has all that was trained up to its freshness ago."
        SubElement(body, "p").text = f"{fresh} {served}"

    def _add_trial(self, body: Element, model: ModelOverview, route: Route) -> None:
        if not (route.trial and self._overview.quality):
            return
        trial, default = (
            f"Version {entry.model.version}" for entry in (route.trial, route.default)
        )
        SubElement(body, "h3").text = f"{trial} against {default.lower()}"
        if not (found := self._overview.comparison(model)):
            SubElement(body, "p").text = f"A comparison needs {MIN_USERS} users on each."
            return
        verdict = "They cannot be told apart."
        if found.low > 0 or found.high < 0:
            verdict = f"{trial if found.low > 0 else default} is better."
        SubElement(body, "p").text = (
            f"{verdict} The click rate of {trial.lower()} differs by {100 * found.difference:+.2f} "
            f"points, with a 95% interval from {100 * found.low:+.2f} to {100 * found.high:+.2f}, "
            f"over {found.users:,} users."
        )

    def _add_form(self, body: Element, route: Route, query: Mapping[str, str]) -> None:
        lists, name = route.default.loaded.lists, route.default.model.name
        SubElement(body, "h3").text = "Try a user"
        form = SubElement(body, "form")
        SubElement(form, "input", type="hidden", name="model", value=name)
        columns = [c for c in route.inputs if not (lists and c == lists.item_column)]
        values = {column: query.get(_FIELD + column, "") for column in columns}
        for column, value in values.items():
            (label := SubElement(form, "label")).text = column
            SubElement(label, "input", name=_FIELD + column, value=value)
        SubElement(form, "button").text = "Recommend" if lists else "Score"
        if query:
            try:
                self._add_answer(body, name, bool(lists), values)
            except Refusal as refusal:
                _warn(body, str(refusal))

    def _add_answer(self, body: Element, name: str, is_list: bool, values: dict[str, str]) -> None:
        """No user sees it, so it is not logged."""
        request = {"context": values, "log_top_k": 0} | ({} if is_list else {"instances": [{}]})
        deadline = time.monotonic() + MAX_SECONDS
        with self._ranker.admission.admitted(deadline) as enlarge:
            given = (
                self._ranker,
                json.dumps(request).encode(),
                ModelSpec(name=name),
                deadline,
                enlarge,
            )
            answer = (
                json_answers.items("context", *given) if is_list else json_answers.scores(*given)
            )
        version = answer["model_spec"]["version"]
        if is_list:
            rows = [(str(each["item"]), each["score"]) for each in answer["items"]]
        else:
            (scores,) = answer["predictions"]
            rows = list(scores.items()) if isinstance(scores, dict) else [("score", scores)]
        header = ["Item" if is_list else "Output", f"Score by version {version}"]
        _add_table(body, header, ((key, _shown(score, ".4f")) for key, score in rows))


def _table_sizes(version: Version) -> Iterable[Sequence[str]]:
    """A ranker that holds no rows has those of the last snapshot."""
    tables, parameters = version.run.snapshot.state.tables, version.loaded.parameters
    if isinstance(parameters, Follower) and parameters.replica:
        tables = parameters.replica.tables.stats()
    return ([name, f"{t.rows:,}", filesize.decimal(t.bytes)] for name, t in tables.items())


def _add_table(body: Element, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = SubElement(body, "table")
    for tag, cells in [("th", header), *(("td", row) for row in rows)]:
        line = SubElement(table, "tr")
        for cell in cells:
            SubElement(line, tag).text = cell


def _warn(body: Element, warning: str) -> None:
    SubElement(body, "p", {"class": "warning"}).text = f"{warning}."


def _shown(figure: float | None, spelling: str) -> str:
    return "n/a" if figure is None else format(figure, spelling)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.1f} s"
