"""Real Kafka, HDFS and S3 on loopback, each started at its first use."""

import itertools
import shutil
from pathlib import Path

import pytest

from deploy.local.hdfs import LocalHdfs
from deploy.local.kafka import LocalKafka
from deploy.local.ports import free_port
from monolith_streaming.flink.installation import flink_python
from tests.certificates import issue_certificates
from tests.checkout import ROOT, require
from tests.s3_server import BUCKET, PREFIX, S3Server

PASSWORD = 'se"cr\\et-9f31'
_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all that need a server, so that there is only one of it."""
    for item in items:
        if {"broker", "hdfs_cluster", "s3_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("servers"))
        if {"streaming_tools", "kubernetes", "s3_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.servers)


@pytest.fixture(scope="session")
def streaming_tools():
    is_there = shutil.which("java") and (ROOT / "build/jars").is_dir() and flink_python().exists()
    require(is_there, "it needs Java and `make install-streaming`")


@pytest.fixture(scope="session")
def broker(streaming_tools, tmp_path_factory):
    """`secure` has the environment that reaches its port for SASL over mutual TLS."""
    folder, port = tmp_path_factory.mktemp("kafka"), free_port()
    files = issue_certificates(folder / "tls", "127.0.0.1")
    keys = folder / "keys.pem"
    keys.write_text("".join(Path(files[part]).read_text() for part in ("tls_key", "tls_cert")))
    quoted = PASSWORD.replace("\\", "\\\\\\\\").replace('"', '\\\\"')  # For JAAS, in properties.
    settings = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="{quoted}";'
        ),
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files["tls_ca"],
    }
    secure = files | {"brokers": f"127.0.0.1:{port}", "username": "ann", "password": PASSWORD}
    with LocalKafka(folder, secure_ports={"SASL_SSL": port}, settings=settings) as running:
        running.secure = {f"MONOLITH_KAFKA_{key.upper()}": value for key, value in secure.items()}
        yield running


@pytest.fixture
def new_topic(broker, monkeypatch):
    monkeypatch.setenv("MONOLITH_KAFKA_BROKERS", broker.kafka.brokers)

    def create(partitions=1):
        broker.create_topics(name := f"topic-{next(_numbers)}", partitions=partitions)
        return name

    return create


@pytest.fixture(scope="session")
def hdfs_cluster(streaming_tools, tmp_path_factory):
    """With as many DataNodes as the smallest erasure code needs."""
    with LocalHdfs(tmp_path_factory.mktemp("hdfs"), name_nodes=2, data_nodes=2) as running:
        yield running


@pytest.fixture
def hdfs(hdfs_cluster):
    return f"{hdfs_cluster.url}/test-{next(_numbers)}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server() as running:
        running.start(tmp_path_factory.mktemp("s3"))
        yield running


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A folder of its own, under the only prefix that the environment's key has rights to."""
    for key, value in s3_server.environment.items():
        monkeypatch.setenv(key, value)
    return f"s3://{BUCKET}/{PREFIX}/test-{next(_numbers)}"
