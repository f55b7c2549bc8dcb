import signal
import threading
import time
from concurrent.futures import Future

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from monolith_base.background import PeriodicTask, result_of
from monolith_base.network import Network, Server, describe_failure
from tests.certificates import issue_certificates
from tests.serving.waiting import eventually


@pytest.mark.parametrize(("error", "has_trace"), [(KeyError("rows"), True), (OSError("x"), False)])
def test_only_an_unexpected_error_is_logged_with_its_traceback(caplog, error, has_trace):
    def work():
        raise error

    repeating = PeriodicTask(work, 0.01, "working")
    eventually(lambda: "working" in caplog.text)
    repeating.stop()
    assert ("Traceback" in caplog.text) == has_trace


def test_a_signal_that_lands_on_another_thread_is_handled_during_a_wait():
    work = Future()

    def take_the_signal():
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: work.set_result("handled"))
    try:
        threading.Thread(target=take_the_signal).start()
        assert result_of(work) == "handled"
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_failed_connection_keeps_its_cause(tmp_path):
    ours, theirs = (Network(**issue_certificates(tmp_path / n, "127.0.0.1")) for n in "ab")
    server = Server(theirs, 0, {}, 1)
    with ours.connect(server.address) as channel, pytest.raises(grpc.RpcError) as failure:
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    server.drain()
    assert "handshake" in describe_failure(failure.value).lower()
