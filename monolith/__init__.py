"""Online training for recommendation models, on collisionless embedding tables.

The names in `__all__` are the public API. Each is imported on first use, so that a program which
does not need TensorFlow does not wait for it.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

import fsspec

from monolith_ops.startup import load_tensorflow as _load_tensorflow

if TYPE_CHECKING:
    from monolith import models
    from monolith.data.attribute_file import AttributeFile
    from monolith.data.source import Data
    from monolith.data.stream import Stream
    from monolith.embeddings import Embeddings
    from monolith.inference.evaluation import evaluate
    from monolith.inference.prediction import predict
    from monolith.inference.recommendation import recommend
    from monolith.job.loading import load_job, load_run
    from monolith.models.two_tower import TwoTower
    from monolith.online.live_role import live
    from monolith.operations.event_dump import dump_events
    from monolith.operations.forgetting import forget
    from monolith.operations.id_lookup import inspect_id
    from monolith.operations.promotion import promote
    from monolith.training.backtest import backtest
    from monolith.training.trainer import Trainer
    from monolith.warm_start.ids import ids_of
    from monolith.warm_start.options import WarmStart
    from monolith.warm_start.table_files import export_table
    from monolith_base.errors import ClusterError, InputError
    from monolith_features.feature import Feature
    from monolith_features.label import Label
    from monolith_features.recommend import Recommend
    from monolith_ops import initializers, optimizers
    from monolith_ops.table_spec import Segment, Table
    from monolith_ops.tf.hash_table import HashTable
    from monolith_serving.api.client import RankerClient, RankerError

__all__ = [
    "AttributeFile",
    "ClusterError",
    "Data",
    "Embeddings",
    "Feature",
    "HashTable",
    "InputError",
    "Label",
    "RankerClient",
    "RankerError",
    "Recommend",
    "Segment",
    "Stream",
    "Table",
    "Trainer",
    "TwoTower",
    "WarmStart",
    "backtest",
    "dump_events",
    "evaluate",
    "export_table",
    "forget",
    "ids_of",
    "initializers",
    "inspect_id",
    "live",
    "load_job",
    "load_run",
    "models",
    "optimizers",
    "predict",
    "promote",
    "recommend",
]

_LIGHT = {
    "AttributeFile": "monolith.data.attribute_file:AttributeFile",
    "ClusterError": "monolith_base.errors:ClusterError",
    "Data": "monolith.data.source:Data",
    "Feature": "monolith_features.feature:Feature",
    "InputError": "monolith_base.errors:InputError",
    "Label": "monolith_features.label:Label",
    "RankerClient": "monolith_serving.api.client:RankerClient",
    "RankerError": "monolith_serving.api.client:RankerError",
    "Recommend": "monolith_features.recommend:Recommend",
    "Segment": "monolith_ops.table_spec:Segment",
    "Stream": "monolith.data.stream:Stream",
    "Table": "monolith_ops.table_spec:Table",
    "WarmStart": "monolith.warm_start.options:WarmStart",
    "dump_events": "monolith.operations.event_dump:dump_events",
    "export_table": "monolith.warm_start.table_files:export_table",
    "initializers": "monolith_ops.initializers",
    "optimizers": "monolith_ops.optimizers",
    "promote": "monolith.operations.promotion:promote",
}
_NEED_TENSORFLOW = {
    "Embeddings": "monolith.embeddings:Embeddings",
    "HashTable": "monolith_ops.tf.hash_table:HashTable",
    "Trainer": "monolith.training.trainer:Trainer",
    "TwoTower": "monolith.models.two_tower:TwoTower",
    "backtest": "monolith.training.backtest:backtest",
    "evaluate": "monolith.inference.evaluation:evaluate",
    "forget": "monolith.operations.forgetting:forget",
    "ids_of": "monolith.warm_start.ids:ids_of",
    "inspect_id": "monolith.operations.id_lookup:inspect_id",
    "live": "monolith.online.live_role:live",
    "load_job": "monolith.job.loading:load_job",
    "load_run": "monolith.job.loading:load_run",
    "models": "monolith.models",
    "predict": "monolith.inference.prediction:predict",
    "recommend": "monolith.inference.recommendation:recommend",
}

# Here, as the packages that read and write files may not import the one that has this driver.
fsspec.register_implementation("webhdfs", "monolith_streaming.webhdfs.WebHdfs", clobber=True)
fsspec.register_implementation("swebhdfs", "monolith_streaming.webhdfs.SecureWebHdfs", clobber=True)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'monolith' has no attribute {name!r}")
    if name in _NEED_TENSORFLOW:
        _load_tensorflow()
    return pkgutil.resolve_name((_LIGHT | _NEED_TENSORFLOW)[name])


def __dir__() -> list[str]:
    return __all__
