"""Calls a ranker as TensorFlow Serving's clients do."""

import json
import shutil
import subprocess

import grpc
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def predict(channel, inputs, timeout=30, outputs=(), **spec):
    request = PredictRequest(model_spec={"name": "shop"} | spec, output_filter=outputs)
    for name, values in inputs.items():
        is_proto = hasattr(values, "tensor_shape")
        request.inputs[name].CopyFrom(values if is_proto else tf.make_tensor_proto(values))
    return PredictionServiceStub(channel).Predict(request, timeout)


def scores_in(response, output="score"):
    return tf.make_ndarray(response.outputs[output])


def curl(url, body=None, *flags):
    """The status, and the answer's JSON."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    command = ["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", url, *flags]
    command += [] if data is None else ["--data-binary", "@-"]
    output = subprocess.run(command, input=data, capture_output=True).stdout
    return int(output[-3:]), json.loads(output[:-3] or "null")
