"""The keys of a job file. Checking one needs no TensorFlow."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from monolith.data.attribute_file import AttributeFile
from monolith.data.source import Data
from monolith.data.stream import HOLDOUT_AND_STREAM, Stream
from monolith.job.cluster_options import ClusterOptions
from monolith.job.document import Document, typed
from monolith.job.live_options import LiveOptions
from monolith.learner.options import TrainOptions
from monolith.warm_start.options import WarmStart
from monolith_base.errors import InputError, suggestion
from monolith_base.settings import Name, added_later, settings
from monolith_features.feature import Feature
from monolith_features.label import Label, as_tasks
from monolith_features.recommend import Recommend
from monolith_features.schema import OTHER_TABLES, Schema
from monolith_features.stateful.schema import with_keys
from monolith_ops import initializers, optimizers
from monolith_ops.table_spec import Dim, Segment, Table
from monolith_ps.sync.options import SyncOptions

BUILT_IN_MODELS = {
    name.lower(): f"monolith.models:{name}"
    for name in ("Logistic", "FM", "DeepFM", "DCN", "DIN", "MMoE")
}


def _or_just(key: str) -> BeforeValidator:
    """Lets a section be written as the value of its main key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value or {})


_Function = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
_MAY_BE_EMPTY = BeforeValidator(lambda value: {} if value is None else value)


class _Named(pydantic.BaseModel, extra="allow"):
    """Something with a name, whose other keys are its arguments."""

    @property
    def arguments(self) -> dict[str, Any]:
        return typed(self.model_extra)


class Model(_Named):
    name: Name = "deepfm"
    dim: Dim = 8

    @pydantic.field_validator("name")
    @classmethod
    def _exists(cls, name: str) -> str:
        if name not in BUILT_IN_MODELS and not re.fullmatch(r"[\w.]+:[\w.]+", name):
            hint = suggestion(name, BUILT_IN_MODELS)
            raise ValueError(f"{name!r} is neither built in nor module:function; {hint}")
        return name


class DenseOptimizer(_Named):
    name: Name = "adam"


@settings
class Train(TrainOptions):
    optimizer: Annotated[DenseOptimizer, _or_just("name")] | None = None
    bfloat16: bool | Literal["auto"] = False
    loss: _Function | None = added_later(None)


@settings
class RecommendKeys(Recommend):
    towers: _Function | None = None


def _served_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} may have only letters, digits, _, . and -")
    return name


@settings
class Job:
    name: Annotated[str, AfterValidator(_served_name)]
    features: Annotated[dict[Name, Annotated[Feature, _MAY_BE_EMPTY]], _MAY_BE_EMPTY] = Field({})
    label: Annotated[Label, _or_just("column")] | None = None
    labels: dict[Name, Annotated[Label, _or_just("column")]] | None = None
    data: Annotated[Data, _or_just("path")] = dataclasses.field(default_factory=Data)
    tables: Annotated[dict[Name, Annotated[Table, _MAY_BE_EMPTY]], _MAY_BE_EMPTY] = Field({})
    model: Annotated[Model, _or_just("name")] = Field(default_factory=Model)
    train: Annotated[Train, _MAY_BE_EMPTY] = dataclasses.field(default_factory=Train)
    cluster: Annotated[ClusterOptions, _MAY_BE_EMPTY] = Field(default_factory=ClusterOptions)
    sync: Annotated[SyncOptions | None, _MAY_BE_EMPTY] = None
    version: Annotated[int, Field(ge=1, lt=10**18)] = 1
    stream: Annotated[Stream | None, _or_just("topic")] = None
    warm_start: Annotated[WarmStart | None, _or_just("path")] = None
    recommend: RecommendKeys | None = None
    items: AttributeFile | None = None
    users: AttributeFile | None = None
    live: Annotated[LiveOptions, _MAY_BE_EMPTY] = Field(default_factory=LiveOptions)

    @property
    def tasks(self) -> dict[str, Label]:
        given = self.label or self.labels
        return as_tasks(given) if given else {}

    @property
    def all_features(self) -> dict[str, Feature]:
        return with_keys(self.features, self.recommend, bool(self.tasks))

    def __post_init__(self) -> None:
        if (self.label and self.labels) or not (self.label or self.labels or self.recommend):
            raise ValueError("a job needs either `label` or `labels`, or else `recommend`")
        if self.tasks and not self.features:
            raise ValueError("a job needs the key `features`")
        if not self.tasks and self.model != Model():
            raise ValueError("`model` needs a label. For towers of your own, set recommend.towers")
        if self.data.is_in_memory:
            raise ValueError("data.path is one file, folder, glob or URL")
        if self.stream and self.train.holdout:
            raise ValueError(HOLDOUT_AND_STREAM)
        schema = Schema(self.all_features, self.tables)
        self.train.group_in(schema)
        for name, table in schema.tables.items():
            if table.ttl and not (self.data.time or self.stream):
                raise ValueError(
                    f"table {name!r} has a ttl, which needs event times: set data.time"
                )


def load_job(
    path: str, data: str | None = None, assignments: Sequence[str] = (), is_live: bool = False
) -> Job:
    """A relative path starts at the job file; `data` and `assignments` come from the shell."""
    document = Document(path)
    content = document.content
    _anchor_paths(content, Path(path).parent)
    for assignment in assignments:
        document.set(assignment)
    if data and isinstance(content.get("data"), dict | None):
        content["data"] = (content.get("data") or {}) | {"path": data}
    content.setdefault("name", re.sub(r"[^\w.-]|^\W", "_", Path(path).stem))
    _fill_in_tables(content)
    if is_live:
        _fit_to_live(content)
    try:
        return pydantic.TypeAdapter(Job).validate_python(content)
    except pydantic.ValidationError as error:
        # An unknown key is often a misspelt one, and explains why another is missing.
        # A wrong model.dim likewise explains the tables that took it.
        first = min(
            error.errors(),
            key=lambda e: (e["type"] != "unexpected_keyword_argument", e["loc"][:1] != ("model",)),
        )
        raise InputError(_explain(first, document)) from None


def read_data_keys(path: str, assignments: Sequence[str]) -> Data:
    """The section `data` alone, from `assignments` like those of `load_job`."""
    document = Document()
    for assignment in assignments:
        if not assignment.startswith("data."):
            raise InputError(f"--set {assignment}: only the keys under `data` can be set here")
        document.set(assignment)
    try:
        keys = document.content.get("data", {}) | {"path": path}
        return pydantic.TypeAdapter(Data).validate_python(keys)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(_explain(first | {"loc": ("data", *first["loc"])}, document)) from None


def _anchor_paths(content: dict[str, Any], folder: Path) -> None:
    def anchor(section: dict[str, Any], key: str) -> None:
        if isinstance(written := section.get(key), str) and "://" not in written:
            section[key] = str(folder / Path(written).expanduser())

    for name in ("data", "warm_start", "items", "users"):
        if isinstance(content.get(name), str):
            content[name] = {"path": content[name]}
        if isinstance(section := content.get(name), dict):
            anchor(section, "path")
            if isinstance(tables := section.get("tables"), dict):
                for table in tables:
                    anchor(tables, table)


def _fit_to_live(content: dict[str, Any]) -> None:
    """Its stream is the local log, it syncs often, and it trains all of its files."""
    content["stream"] = {}
    if isinstance(sync := content.get("sync") or {}, dict):
        content["sync"] = {"every": "200ms"} | sync
    if isinstance(train := content.get("train"), dict):
        train.pop("holdout", None)


def _fill_in_tables(content: dict[str, Any]) -> None:
    """A table's keys default to those under "*", and these to what the model wants."""
    model, tables = content.get("model") or {}, content.get("tables") or {}
    model = {"name": model} if isinstance(model, str) else model
    if not isinstance(model, dict) or not isinstance(tables, dict):
        return
    if not all(isinstance(table, dict | None) for table in tables.values()):
        return
    defaults: dict[str, Any] = {"dim": model.get("dim", Model().dim)}
    is_built_in = str(model.get("name", Model().name)) in BUILT_IN_MODELS
    defaults |= tables.get(OTHER_TABLES) or {}
    content["tables"] = {
        name: defaults | (tables.get(name) or {}) for name in [*tables, OTHER_TABLES]
    }
    for table in content["tables"].values():
        if is_built_in and isinstance(segments := table.get("segments") or {}, dict):
            table["segments"] = {"linear": {"dim": 1}} | segments
        if isinstance(table.get("optimizer"), str):
            table["optimizer"] = {"name": table["optimizer"]}


def _explain(error: Any, document: Document) -> str:
    written, section = [], document.content
    for key in error["loc"]:  # Which also has the names of the types that pydantic tried.
        if isinstance(section, dict | list) and key in (
            section if isinstance(section, dict) else range(len(section))
        ):
            written.append(key)
            section = section[key]
    dotted, value = ".".join(map(str, written)), error["input"]
    if error["type"] == "unexpected_keyword_argument":
        cause = f"unknown key {dotted}; {suggestion(str(written[-1]), _keys_beside(error['loc']))}"
    elif error["type"] == "missing":
        cause = f"{dotted or 'a job'} needs the key `{error['loc'][-1]}`"
    else:
        cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if error["type"] in ("dataclass_type", "model_type", "dict_type"):
            cause = "it should be keys with values, like {key: value}"
        if error["type"] == "union_tag_invalid":
            cause = f"its name should be one of {error['ctx']['expected_tags']}"
        if error["type"] == "union_tag_not_found":
            cause = "it needs a `name`"
        got = (
            f", got {value!r}"
            if isinstance(value, str | None) and error["type"] != "value_error"
            else ""
        )
        cause = f"{dotted}: {cause}{got}" if dotted else cause
    return f"{document.place(tuple(written))}: {cause}"


def _keys_beside(location: tuple) -> list[str]:
    *parents, _ = location
    rules = {
        (kind, rule.name): rule
        for kind, module in (("optimizer", optimizers), ("initializer", initializers))
        for rule in map(vars(module).get, module.__all__)
        if rule
    }
    sections = {
        "features": Feature,
        "tables": Table,
        "label": Label,
        "labels": Label,
        "data": Data,
        "train": Train,
        "cluster": ClusterOptions,
        "sync": SyncOptions,
        "stream": Stream,
        "warm_start": WarmStart,
        "recommend": RecommendKeys,
        "items": AttributeFile,
        "users": AttributeFile,
        "live": LiveOptions,
    }
    owner: Any = sections[parents[0]] if parents else Job
    if parents[2:3] == ["segments"]:
        owner = Segment
    return [field.name for field in dataclasses.fields(rules.get(tuple(parents[-2:]), owner))]
