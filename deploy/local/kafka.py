"""One Kafka broker, which is its own controller."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from confluent_kafka.admin import AdminClient, NewTopic

from deploy.local.java_server import JavaServer, class_path
from deploy.local.ports import free_port, is_listening
from monolith_streaming import Kafka, StreamError
from monolith_streaming.topic import Topic

_CLUSTER_ID = "bW9ub2xpdGgtbG9jYWwtMQ"
_ONE_SMALL_BROKER = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}


class LocalKafka:
    """It keeps its topics in `folder`, and finds more classes in its `classes`. Each of
    `secure_ports`, by its listener's name, speaks SASL over TLS as `settings` say."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        secure_ports: Mapping[str, int] | None = None,
        settings: Mapping[str, object] | None = None,
    ):
        self._folder, self._port = folder.absolute(), port or free_port()
        self.kafka = Kafka(f"127.0.0.1:{self._port}")
        controller = f"127.0.0.1:{free_port()}"
        ports = {"PLAINTEXT": self._port, **(secure_ports or {})}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        protocols = [f"{name}:SASL_SSL" for name in secure_ports or ()]
        protocols += "PLAINTEXT:PLAINTEXT", "CONTROLLER:PLAINTEXT"
        self.settings = _ONE_SMALL_BROKER | {
            "log.dirs": self._folder / "topics",
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "listener.security.protocol.map": ",".join(protocols),
            "advertised.listeners": listeners,
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if is_listening(self._port):
            raise StreamError(f"Kafka cannot start: port {self._port} is taken")
        self._folder.mkdir(parents=True, exist_ok=True)
        file = self._folder / "server.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
        if not (self._folder / "topics").exists():
            arguments = "format", "--cluster-id", _CLUSTER_ID, "--config", str(file)
            self._java("kafka.tools.StorageTool", *arguments).run_to_end()
        self._server = self._java("kafka.Kafka", str(file))
        try:
            self._server.wait_until(lambda: is_listening(self._port) and self._has_broker())
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._server.stop()

    def kill(self) -> None:
        self._server.kill()

    def create_topics(self, *names: str, partitions: int = 2) -> None:
        """Those that are not there yet."""
        admin = AdminClient(self.kafka.client_settings())
        present = admin.list_topics(timeout=30).topics
        if new := [NewTopic(name, partitions) for name in names if name not in present]:
            for created in admin.create_topics(new).values():
                created.result()
        self._server.wait_until(lambda: admin.list_topics(timeout=30).topics.keys() >= {*names})
        for name in names:
            with Topic(self.kafka, name) as topic:
                topic.ends()  # Which waits until each partition has its leader.

    def _has_broker(self) -> bool:
        return bool(AdminClient(self.kafka.client_settings()).list_topics(timeout=60).brokers)

    def _java(self, *arguments: str) -> JavaServer:
        classes = f"{self._folder / 'classes'}:{class_path('kafka')}"
        # Kafka reads the keys that check OAuth's tokens only from a place that is listed.
        keys = self.settings.get("sasl.oauthbearer.jwks.endpoint.url", "")
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"
        return JavaServer("kafka", self._folder, [allowed, "-cp", classes, *arguments])
