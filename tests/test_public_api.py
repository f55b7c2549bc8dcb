"""What users' programs may rely on. A line of public_api.txt is never changed or removed.

After adding to the API: python -m tests.test_public_api > tests/public_api.txt
"""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import monolith
import monolith_streaming
from monolith.cli.main import app
from monolith.inference.evaluation import Evaluation
from monolith.job import spec
from monolith.learner.profile import Profile
from monolith.operations.forgetting import ForgottenIn
from monolith.operations.id_lookup import KnownOfId
from monolith.operations.promotion import Promoted
from monolith.quality.lists import ListQuality
from monolith.quality.metrics import Quality
from monolith.training.backtest import BacktestResult, ShardResult
from monolith.training.result import FitResult, Staleness
from monolith.warm_start.plan import WarmStartResult
from monolith_ops.table_set import TableStats
from monolith_ps import shard_pb2, sync_pb2
from monolith_serving import lookup_pb2, recommend_pb2
from monolith_serving.api.client import Ranked, Recommended
from monolith_streaming.cli import app as stream_app
from monolith_streaming.messages import FeatureLog

METHODS = {
    **{model: ["table"] for model in monolith.models.__all__},
    "Embeddings": ["call", "stats"],
    "EventLogger": ["log_features", "log_action", "flush", "close"],
    "HashTable": ["lookup", "apply_gradients", "expire", "__len__"],
    "RankerClient": ["rank", "recommend", "similar", "send_rows", "send_action"],
    "Trainer": ["fit", "predict", "syncing", "evaluate", "recommend"],
}
# These were required once. Their lines from then stay.
NOW_OPTIONAL = {"monolith.Trainer": ("features", "tower", "label")}
# No program sees these. Fixtures pin the ones that are stored.
JOINERS_OWN = ("Arrivals", "Request", "Pairing", "HeldAction")


def parameters(name, function):
    yield name
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        if p.name == "name" and re.search(r"\.(optimizers|initializers)\.", name):
            continue  # A job file's tag, with one legal value.
        if p.name.startswith("_"):
            continue  # Private, as any such name is.
        where = place if p.kind == p.POSITIONAL_OR_KEYWORD else p.kind.description
        default = "" if p.default is p.empty else f" = {p.default!r}"
        if p.name in NOW_OPTIONAL.get(name, ()):
            yield f"{name}: {where} {p.name}"
        yield f"{name}: {where} {p.name}{default}"


def python_names(owner, prefix):
    for name in owner.__all__:
        value, path = getattr(owner, name), f"{prefix}.{name}"
        if inspect.ismodule(value):
            yield from python_names(value, path)
        elif value in (monolith.ClusterError, monolith.InputError, monolith_streaming.StreamError):
            yield path
        else:
            yield from parameters(path, value)
            for method in METHODS.get(name, []):
                yield from parameters(f"{path}.{method}", getattr(value, method))


def flags(group, prefix):
    for name, command in group.commands.items():
        for p in command.params:
            yield f"{prefix} {name} {' '.join(p.opts + p.secondary_opts)} = {p.default}"
        if hasattr(command, "commands"):
            yield from flags(command, f"{prefix} {name}")


def surface():
    yield from python_names(monolith, "monolith")
    yield from python_names(monolith_streaming, "monolith_streaming")
    for result in (
        FitResult,
        Quality,
        Staleness,
        WarmStartResult,
        TableStats,
        Profile,
        BacktestResult,
        ShardResult,
        Ranked,
        Evaluation,
        ListQuality,
        Recommended,
        Promoted,
        ForgottenIn,
        KnownOfId,
    ):
        yield from (f"{result.__name__}.{field.name}" for field in dataclasses.fields(result))
    yield from flags(typer.main.get_command(app), "$ monolith")
    yield from flags(typer.main.get_command(stream_app), "$ monolith-stream")
    yield from (f"job: {field.name}" for field in dataclasses.fields(spec.Job))
    yield from (f"job: model.{k} = {v}" for k, v in spec.Model())
    yield from (f"job: model.name = {name}" for name in spec.BUILT_IN_MODELS)
    yield from (f"job: train.{k} = {v}" for k, v in vars(spec.Train()).items())
    yield from (f"job: cluster.{k} = {v}" for k, v in vars(spec.ClusterOptions()).items())
    yield from (f"job: sync.{k} = {v}" for k, v in vars(spec.SyncOptions()).items())
    yield from (f"job: stream.{k} = {v}" for k, v in vars(spec.Stream()).items())
    yield from (f"job: recommend.{field.name}" for field in dataclasses.fields(spec.RecommendKeys))
    yield from (f"job: live.{k} = {v}" for k, v in vars(spec.LiveOptions()).items())
    logs = FeatureLog.DESCRIPTOR.file
    for proto in (
        sync_pb2.DESCRIPTOR,
        shard_pb2.DESCRIPTOR,
        lookup_pb2.DESCRIPTOR,
        logs,
        recommend_pb2.DESCRIPTOR,
    ):
        for service in proto.services_by_name.values():
            yield from (method.full_name for method in service.methods)
        for message in proto.message_types_by_name.values():
            if message.name in JOINERS_OWN:
                continue
            yield from (f"{field.full_name} = {field.number}" for field in message.fields)


def lines():
    return [re.sub(r" = (FieldInfo.*|<factory>)", " = ...", line) for line in surface()]


def test_the_public_api_is_as_listed():
    assert lines() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*lines(), sep="\n")
