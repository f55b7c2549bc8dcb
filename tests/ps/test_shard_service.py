"""One shard, spoken to directly."""

import concurrent.futures
import contextlib
import functools
import json
import socket
from unittest import mock

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given, settings
from hypothesis import strategies as st
from monolith_ps.shard_pb2_grpc import ShardStub

from monolith import Table, initializers, optimizers
from monolith_base.files import Location
from monolith_base.network import MAX_MESSAGE_BYTES, Network, Server
from monolith_ps import shard_pb2 as messages
from monolith_ps.protocol.cluster_spec import ClusterSpec
from monolith_ps.shard import hosted_tower
from monolith_ps.shard.hosted_tower import HostedTower
from monolith_ps.shard.optimizers import SGD
from monolith_ps.shard.service import ShardService
from monolith_ps.shard.tower_piece import TowerPiece
from monolith_ps.snapshot import named_tensors
from tests.certificates import issue_certificates
from tests.oracle.ids import slice_of

TABLE = Table(1, optimizer=optimizers.SGD(1.0), initializer=initializers.Constant(), admit_after=2)
OURS, THEIRS = ([i for i in range(-3, 400) if slice_of(i) // 128 == half] for half in (0, 1))
Status = grpc.StatusCode


@contextlib.contextmanager
def serving(folder, network=None, table=TABLE, **keys):
    terms, network = (
        ClusterSpec(2, keys.pop("workers", 1), {"t": table}, **keys),
        network or Network(),
    )
    service = ShardService(
        terms,
        0,
        HostedTower(functools.partial(TowerPiece, optimizer=SGD(1.0))),
        Location(folder),
        60,
    )
    service.restore(None)
    server = Server(network, 0, service.service, 8)
    server.set_ready(True)
    with network.connect(f"127.0.0.1:{server.port}") as channel:
        stub = ShardStub(channel)
        stub.channel, stub.port = channel, server.port
        weights = named_tensors.encode({"tower.0": np.zeros(1, np.float32)})
        stub.join = messages.JoinRequest(
            terms=json.dumps(terms.for_shard(0)), weights=weights, trainable=[True]
        )
        for stub.join.worker in range(terms.workers):
            stub.Join(stub.join)
        yield stub
    server.drain(0)


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shard")) as stub:
        yield stub


def ids_of(ids, count=None):
    counts = b"" if count is None else np.full(len(ids), count, np.int32).tobytes()
    ids, splits = np.array(ids, np.int64), np.array([0, len(ids)])
    return messages.Ids(ids=ids.tobytes(), splits=splits.tobytes(), counts=counts)


def pull(step, values=OURS[:1], count=1, **keys):
    keys = {"workers": [0], "ids": ids_of(values, count if step else None)} | keys
    return messages.PullRequest(step=step, **keys)


def push(step, gradient=1, **keys):
    one = np.float32(gradient).tobytes()
    fields = {"workers": [0], "ids": ids_of(OURS[:1]), "row_gradients": one, "examples": 1}
    return messages.PushRequest(step=step, **fields | {"dense_gradients": one} | keys)


def row_and_weight(stub):
    reply = stub.Pull(pull(0))
    return np.frombuffer(reply.rows + reply.weights, np.float32).tolist()


def status_of(call, request):
    try:
        call(request, timeout=60)
    except grpc.RpcError as error:
        return error.code()
    return Status.OK


@pytest.mark.parametrize("synchronous", [False, True])
def test_a_repeated_request_takes_effect_once(tmp_path, synchronous):
    with serving(tmp_path, synchronous=synchronous) as stub:
        for _ in range(3):
            stub.Pull(pull(1))
        assert stub.Stats(messages.StatsRequest()).rows == [0]
        stub.Pull(pull(2))
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            list(threads.map(stub.Push, [push(2)] * 8))
        stub.Push(push(1))
        assert row_and_weight(stub) == [-1, -1]


def test_each_version_of_the_tower_is_encoded_once(tmp_path, monkeypatch):
    encode = mock.Mock(wraps=hosted_tower.encode_arrays)
    monkeypatch.setattr(hosted_tower, "encode_arrays", encode)
    with serving(tmp_path) as stub:
        assert [row_and_weight(stub)[1] for _ in range(3)] == [0] * 3
        stub.Pull(pull(1))
        stub.Push(push(1))
        assert [row_and_weight(stub)[1] for _ in range(3)] == [-1] * 3
    assert encode.call_count == 2


def test_a_merged_request_and_its_members_own_are_never_both_applied(tmp_path):
    with serving(tmp_path, synchronous=True, workers=3) as stub:
        stub.Pull(pull(1, count=2, workers=[0, 1, 2]))
        assert (
            status_of(lambda r, timeout: stub.Push(r, timeout=1), push(1))
            == Status.DEADLINE_EXCEEDED
        )
        assert status_of(stub.Push, push(1, 100, workers=[0, 1])) == Status.ABORTED
        stub.Push(push(1, 5, workers=[1, 2], examples=3))
        stub.Push(push(1))
        assert row_and_weight(stub) == [-6, -(1 * 1 + 5 * 3) / 4]


def exchange(stub, **parts):
    reply = stub.Exchange(messages.ExchangeRequest(**parts))
    return np.frombuffer(reply.rows + reply.weights, np.float32).tolist()


def test_a_pull_sees_the_push_that_it_comes_with_and_one_made_ahead_skips_no_push(tmp_path):
    with serving(tmp_path) as stub:
        assert exchange(stub, pull=pull(1, count=2)) == [0, 0]
        assert exchange(stub, push=push(1), pull=pull(2)) == [-1, -1]
        for _ in range(2):
            assert exchange(stub, pull=pull(3, OURS[:2], is_ahead=True)) == [-1, 0, -1]
        assert stub.Stats(messages.StatsRequest()).rows == [1]  # The second id was counted once.
        assert exchange(stub, push=push(2), pull=pull(4, is_ahead=True)) == [-2, -2]


def test_rows_expire_by_the_slowest_worker_that_has_examples(tmp_path):
    with serving(tmp_path, table=Table(1, ttl=10), workers=2, max_lead=10_000) as stub:
        stub.Pull(pull(1, OURS[:1], time=100, workers=[1]))
        for step, rows in ((1, 2), (2000, 1)):
            stub.Pull(pull(step, OURS[1:2], time=500, expire=True))
            assert stub.Stats(messages.StatsRequest()).rows == [rows]


def test_a_shard_that_gets_no_id_answers(shard):
    assert shard.Pull(pull(1, [])).rows == b""
    assert status_of(shard.Push, push(1, ids=ids_of([]), row_gradients=b"")) == Status.OK


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("Pull", messages.PullRequest()),
        ("Pull", pull(9, THEIRS[:1])),
        ("Pull", pull(9, shard=1)),
        ("Pull", pull(9, workers=[7])),
        ("Pull", pull(9, workers=[0, 0])),
        ("Pull", pull(9, count=0)),
        ("Pull", pull(-1)),
        ("Pull", pull(9, time=-5)),
        ("Pull", pull(9, ids=messages.Ids(ids=b"1234567", splits=ids_of([1]).splits))),
        ("Pull", pull(0, ids=messages.Ids(ids=ids_of([1]).ids, splits=ids_of([1, 2]).splits))),
        ("Push", push(9, row_gradients=b"123")),
        ("Push", push(9, dense_gradients=b"12345678")),
        ("Push", push(9, float("nan"))),
        ("Push", push(0)),
        ("Save", messages.SaveRequest(number=1, base=1)),
        ("Join", messages.JoinRequest(terms="[" * 100_000)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_gets_an_error_and_changes_nothing(shard, method, message):
    before = row_and_weight(shard), shard.Join(shard.join).passed
    assert status_of(getattr(shard, method), message) == Status.INVALID_ARGUMENT
    assert (row_and_weight(shard), shard.Join(shard.join).passed) == before


def test_truncated_and_garbled_requests_never_stop_the_shard(tmp_path):
    with serving(tmp_path, max_lead=2**61) as stub:
        samples = {"Pull": pull(1, OURS[:3]), "Push": push(1), "Join": stub.join}
        samples["Exchange"] = messages.ExchangeRequest(push=push(1), pull=pull(2, OURS[:3]))

        @settings(max_examples=600)
        @given(
            st.sampled_from(list(samples)), st.floats(0, 1), st.binary(max_size=3), st.booleans()
        )
        def send(method, where, noise, is_cut):
            data = samples[method].SerializeToString()
            at = int(where * len(data))
            data = data[:at] + noise + (b"" if is_cut else data[at + len(noise) :])
            call = stub.channel.unary_unary(f"/monolith.shard.v1.Shard/{method}")
            assert status_of(call, data) not in (Status.UNKNOWN, Status.UNAVAILABLE)

        send()
        with socket.create_connection(("127.0.0.1", stub.port)) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert len(row_and_weight(stub)) == 2


def test_an_oversized_request_or_answer_is_refused(tmp_path):
    with serving(tmp_path, table=Table(2**16)) as stub:
        too_large = push(1, row_gradients=bytes(MAX_MESSAGE_BYTES))
        assert status_of(stub.Push, too_large) == Status.RESOURCE_EXHAUSTED
        assert status_of(stub.Pull, pull(1, OURS * 1000)) == Status.INVALID_ARGUMENT
        assert len(stub.Pull(pull(1)).rows) == 4 * 2**16


def test_only_a_client_with_a_certificate_of_the_authority_gets_in(tmp_path):
    ours, other = (issue_certificates(tmp_path / name, "127.0.0.1") for name in "ab")
    with serving(tmp_path, Network(**ours)) as stub:
        address = f"127.0.0.1:{stub.port}"
        trust_only = grpc.ssl_channel_credentials((tmp_path / "a/ca.pem").read_bytes())
        for channel in (
            Network().connect(address),
            grpc.secure_channel(address, trust_only, [("grpc.enable_http_proxy", 0)]),
            Network(**other | {"tls_ca": ours["tls_ca"]}).connect(address),
        ):
            with channel:
                assert status_of(ShardStub(channel).Pull, pull(0)) == Status.UNAVAILABLE
        reply = health_pb2_grpc.HealthStub(stub.channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.SERVING


def test_no_request_has_a_field_that_could_name_a_path():
    texts = {
        field.full_name
        for message in messages.DESCRIPTOR.message_types_by_name.values()
        for field in message.fields
        if field.type == field.TYPE_STRING and not message.name.endswith("Reply")
    }
    compared_only = {f"monolith.shard.v1.JoinRequest.{name}" for name in ("terms", "estimators")}
    assert texts == compared_only
