"""TensorFlow Serving's gRPC API: Predict, GetModelMetadata and GetModelStatus."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc as models
from tensorflow_serving.apis import prediction_service_pb2_grpc as predictions
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from monolith_base.errors import suggestion
from monolith_ps.protocol.handlers import handler
from monolith_serving.ranker import candidates
from monolith_serving.ranker.admission import SMALL_BODY_BYTES, SMALL_VALUES, Enlarge
from monolith_serving.ranker.candidates import MAX_REQUEST_BYTES, MAX_VALUES, invalid, named
from monolith_serving.ranker.log_tag import LogTag
from monolith_serving.ranker.ranker import MAX_SECONDS, Ranker, signatures

_NUMBER_TYPES = {
    dtype.as_datatype_enum: dtype.as_numpy_dtype
    for dtype in (
        *(tf.bool, tf.float16, tf.float32, tf.float64),
        *(tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64),
    )
}


class GrpcApi(predictions.PredictionServiceServicer, models.ModelServiceServicer):
    def __init__(self, ranker: Ranker):
        self._ranker = ranker

    @property
    def service(self) -> dict[str, Callable]:
        adders = {
            "PredictionService": predictions.add_PredictionServiceServicer_to_server,
            "ModelService": models.add_ModelServiceServicer_to_server,
        }
        return {
            f"tensorflow.serving.{k}": functools.partial(add, self) for k, add in adders.items()
        }

    @handler
    def Predict(self, request: PredictRequest, context: Any) -> PredictResponse:
        deadline = time.monotonic() + min(context.time_remaining(), MAX_SECONDS)
        with self._ranker.admission.admitted(deadline) as enlarge:
            route, tensors = self._ranker.router.route(request.model_spec), dict(request.inputs)
            candidates.require_known(tensors, route.inputs)
            inputs = _decode_all(tensors, request.ByteSize(), enlarge)
            model = (choice := route.choose(inputs)).model
            for name in request.output_filter:
                if name not in model.outputs:
                    hint = suggestion(name[:100], model.outputs)
                    raise invalid(f"output_filter has {name[:100]!r}; {hint}")
            headers, count = (
                dict(context.invocation_metadata()),
                candidates.count_candidates(inputs),
            )
            tag = LogTag.of(headers.get("x-request-id"), headers.get("x-log-top-k"))
            scores = self._ranker.scores(choice, inputs, count, deadline, tag, enlarge)
        context.set_trailing_metadata([("x-request-id", tag.request_id)])
        response = PredictResponse(model_spec=choice.spec)
        for name, column in zip(model.outputs, scores.T, strict=True):
            if name in (request.output_filter or model.outputs):
                output = response.outputs[name]
                output.dtype = tf.float32.as_datatype_enum
                output.tensor_shape.dim.add(size=len(column))
                output.float_val.extend(column.tolist())  # Which is where most clients look.
        return response

    @handler
    def GetModelMetadata(self, request: Any, _: Any) -> GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid("metadata_field must be 'signature_def'")
        choice = self._ranker.router.route(request.model_spec).choose({})
        response = GetModelMetadataResponse(model_spec=choice.spec)
        response.metadata["signature_def"].Pack(signatures(choice.model))
        return response

    @handler
    def GetModelStatus(self, request: Any, _: Any) -> Any:
        return self._ranker.status(request.model_spec)


def _decode_all(tensors: dict[str, Any], size: int, enlarge: Enlarge) -> dict[str, pa.Array]:
    if size > MAX_REQUEST_BYTES:
        largest = max(tensors, key=lambda name: tensors[name].ByteSize(), default="")
        limit = f"{MAX_REQUEST_BYTES >> 20} MiB"
        raise invalid(f"the request is over the limit of {limit}; the largest is {named(largest)}")
    if size > SMALL_BODY_BYTES:
        enlarge()
    inputs, room = {}, MAX_VALUES
    for name, tensor in tensors.items():
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        if len(shape) > 2 or min(shape, default=0) < 0:
            raise invalid(f"{named(name)} must have the shape [], [n] or [n, k], got {shape[:9]}")
        candidates.require_few(shape[0] if shape else 1, named(name))
        # A tensor may repeat its last value to fill any shape, so the bytes prove nothing.
        if (room := room - math.prod(shape)) < 0:
            raise invalid(f"with {named(name)} the request has over {MAX_VALUES:,} values")
        if MAX_VALUES - room > SMALL_VALUES:
            enlarge()
        values = _flat_values(name, tensor, math.prod(shape))
        if len(shape) == 2:
            values = pa.LargeListArray.from_arrays(np.arange(shape[0] + 1) * shape[1], values)
        inputs[name] = values
    return inputs


def _flat_values(name: str, tensor: Any, count: int) -> pa.Array:
    if tensor.dtype == tf.string.as_datatype_enum:
        values = pa.array(list(tensor.string_val), pa.large_binary())
    elif not (dtype := _NUMBER_TYPES.get(tensor.dtype)):
        raise invalid(f"{named(name)} must be text, integers or floats")
    else:
        try:
            content = tensor.tensor_content
            numbers = np.frombuffer(content, dtype) if content else tf.make_ndarray(tensor).ravel()
            values = pa.array(numbers)
        except (ValueError, OverflowError):
            raise invalid(f"{named(name)} does not fit its shape and type") from None
        # TensorFlow would read values in the field of another type as zeros.
        filled = {field.name for field, _ in tensor.ListFields()} if not content else ()
        if filled and count and not filled & _fields_of(dtype):
            raise invalid(f"{named(name)} has no values of its type, {np.dtype(dtype)}")
    if len(values) != count:
        raise invalid(f"{named(name)} has {len(values)} values, but its shape has {count}")
    return values


@functools.cache
def _fields_of(dtype: type) -> set[str]:
    example = tf.make_tensor_proto(np.ones((), dtype))
    return {field.name for field, _ in example.ListFields() if field.name.endswith("_val")}
