"""One self-contained page, with no script. ElementTree escapes every text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from rich import filesize

from monolith.quality.lists import ListMetrics
from monolith.quality.metrics import Quality
from monolith.report.chart import MAX_LINES, Axis, Line, draw
from monolith.report.timeline import COUNTERS, Point, Timeline
from monolith_features.feature import Feature

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 sans-serif; max-width: 1160px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; border-bottom: 1px solid #ddd }
h1, h2, td { overflow-wrap: anywhere }
svg { max-width: 100%; margin: .6em 10px .6em 0; vertical-align: top }
table { border-collapse: collapse; margin: .8em 0; display: block; overflow-x: auto }
th, td { padding: .25em .8em; border-bottom: 1px solid #eee; text-align: left; min-width: 4em }
.figures :is(th, td):not(:first-child) { text-align: right; white-space: nowrap }
"""


def render(timeline: Timeline, command: str, notes: Sequence[str]) -> bytes:
    learner, points = timeline.learner, timeline.points
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    title = f"{learner.description.name}: {command}"
    SubElement(head, "title").text = SubElement(body, "h1").text = title
    SubElement(head, "style").text = _STYLE
    state, tower = learner.state, learner.description.tower.class_name
    summary = f"{tower}, after {state.examples:,} examples in {state.step:,} steps."
    SubElement(body, "p").text = " ".join([summary, *notes])
    if points:
        if learner.description.retrieval:
            SubElement(body, "h2").text = "Recommending"
            body.extend(_lists(points))
        for task in learner.tasks:
            SubElement(body, "h2").text = f"Task {task}"
            body.extend(_task(timeline, task))
        SubElement(body, "h2").text = "Tables"
        body.extend(_tables(points))
    SubElement(body, "h2").text = "Features"
    features = learner.schema.features.items()
    body.append(_table(["feature", "settings"], ([n, _settings(f)] for n, f in features), ""))
    return f"<!doctype html>\n{tostring(html, 'unicode', method='html')}".encode(errors="replace")


def _lists(points: list[Point]) -> Iterator[Element]:
    """In a backtest the figures are of the online stage, as the command's are."""
    total = ListMetrics()
    for point in [point for point in points if point.frozen_lists.events] or points:
        total.absorb(point.lists)
    figures = total.by_method()
    rows = ([name, *(f"{value:.4f}" for value in vars(q).values())] for name, q in figures.items())
    yield _table(["", "recall at 10", "NDCG at 10"], rows)
    series: dict[str, Callable] = {name: lambda p, n=name: p.lists.recall(n) for name in figures}
    series["model, frozen"] = lambda point: point.frozen_lists.recall()
    yield _over_time("Recall at 10 over time", points, series, "number")


def _task(timeline: Timeline, task: str) -> Iterator[Element]:
    points, tasks = timeline.points, timeline.learner.tasks
    keys = [*(["rmse"] if tasks[task].regression else ["auc", "log_loss"]), "calibration"]
    compared = {"online": timeline.total()}
    rows = {"online, the whole run": compared["online"]}
    if any(point.has_frozen for point in points):
        compared = {name: timeline.total(name == "frozen", True) for name in ("online", "frozen")}
        rows |= {f"{name}, since the freeze": metrics for name, metrics in compared.items()}
    cells = ([name, *_figures(metrics.by_task()[task], keys)] for name, metrics in rows.items())
    yield _table(["", *(Quality.TITLES[key] for key in keys)], cells)

    def online(point: Point) -> float | None:
        return getattr(point.online.by_task()[task], keys[0])

    def frozen(point: Point) -> float | None:
        return getattr(point.frozen.by_task()[task], keys[0])

    title = f"{Quality.TITLES[keys[0]]} over time"
    yield _over_time(title, points, {"online": online, "frozen": frozen}, "number")

    lines = []
    for name, metrics in compared.items():
        scores, labels = metrics.reliability(list(tasks).index(task))
        lines.append(Line(name, scores.tolist(), labels.tolist()))
    means = [x for line in lines for x in line.x]
    ends = [min(means), max(means)] if means else []
    lines.append(Line("calibrated", ends, ends, is_guide=True))
    title = "Calibration, by tenth of the examples"
    yield draw(title, Axis("mean score"), Axis("mean label"), lines)


def _tables(points: list[Point]) -> Iterator[Element]:
    last = points[-1].tables
    by_size = sorted(last, key=lambda name: -last[name].bytes)

    def sizes(key: str) -> dict[str, Callable]:
        return {n: lambda p, n=n: getattr(p.tables[n], key) for n in by_size[:MAX_LINES]}

    of_which = f", of the {MAX_LINES} largest tables" if len(by_size) > MAX_LINES else ""
    yield _over_time(f"Rows{of_which}", points, sizes("rows"), "count")
    yield _over_time(f"Memory{of_which}", points, sizes("bytes"), "bytes")
    counters = {name: lambda p, name=name: p.counters[name] for name in COUNTERS}
    synced = {"to serving": counters.pop("synced_bytes")}
    yield _over_time("Ids admitted, expired and evicted so far", points, counters, "count")
    if points[-1].counters["synced_bytes"]:
        yield _over_time("Bytes synced so far", points, synced, "bytes")
    else:
        note = Element("p")
        note.text = "Bytes synced: none, as no serving replica followed this run."
        yield note
    yield _table(
        ["table", "rows", "memory", "admitted", "expired", "evicted"],
        (
            [name, f"{t.rows:,}", filesize.decimal(t.bytes)]
            + [f"{count:,}" for count in (t.admitted, t.expired, t.evicted)]
            for name, t in zip(by_size, map(last.__getitem__, by_size), strict=True)
        ),
    )


def _over_time(title: str, points: list[Point], series: dict[str, Callable], unit: str) -> Element:
    has_time = points[0].time < points[-1].time
    xs = [point.time if has_time else point.examples for point in points]
    x_axis = Axis("event time, UTC", "time") if has_time else Axis("examples")
    lines = [Line(name, xs, list(map(value, points))) for name, value in series.items()]
    return draw(title, x_axis, Axis(unit=unit), lines)


def _figures(quality: Quality, keys: Sequence[str]) -> list[str]:
    values = (getattr(quality, key) for key in keys)
    return ["n/a" if value is None else f"{value:.4f}" for value in values]


def _settings(feature: Feature) -> str:
    defaults = vars(Feature())
    given = {key: value for key, value in vars(feature).items() if value != defaults[key]}
    spelled = {key: list(v) if isinstance(v, tuple) else v for key, v in given.items()}
    return "; ".join(f"{key}: {value}" for key, value in spelled.items()) or "an id"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "figures") -> Element:
    table = Element("table", {"class": kind})
    for number, cells in enumerate([header, *rows]):
        row = SubElement(table, "tr")
        for cell in cells:
            SubElement(row, "td" if number else "th").text = cell
    return table
