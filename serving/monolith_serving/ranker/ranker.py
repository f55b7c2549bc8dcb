"""What the ranker's gRPC and REST faces share: versions, the limit on load, and the feature log."""

from collections.abc import Mapping

import grpc
import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from monolith_base.errors import suggestion
from monolith_base.network import Refusal
from monolith_serving.catalog import Catalog, Entry
from monolith_serving.ranker.admission import Admission, Enlarge
from monolith_serving.ranker.candidates import count_candidates, invalid, require_known
from monolith_serving.ranker.feature_log import FeatureLog, LogTag
from monolith_serving.ranker.served_lists import ListRequest
from monolith_serving.ranker.served_model import ServedModel
from monolith_serving.ranker.uploads import Uploads
from monolith_serving.retrieval.recommender import NO_RECOMMEND

SIGNATURE = "serving_default"
# The deadline of a request that has none, or a later one.
MAX_SECONDS = 5.0
_MIN_UPLOADS = 64


class Ranker:
    def __init__(
        self, catalog: Catalog[ServedModel], max_requests: int, log: FeatureLog | None = None
    ):
        self.admission = Admission(max_requests)
        self.uploads = Uploads(max(_MIN_UPLOADS, 2 * max_requests))
        self._catalog = catalog
        self._log = log

    @property
    def is_ready(self) -> bool:
        return any(not entry.loaded.outage for entry in self._catalog.entries)

    def choose(self, spec: ModelSpec) -> tuple[ServedModel, ModelSpec]:
        """The version asked for, or else the newest that was trained to the end of its data."""
        if spec.signature_name not in ("", SIGNATURE):
            raise invalid(f"signature_name must be {SIGNATURE!r}")
        matching = self._matching(spec)
        if not (ready := [entry for entry in matching if entry.loaded.is_ready]):
            cause = matching[0].loaded.outage or "try again"
            raise Refusal(grpc.StatusCode.UNAVAILABLE, f"{spec.name} is not ready: {cause}")
        best = max(ready, key=lambda e: (e.is_fitted, not e.retired_at, e.model.version))
        version = {"value": best.model.version}
        return best.loaded, ModelSpec(name=spec.name, version=version, signature_name=SIGNATURE)

    def scores(
        self,
        model: ServedModel,
        inputs: Mapping[str, pa.Array],
        count: int,
        deadline: float,
        tag: LogTag,
        enlarge: Enlarge,
    ) -> np.ndarray:
        scores = model.scores(inputs, count, deadline, enlarge)
        if self._log:
            remembered = model.remembered(inputs, count, deadline, enlarge)
            self._log.add(tag, {**inputs, **remembered}, scores)
        return scores

    def items(
        self, model: ServedModel, request: ListRequest, deadline: float, enlarge: Enlarge
    ) -> tuple[list, np.ndarray]:
        """The items of a list, and their scores. Those for a user are logged as shown."""
        if not (lists := model.lists):
            raise invalid(NO_RECOMMEND)
        if request.item is not None:
            return lists.similar(request, deadline)
        require_known(request.context, model.plan.inputs)

        def score(columns: Mapping[str, pa.Array]) -> np.ndarray:
            inputs = {**columns, **request.context}
            return model.scores(inputs, count_candidates(columns), deadline, enlarge)[:, 0]

        items, scores = lists.recommend(request, deadline, score)
        if self._log and items:
            inputs = {**request.context, lists.item_column: pa.array(items)}
            inputs |= model.remembered(inputs, len(items), deadline, enlarge)
            self._log.add(request.tag, inputs, scores[:, None])
        return items, scores

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        is_ready: dict[int, bool] = {}
        for entry in sorted(self._matching(spec), key=lambda entry: entry.loaded.is_ready):
            is_ready[entry.model.version] = entry.loaded.is_ready
        versions: list[dict] = [
            {"version": version, "state": "AVAILABLE" if ready else "LOADING", "status": {}}
            for version, ready in sorted(is_ready.items(), reverse=True)
        ]
        return GetModelStatusResponse(model_version_status=versions)

    def _matching(self, spec: ModelSpec) -> list[Entry[ServedModel]]:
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


def signatures(model: ServedModel) -> SignatureDefMap:
    """Every input also takes the other types, and lists."""

    def vector(name: str, dtype: tf.DType) -> dict:
        shape = tf.TensorShape([None]).as_proto()
        return {"name": name, "dtype": dtype.as_datatype_enum, "tensor_shape": shape}

    plan = model.plan
    numbers = plan.number_columns - plan.id_columns
    signature = {
        "inputs": {c: vector(c, tf.float64 if c in numbers else tf.string) for c in plan.inputs},
        "outputs": {name: vector(name, tf.float32) for name in model.outputs},
        "method_name": tf.saved_model.PREDICT_METHOD_NAME,
    }
    return SignatureDefMap(signature_def={SIGNATURE: signature})


def _unknown(kind: str, name: str, known: list[str]) -> Refusal:
    cause = f"there is no {kind} {name[:100]!r}; {suggestion(name[:100], known)}"
    return Refusal(grpc.StatusCode.NOT_FOUND, cause)
