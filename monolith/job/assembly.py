"""Makes the trainer that a job describes. This is the only place that imports a user's module."""

import contextlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keras

from monolith.job.spec import BUILT_IN_MODELS, DenseOptimizer, Job
from monolith.learner.options import TrainOptions
from monolith.models.two_tower import TwoTower
from monolith.training.coordinator import Coordinator
from monolith.training.result import FitResult
from monolith.training.trainer import Trainer, default_optimizer
from monolith_base.errors import InputError, suggestion
from monolith_features.schema import Schema


def build_trainer(
    job: Job,
    job_path: str,
    directory: str | None,
    coordinator: Coordinator | None = None,
    progress: bool = True,
) -> Trainer:
    """`module:function` is looked for beside the job file, then in the working directory."""
    keras.utils.set_random_seed(job.train.seed)
    wants_bfloat16 = has_bfloat16() if job.train.bfloat16 == "auto" else job.train.bfloat16
    keras.config.set_dtype_policy("mixed_bfloat16" if wants_bfloat16 else "float32")
    optimizer = build_optimizer(job, job_path) if job.train.optimizer else None
    try:
        tower = _tower(job, job_path) if job.tasks else None
        towers = _two_towers(job, job_path)
        loss = job.train.loss and _imported("train.loss", job.train.loss, job_path)
    except InputError as error:
        raise InputError(f"{job_path}: {error}") from None
    return Trainer(
        job.features,
        tower,
        job.tasks or None,
        tables=job.tables,
        optimizer=optimizer,
        loss=loss or None,
        directory=directory,
        name=job.name,
        version=job.version,
        warm_start=job.warm_start,
        progress=progress,
        recommend=job.recommend,
        towers=towers,
        items=job.items,
        users=job.users,
        _coordinator=coordinator,
        **{key: getattr(job.train, key) for key in vars(TrainOptions())},
    )


def fit_job(trainer: Trainer, job: Job, report: str | None = None) -> FitResult:
    with trainer.syncing(**vars(job.sync)) if job.sync else contextlib.nullcontext():
        return trainer.fit(job.data, stream=job.stream, report=report)


def build_optimizer(job: Job, job_path: str) -> keras.Optimizer:
    try:
        return _optimizer(job.train.optimizer) if job.train.optimizer else default_optimizer()
    except InputError as error:
        raise InputError(f"{job_path}: {error}") from None


def has_bfloat16() -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(
        info.read_text().split()
    )


def _tower(job: Job, job_path: str) -> keras.Layer:
    name, arguments = job.model.name, job.model.arguments
    if name in BUILT_IN_MODELS:
        model = pkgutil.resolve_name(BUILT_IN_MODELS[name])
        tasks = len(job.labels or [job.label])
        tower = _call("model", model, arguments, tasks=tasks, seed=job.train.seed)
        _require_shared_tables(Schema(job.features, job.tables), getattr(tower, "pairs", ()))
        return tower
    tower = _call("model", _imported("model.name", name, job_path), arguments)
    if not isinstance(tower, keras.Layer):
        raise InputError(f"model.name: {name} must return a Keras model, got {tower!r}")
    return tower


def _two_towers(job: Job, job_path: str) -> TwoTower | None:
    if not (name := job.recommend and job.recommend.towers):
        return None
    towers = _call("recommend.towers", _imported("recommend.towers", name, job_path), {})
    if not isinstance(towers, TwoTower):
        raise InputError(
            f"recommend.towers: {name} must return a monolith.TwoTower, got {towers!r}"
        )
    return towers


def _imported(key: str, name: str, job_path: str) -> Any:
    sys.path[:0] = [str(Path(job_path).absolute().parent), str(Path.cwd())]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{key}: cannot import {name}: {error}") from None


def _require_shared_tables(schema: Schema, pairs: Iterable[tuple[str, str]]) -> None:
    """DIN's histories and candidates. The tower itself sees only their shapes."""
    for history, candidate in pairs:
        are_known = {history, candidate} <= schema.features.keys()
        if are_known and schema.table_of(history) != (table := schema.table_of(candidate)):
            raise InputError(f"model.histories: {history!r} needs `table: {table}`")


def _optimizer(spec: DenseOptimizer) -> keras.Optimizer:
    kinds = {
        name.lower(): kind for name, kind in vars(keras.optimizers).items() if inspect.isclass(kind)
    }
    del kinds["optimizer"], kinds["lossscaleoptimizer"]
    if spec.name.lower() not in kinds:
        raise InputError(
            f"train.optimizer: Keras has no {spec.name!r}; {suggestion(spec.name, kinds)}"
        )
    return _call("train.optimizer", kinds[spec.name.lower()], spec.arguments)


def _call(section: str, build: Callable, arguments: dict[str, Any], **given: Any) -> Any:
    parameters = inspect.signature(build).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    known = [p.name for p in named if p.name not in given]
    takes_any = inspect.isfunction(build) and any(p.kind == p.VAR_KEYWORD for p in parameters)
    unknown = arguments.keys() - known
    if unknown and not takes_any:
        key = min(unknown)
        raise InputError(f"unknown key {section}.{key}; {suggestion(key, known)}")
    for p in parameters:
        if p.name in known and p.name not in arguments and p.default is p.empty:
            raise InputError(f"{section} needs the key `{p.name}`")
    try:
        return build(**arguments, **given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{section}: {error}") from None
