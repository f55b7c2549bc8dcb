import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deploy.local.ports import free_port
from monolith_streaming import EventLogger, Kafka, StreamError
from monolith_streaming.flink.intake import read_event
from monolith_streaming.flink.options import JoinOptions
from monolith_streaming.logs import Unreadable
from tests.oracle.join import Action, Features
from tests.servers import PASSWORD
from tests.streaming.events import START, consume, encode

OPTIONS = JoinOptions(("click",))
CLICK = {"request_id": "r", "item_id": 7, "time_ms": START, "kind": "click"}
SEEN = {"request_id": "r", "item_id": 7, "time_ms": START, "features": {"user": 1}}


def texts(log):
    return {k: list(v.bytes_list.value) for k, v in log.features.features.feature.items()}


def test_the_compiled_schema_is_that_of_the_proto(tmp_path):
    folder = Path(__file__).parents[2] / "streaming"
    command = "-I.", f"--descriptor_set_out={tmp_path}/out", "monolith_streaming/logs.proto"
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *command], cwd=folder, check=True)
    assert (tmp_path / "out").read_bytes() == (
        folder / "monolith_streaming/logs.binpb"
    ).read_bytes()


@pytest.mark.parametrize(
    "event", [Action("r", "é", START, "click", 2.5), Features("r", "é", START, (("a", "😀"),))]
)
def test_json_and_protobuf_agree(event):
    as_json = encode(event, as_json=True)
    forms = encode(event), as_json, b"\xef\xbb\xbf\n " + as_json + b"\r\n"
    first, *others = (read_event(OPTIONS, isinstance(event, Action), form) for form in forms)
    assert others == [first, first]


def test_json_numbers_keep_every_digit():
    record = b'{"request_id": 1, "item_id": 18446744073709551615, "time_ms": 1700000000000, '
    record += b'"features": {"a": [9007199254740993, null, 0.10], "b": true, "c": NaN}}'
    log = read_event(OPTIONS, False, record)
    assert log.item_id == "18446744073709551615"
    assert texts(log) == {"a": [b"9007199254740993", b"0.10"], "b": [b"1"], "c": []}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (CLICK | {"time_ms": START // 1000}, "milliseconds"),
        (CLICK | {"time_ms": 4 * START}, "future"),
        (CLICK | {"time_ms": 10**30}, "time_ms cannot be"),
        (CLICK | {"version": 2}, "version is 2"),
        (CLICK | {"kind": "clik"}, "'clik' is not among"),
        (CLICK | {"value": -1}, "from 0 up"),
        (CLICK | {"value": float("nan")}, "from 0 up"),
        (CLICK | {"item_id": ""}, "item_id must have"),
        (CLICK | {"item_id": "\ud800"}, "item_id cannot be"),
        (CLICK | {"itemId": 7}, "unknown key 'itemId'"),
        (SEEN | {"features": {"a": {"b": 1}}}, "flat list"),
        (SEEN | {"features": {"\ud800": 1}}, "features cannot be"),
        (SEEN | {"features": [1]}, "features cannot be"),
        (SEEN | {"features": {"click": 1}}, "a feature is named 'click'"),
        (SEEN | {"features": {"a": "x" * 600_000}}, "the limit is"),
    ],
)
def test_a_bad_record_has_its_reason(fields, cause):
    with pytest.raises(Unreadable, match=cause):
        read_event(OPTIONS, "kind" in fields, json.dumps(fields).encode())


@given(st.binary(max_size=40) | st.just(b'{"a":' * 9000), st.booleans(), st.integers(0, 60))
def test_garbage_is_unreadable_and_nothing_worse(noise, is_action, kept):
    whole = encode(
        Action("r", "i", START, "click") if is_action else Features("r", "i", START, (("a", "b"),))
    )
    try:
        assert read_event(OPTIONS, is_action, whole[:kept] + noise).request_id
    except Unreadable as error:
        assert str(error).encode()


def test_the_logger_writes_through_sasl_and_tls(broker, new_topic, monkeypatch, capfd):
    features, actions = new_topic(), new_topic()
    for key, value in broker.secure.items():
        monkeypatch.setenv(key, value)
    with EventLogger(features=features, actions=actions) as logger:
        logger.log_features(1, np.int64(7), {"tags": np.array([1, 2]), "price": 0.5}, time=1.7e9)
        logger.log_action("1", "7", "click")
        with pytest.raises(ValueError, match="future"):
            logger.log_action("1", "7", "click", time=START)
    seen = read_event(OPTIONS, False, *consume(features))
    click = read_event(OPTIONS, True, *consume(actions))
    assert (seen.request_id, seen.item_id, seen.time_ms) == (click.request_id, "7", START)
    assert texts(seen) == {"tags": [b"1", b"2"], "price": [b"0.5"]}
    assert click.time_ms == pytest.approx(time.time() * 1000, abs=600_000)

    monkeypatch.setenv("MONOLITH_KAFKA_PASSWORD", f"{PASSWORD}?")
    with pytest.raises(StreamError, match="Authentication failed") as refusal:
        EventLogger(features=features, actions=actions)
    assert PASSWORD not in f"{refusal.value} {Kafka()} {capfd.readouterr()}"


def test_a_password_with_no_username_is_pointed_out(monkeypatch):
    monkeypatch.setenv("MONOLITH_KAFKA_PASSWORD", PASSWORD)
    with pytest.warns(UserWarning, match="no MONOLITH_KAFKA_USERNAME"):
        assert Kafka().login() is None


def test_with_no_broker_the_logger_drops_and_counts():
    logger = EventLogger(f"127.0.0.1:{free_port()}", check=False)
    for number in range(200):  # 100 MB, of which it holds 64 MiB.
        logger.log_features(number, 1, {"text": "x" * 500_000})
    assert 50 < logger.dropped < 100
    logger.close(timeout=0)
    assert logger.dropped == 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"sasl.password: {PASSWORD}", "line 1: a setting is KEY=VALUE"),
        ("\nisolation.level=read_uncommitted", "must choose Kafka's isolation.level"),
        ("group.id=ours", "set MONOLITH_KAFKA_GROUP"),
        (f"sasl.pasword={PASSWORD}", 'No such configuration property: "sasl.pasword"'),
    ],
)
def test_a_wrong_setting_is_refused_without_its_value(tmp_path, text, cause):
    (file := tmp_path / "kafka.properties").write_text(text)
    with pytest.raises(StreamError, match=cause) as refusal:
        EventLogger(Kafka(f"127.0.0.1:{free_port()}", settings_file=str(file)), check=False)
    assert PASSWORD not in str(refusal.value)


def test_a_logger_that_finds_no_token_for_its_next_producer_drops_and_counts(tmp_path):
    (file := tmp_path / "token").write_text("e30.eyJleHAiOiA0MTAyNDQ0ODAwfQ.e30")
    logger = EventLogger(Kafka(f"127.0.0.1:{free_port()}", token_file=str(file)), check=False)
    logger._producer._give_up("a fatal error")
    logger._producer._renew_at = 0
    file.unlink()
    logger.log_action("r", 1, "click")
    assert logger.dropped == 1
    assert "No such file" in logger._producer._fault
