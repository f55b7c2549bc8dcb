"""The ranker's log of features."""

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import monolith
from deploy.local.ports import free_port
from monolith.data.joined import JoinedParser
from monolith_base.files import Location
from monolith_serving.ranker.kafka_log import LogSettings
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from monolith_streaming import Kafka
from monolith_streaming.logs import to_example
from monolith_streaming.messages import FeatureLog
from tests.serving.conftest import BIG_ID
from tests.streaming.events import consume

CONTEXT = {"user": "zoë", "history": [1, BIG_ID], "tags": "a|b"}
CANDIDATES = [{"item": item, "price": 1.1 * n} for n, item in enumerate([1, 2, 3, BIG_ID])]


def ranker(folder, kafka, topic):
    return LocalRanker([Location(folder)], RankerSettings(log=LogSettings(kafka, topic, "item")))


def test_training_sees_just_what_serving_saw(shop, new_topic):
    (folder, trainer), topic = shop, new_topic()
    request = PredictRequest(model_spec={"name": "shop"})
    for name, values in {
        "item": [BIG_ID, 2],
        "price": np.float32([2.1, 5]),
        "user": ["bo"],
    }.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(np.array(values)))
    with (
        ranker(folder, Kafka(), topic) as role,
        grpc.insecure_channel(role.server.address) as channel,
    ):
        client = monolith.RankerClient(role.rest.url, "shop")
        rankings = client.rank(CONTEXT, CANDIDATES, 3) + client.rank(
            CONTEXT, CANDIDATES, request_id=7
        )
        answer, call = PredictionServiceStub(channel).Predict.with_call(request)
        with pytest.raises(monolith.RankerError, match="logs features by input 'item'"):
            client.rank(CONTEXT, [{"price": 1}])
        with pytest.raises(monolith.RankerError, match="printable"):
            client.rank(CONTEXT, CANDIDATES, request_id="a\r\nb")
    served = {(r.request_id, str(r.candidate["item"])): r.score for r in rankings}
    made = dict(call.trailing_metadata())["x-request-id"]
    served |= dict(
        zip([(made, str(BIG_ID)), (made, "2")], answer.outputs["score"].float_val, strict=True)
    )
    assert ("7", "1") in served

    logs = list(map(FeatureLog.FromString, consume(topic)))
    records = np.array([log.features.SerializeToString() for log in logs], object)
    columns = (
        JoinedParser(trainer._learner.plan.columns).parse(records, np.arange(len(logs))).columns
    )
    logged = dict(
        zip([(x.request_id, x.item_id) for x in logs], trainer.predict(columns)[:, 0], strict=True)
    )
    assert len(logs) == 9
    assert logged == pytest.approx(served, abs=1e-6)


@pytest.mark.slow
def test_it_ranks_while_kafka_is_away(shop):
    with ranker(shop[0], Kafka(f"127.0.0.1:{free_port()}"), "features") as role:
        client = monolith.RankerClient(role.rest.url, "shop")
        assert len({client.rank(CONTEXT, CANDIDATES)[0].request_id for _ in range(20)}) == 20


def test_a_logged_float_is_the_id_that_was_served():
    values = [0.1, 1e-5, -2.5e-9, 42.0]
    logged = to_example({"f": values}).features.feature["f"].bytes_list.value
    assert monolith.ids_of(list(logged)).tolist() == monolith.ids_of(values).tolist()
