"""The ranker's two APIs, with its serving shard in the same process."""

import concurrent.futures
import json
import shutil
import threading

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import monolith
from monolith_base.files import Location
from monolith_base.network import Network
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from tests.certificates import issue_certificates
from tests.serving.calls import channel_to, curl, needs_curl, predict, scores_in
from tests.serving.conftest import BIG_ID, train_shop
from tests.serving.waiting import eventually

Status = grpc.StatusCode
ROWS = {
    "user": ["ann", "zoë", "a stranger", None, "bo"],
    "item": [BIG_ID, BIG_ID - 1, 999, 2, 1],
    "history": [[1, 2, 3, BIG_ID], [], [999], [2], None],
    "tags": ["a|b", "new|c", None, "", "b"],
    "price": [1.5, 0.1, None, 1e4, 5.0],
}
INSTANCES = [
    {name: values[i] for name, values in ROWS.items() if values[i] is not None} for i in range(5)
]
TENSORS = ROWS | {
    "user": [user or "" for user in ROWS["user"]],
    "item": np.array(ROWS["item"]),
    "history": [[*map(str, ids or []), "", "", "", ""][:4] for ids in ROWS["history"]],
    "tags": [tags or "" for tags in ROWS["tags"]],
    "price": np.array(ROWS["price"], float),
}


@pytest.fixture(scope="module")
def role(shop):
    with LocalRanker([Location(shop[0])], RankerSettings()) as role:
        role.channel = role.enter_context(channel_to(role.server.address))
        role.url = f"{role.rest.url}/v1/models/shop"
        role.client = monolith.RankerClient(role.rest.url, "shop")
        yield role


@pytest.fixture(scope="module")
def expected(shop):
    scores = monolith.predict(shop[0], ROWS)
    assert len(set(scores[:, 0].round(3))) == 5
    return scores


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_grpc_scores_equal_predicts(role, expected):
    response = predict(role.channel, TENSORS, signature_name="serving_default")
    assert_close(np.c_[scores_in(response), scores_in(response, "score_buy")], expected)
    assert (response.model_spec.name, response.model_spec.version.value) == ("shop", 1)
    assert list(predict(role.channel, TENSORS, outputs=["score_buy"]).outputs) == ["score_buy"]


@needs_curl
def test_rest_scores_equal_predicts(role, expected):
    status, answer = curl(f"{role.url}:predict", {"instances": INSTANCES})
    assert (status, answer["model_spec"]["version"]) == (200, "1")
    assert_close([[row["score"], row["score_buy"]] for row in answer["predictions"]], expected)
    _, answer = curl(f"{role.url}/versions/1:predict", {"inputs": ROWS})
    assert_close(answer["outputs"]["score"], expected[:, 0])
    _, answer = curl(f"{role.url}:predict", {"inputs": ROWS | {"user": {"b64": "YW5u"}}})
    assert_close(answer["outputs"]["score"][0], expected[0, 0])


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "uint64", "float16", "float32", "str"]
)
@pytest.mark.parametrize("items", [[2], [2, 3]])
def test_an_id_is_the_same_in_every_type(role, dtype, items):
    tensor = tf.make_tensor_proto(
        np.array(items).astype(dtype).tolist(), dtype.replace("str", "string")
    )
    ranking = role.client.rank({}, [{"item": float(item)} for item in items])
    expected = [ranked.score for ranked in sorted(ranking, key=lambda ranked: ranked.index)]
    assert_close(scores_in(predict(role.channel, {"item": tensor})), expected)


def test_an_input_given_once_is_shared_and_looked_up_once(role, shop, monkeypatch):
    follower, asked = role.catalog.entries[0].loaded.parameters, []
    read = follower.read
    monkeypatch.setattr(
        follower, "read", lambda ids, *rest: asked.append(len(ids)) or read(ids, *rest)
    )
    items = list(range(1, 51))
    response = predict(role.channel, {"user": "bo", "history": [[1, 2]], "item": items})
    rows = dict.fromkeys(ROWS, [None] * 50) | {"user": ["bo"] * 50, "history": [[1, 2]] * 50}
    assert_close(scores_in(response), shop[1].predict(rows | {"item": items})[:, 0])
    assert asked == [1 + 50]


def test_the_client_ranks(role, expected):
    context, candidates = INSTANCES[0].copy(), [{"item": np.int64(i)} for i in (2, BIG_ID, 2)]
    del context["item"]
    best, second = role.client.rank(context | {"user": b"ann"}, candidates, top_k=2)
    assert (best.index, best.candidate, best.version, second.index) == (1, candidates[1], 1, 0)
    assert_close([best.score, best.scores["score_buy"]], expected[0])
    assert role.client.rank(context, []) == []
    assert len(role.client.rank(None, iter(candidates))) == 3
    with pytest.raises(TypeError, match="must be a dict of inputs"):
        role.client.rank({}, ["a", "b"])
    with pytest.raises(monolith.RankerError, match=r"\[1, 2\] has several values"):
        role.client.rank({}, [{"price": [1, 2]}])
    with pytest.raises(monolith.RankerError, match="did you mean 'item'") as error:
        role.client.rank({}, [{"iten": 1}])
    assert error.value.status == 400


def test_concurrent_requests_score_as_the_trainer_does(role, shop):
    def differences(seed):
        picks = np.random.default_rng(seed).integers(5, size=1 + seed % 40)
        tensors = {name: np.array(values)[picks] for name, values in TENSORS.items()}
        return np.abs(scores_in(predict(role.channel, tensors)) - trained[picks]).max()

    trained = shop[1].predict(ROWS)[:, 0]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert max(pool.map(differences, range(200))) < 1e-5


@needs_curl
def test_status_and_metadata(role):
    status = {
        "version": "1",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert curl(role.url) == (200, {"model_version_status": [status]})
    assert curl(f"{role.rest.url}/healthz") == (200, {"ready": True})
    metadata = curl(f"{role.url}/metadata")[1]["metadata"]
    signature = metadata["signature_def"]["signature_def"]["serving_default"]
    assert (set(signature["inputs"]), set(signature["outputs"])) == (
        set(ROWS),
        {"score", "score_buy"},
    )

    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "shop"})
    (version,) = ModelServiceStub(role.channel).GetModelStatus(request).model_version_status
    assert version.state == version.AVAILABLE
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "shop"}, metadata_field=["signature_def"]
    )
    reply = PredictionServiceStub(role.channel).GetModelMetadata(request)
    assert reply.metadata["signature_def"].Unpack(found := get_model_metadata_pb2.SignatureDefMap())
    assert found.signature_def["serving_default"].inputs["price"].dtype == tf.float64
    health = health_pb2_grpc.HealthStub(role.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING


BAD_BODIES = {
    "not JSON": (b'{"instances": [', 400, "not JSON"),
    "not UTF-8": (b'{"inputs": "\xff"}', 400, "not JSON"),
    "deep": (b"[" * 100_000, 400, "not JSON"),
    "no object": ([1], 400, "`instances` or `inputs`"),
    "both forms": ({"instances": [], "inputs": {}}, 400, "either"),
    "unknown key": ({"instance": []}, 400, "did you mean 'instances'"),
    "bare instance": ({"instances": [{}, 1]}, 400, "instances[1]"),
    "unknown input": ({"instances": [{"usr": 1}]}, 400, "'usr'; did you mean 'user'"),
    "unknown context": ({"instances": [{}], "context": {"usr": 1}}, 400, "'usr'"),
    "twice": ({"instances": [{"user": 1}], "context": {"user": 1}}, 400, "'user' is given both"),
    "text for a number": ({"inputs": {"price": [1, "x"]}}, 400, "'price', candidate 1: 'x' is not"),
    "list for a number": ({"inputs": {"price": [[1, 2]]}}, 400, "'price'"),
    "object": ({"instances": [{"user": {"a": 1}}]}, 400, "'user', candidate 0"),
    "Base64": ({"instances": [{"user": {"b64": "!"}}]}, 400, "`b64`"),
    "uneven": (
        {"inputs": {"user": [1, 2], "item": [1, 2, 3]}},
        400,
        "'user' has 2 values, but input 'item' has 3",
    ),
    "many": ({"instances": [{}] * 10_001}, 400, "`instances` has 10,001"),
    "signature": ({"instances": [], "signature_name": "x"}, 400, "signature_name"),
    "large": ({"inputs": {"tags": "x" * (5 << 20)}}, 413, "the body is over the limit of 4 MiB"),
    "large to share": (
        {"inputs": {"tags": "x" * 10**6, "item": [1] * 5000}},
        400,
        "'tags' is too large",
    ),
    "large cross": (
        {"inputs": {"tags": "a|" * 2000, "history": [[1, 2, 3]] * 2000}},
        400,
        "the largest is input 'tags'",
    ),
}


@needs_curl
@pytest.mark.parametrize(("body", "status", "message"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_bad_body_is_refused_by_its_field(role, body, status, message):
    answer = curl(f"{role.url}:predict", body)
    assert answer[0] == status
    assert message in answer[1]["error"]


@needs_curl
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/v1/models/shoq", "did you mean 'shop'"),
        ("/v1/models/shop/versions/7", "no version 7, only 1"),
        ("/v1/models/shop/labels/x/metadata", "no label 'x'"),
        ("/v2", "POST to"),
    ],
)
def test_what_does_not_exist_is_not_found(role, path, message):
    status, answer = curl(role.rest.url + path)
    assert status == 404
    assert message in answer["error"]


def tensor(dtype, shape, **fields):
    proto = tf.make_tensor_proto(0)
    return type(proto)(
        dtype=dtype.as_datatype_enum, tensor_shape={"dim": [{"size": n} for n in shape]}, **fields
    )


BAD_TENSORS = {
    "unknown": ({"usr": 1}, "'usr'; did you mean 'user'"),
    "none": ({}, "no inputs"),
    "type": ({"item": 1j}, "'item' must be text"),
    "rank": ({"item": [[[1]]]}, "'item' must have the shape"),
    "uneven": ({"item": [1, 2], "user": [1, 2, 3]}, "'item' has 2"),
    "text for a number": ({"price": "x"}, "'price', candidate 0"),
    "inexact": ({"item": 2.0**30}, "'item', candidate 0: 1073741824.0 is a float too large"),
    "short": ({"item": tensor(tf.int64, [2], tensor_content=b"12345678")}, "'item' has 1 values"),
    "ragged bytes": ({"item": tensor(tf.int64, [1], tensor_content=b"123")}, "'item' does not fit"),
    "wrong field": ({"item": tensor(tf.int64, [1], int_val=[3])}, "'item' has no values of its"),
    "few strings": ({"user": tensor(tf.string, [9], string_val=[b"a"])}, "'user' has 1 values"),
    "negative": ({"item": tensor(tf.int64, [-1])}, "'item' must have the shape"),
    "huge shape": ({"item": tensor(tf.int64, [9, 2**40], int64_val=[1])}, "'item' the request"),
    "large": ({"item": 1, "tags": "x" * (5 << 20)}, "4 MiB; the largest is input 'tags'"),
}


@pytest.mark.parametrize(("inputs", "message"), BAD_TENSORS.values(), ids=BAD_TENSORS)
def test_a_bad_tensor_is_refused_by_its_name(role, inputs, message):
    with pytest.raises(grpc.RpcError) as error:
        predict(role.channel, inputs)
    assert error.value.code() == Status.INVALID_ARGUMENT
    assert message in error.value.details()


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
)
KEYS = st.sampled_from([*ROWS, "instances", "inputs", "context", "signature_name", "b64", "\ud800"])
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)
INPUTS = st.dictionaries(st.sampled_from(list(ROWS)), JSON)


@settings(max_examples=300)
@given(
    JSON
    | st.fixed_dictionaries({"inputs": INPUTS})
    | st.fixed_dictionaries({"instances": st.lists(INPUTS, max_size=3)})
)
def test_any_json_gets_scores_or_a_400(role, body):
    response = role.client._connections.request(
        "POST", f"{role.url}:predict", body=json.dumps(body)
    )
    assert response.status in (200, 400)
    assert b"NaN" not in response.data or response.status == 400


@needs_curl
def test_overload_is_shed_while_the_admitted_requests_wait(shop, monkeypatch):
    with (
        LocalRanker([Location(shop[0])], RankerSettings(max_requests=2)) as role,
        channel_to(role.server.address) as channel,
        concurrent.futures.ThreadPoolExecutor(2) as pool,
    ):
        follower, waiting, go = role.catalog.entries[0].loaded.parameters, [], threading.Event()
        read = follower.read
        monkeypatch.setattr(
            follower, "read", lambda *a: waiting.append(1) or (go.wait(60) and read(*a))
        )
        admitted = [pool.submit(predict, channel, {"item": 1}) for _ in range(2)]
        eventually(lambda: len(waiting) == 2)
        for _ in range(50):
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
                predict(channel, {"item": 1})
        assert curl(f"{role.rest.url}/v1/models/shop:predict", {"instances": [{}]})[0] == 429
        assert curl(f"{role.rest.url}/healthz")[0] == 200
        go.set()
        assert all(len(scores_in(future.result())) == 1 for future in admitted)
        assert predict(channel, {"item": 1}).outputs


@needs_curl
def test_with_tls_grpc_needs_a_certificate_and_rest_a_token(shop, tmp_path):
    network = Network(**(tls := issue_certificates(tmp_path, "127.0.0.1")))
    with LocalRanker([Location(shop[0])], RankerSettings(token="s3cret", network=network)) as role:
        url, trust = role.rest.url, {"tls_ca": tls["tls_ca"]}
        assert url.startswith("https://")
        assert monolith.RankerClient(url, "shop", token="s3cret", **trust).rank({}, [{}])
        for keys, status in (
            (trust, 401),
            (trust | {"token": "s3cre"}, 401),
            ({"token": "s3cret"}, None),
        ):
            with pytest.raises(monolith.RankerError) as error:
                monolith.RankerClient(url, "shop", **keys).rank({}, [{}])
            assert error.value.status == status
        assert curl(f"{url}/v1/models/shop", None, "--cacert", tls["tls_ca"])[0] == 401
        assert curl(f"{url}/healthz", None, "--cacert", tls["tls_ca"])[0] == 200
        with network.connect(role.server.address) as channel:
            assert predict(channel, {"item": 1}).outputs
        with channel_to(role.server.address) as channel, pytest.raises(grpc.RpcError):
            predict(channel, {"item": 1})


def test_http_beyond_loopback_needs_a_token_before_anything_listens(tmp_path):
    network = Network("192.0.2.1", **issue_certificates(tmp_path, "192.0.2.1"))
    with pytest.raises(monolith.InputError, match="MONOLITH_TOKEN"):
        RankerSettings(network=network)


def counted(name, **labels):
    return REGISTRY.get_sample_value(f"monolith_{name}_total", {"model": "shop"} | labels)


def test_inputs_that_requests_leave_out_are_counted(role):
    def counts():
        return np.array(
            [counted("candidates"), *(counted("missing_inputs", input=i) for i in ROWS)]
        )

    before = counts()
    role.client.rank({"user": "ann"}, [{"item": 1, "price": 2}, {"item": 2}, {"item": 3}])
    assert (counts() - before).tolist() == [3, 0, 0, 3, 3, 2]


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_score_that_is_not_finite_is_null_and_ranks_last(role, monkeypatch, wild):
    scores = np.array([[wild, 0.5], [0.25, 0.5]], np.float32)
    monkeypatch.setattr(role.catalog.entries[0].loaded._outputs, "scores", lambda _: scores)
    before = counted("unscored")
    for body in ({"instances": [{}, {}]}, {"inputs": {"item": [1, 2]}}):
        answer = role.client._connections.request("POST", f"{role.url}:predict", json=body).data
        assert "None" in str(json.loads(answer, parse_constant=pytest.fail))
    assert [ranked.index for ranked in role.client.rank({}, [{}, {}])] == [1, 0]
    assert counted("unscored") - before == 3


def test_a_damaged_run_does_not_keep_the_others_from_being_served(shop, tmp_path, caplog):
    shutil.copytree(shop[0], tmp_path / "good")
    train_shop(tmp_path / "damaged", version=2)
    next(tmp_path.glob("damaged/snapshots/*/rows-0.bin")).write_bytes(b"")
    with LocalRanker([Location(tmp_path)], RankerSettings()) as role:
        assert monolith.RankerClient(role.rest.url, "shop").rank({}, [{}])[0].version == 1
    assert "rows-0.bin" in caplog.text
    with pytest.raises(monolith.InputError, match=r"rows-0\.bin"):
        LocalRanker([Location(tmp_path / "damaged")], RankerSettings()).__enter__()
