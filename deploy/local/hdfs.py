"""HDFS with WebHDFS: one NameNode, or a pair with high availability, and their DataNodes."""

import contextlib
import getpass
import shutil
from pathlib import Path
from typing import Self

import requests

from deploy.local.java_server import JavaServer, class_path
from deploy.local.ports import free_port, is_listening
from monolith_streaming import StreamError

_HDFS = "org.apache.hadoop.hdfs"
_NAME_NODE = "server.namenode.NameNode"
_JVM = (
    f"-Dlog4j.configuration={Path(__file__).with_name('log4j.properties').as_uri()}",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",  # For WebHDFS.
)


class LocalHdfs(contextlib.ExitStack):
    """It keeps its files in `folder`."""

    def __init__(self, folder: Path, port: int = 0, name_nodes: int = 1, data_nodes: int = 1):
        super().__init__()
        self.name_nodes: list[JavaServer] = []
        self._folder, self._data_nodes = folder.absolute(), data_nodes
        self._ports = [port or free_port(), *(free_port() for _ in range(1, name_nodes))]
        self.url = "webhdfs://" + ",".join(f"127.0.0.1:{port}" for port in self._ports)
        self._settings: dict[str, object] = {
            "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
            "hadoop.tmp.dir": self._folder,
            "hadoop.http.staticuser.user": getpass.getuser(),
            "dfs.replication": 1,
            "dfs.namenode.http-address": f"127.0.0.1:{self._ports[0]}",
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.safemode.min.datanodes": data_nodes,
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.datanode.address": "127.0.0.1:0",
            "dfs.datanode.http.address": "127.0.0.1:0",
            "dfs.datanode.ipc.address": "127.0.0.1:0",
        }
        if name_nodes > 1:
            self._settings |= self._high_availability()

    def __enter__(self) -> Self:
        if is_listening(port := self._ports[0]):
            raise StreamError(f"HDFS cannot start: port {port} is taken")
        for pages in ("hdfs", "datanode", "static"):  # Which it demands, and its jars lack.
            (self._folder / "classes" / "webapps" / pages).mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            if not self._own_folder("name", 0).exists():
                self._name_node(0, "-format").run_to_end()
                for number in range(1, len(self._ports)):
                    shutil.copytree(self._own_folder("name", 0), self._own_folder("name", number))
            self.name_nodes = [self._name_node(number) for number in range(len(self._ports))]
            for number in range(self._data_nodes):
                own = f"-Ddfs.datanode.data.dir={self._own_folder('data', number)}"
                self._java(f"datanode-{number}", "server.datanode.DataNode", own)
            self.name_nodes[-1].wait_until(lambda: all(map(_takes_writes, self._ports)))
            if len(self._ports) > 1:
                self.activate(0)
            on_failure.pop_all()
        return self

    def activate(self, number: int) -> None:
        """As a failover controller does, once the other NameNode is gone."""
        self.run_tool("DFSHAAdmin", "-transitionToActive", "--forceactive", f"nn{number}")

    def run_tool(self, name: str, *arguments: str) -> None:
        self._java("tools", f"tools.{name}", *arguments).run_to_end()

    def _high_availability(self) -> dict[str, object]:
        names = [f"nn{number}" for number in range(len(self._ports))]
        settings: dict[str, object] = {
            "fs.defaultFS": "hdfs://local",
            "dfs.nameservices": "local",
            "dfs.ha.namenodes.local": ",".join(names),
            "dfs.namenode.shared.edits.dir": (self._folder / "edits").as_uri(),
            "dfs.client.failover.proxy.provider.local": (
                f"{_HDFS}.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            "dfs.heartbeat.interval": 1,
        }
        for name, port in zip(names, self._ports, strict=True):
            settings[f"dfs.namenode.rpc-address.local.{name}"] = f"127.0.0.1:{free_port()}"
            settings[f"dfs.namenode.http-address.local.{name}"] = f"127.0.0.1:{port}"
        return settings

    def _own_folder(self, kind: str, number: int) -> Path:
        return self._folder / "dfs" / f"{kind}{number or ''}"

    def _name_node(self, number: int, *arguments: str) -> JavaServer:
        own = [f"-Ddfs.namenode.name.dir={self._own_folder('name', number)}"]
        own += [f"-Ddfs.ha.namenode.id=nn{number}"] if len(self._ports) > 1 else []
        return self._java(f"namenode-{number}", _NAME_NODE, *own, *arguments)

    def _java(self, name: str, main: str, *arguments: str) -> JavaServer:
        settings = [f"-D{key}={value}" for key, value in self._settings.items()]
        jars = f"{self._folder / 'classes'}:{class_path('hdfs')}"
        command = [*_JVM, "-cp", jars, f"{_HDFS}.{main}", *settings, *arguments]
        server = JavaServer(name, self._folder, command)
        self.callback(server.stop)
        return server


def _takes_writes(port: int) -> bool:
    query = {"qry": "Hadoop:service=NameNode,name=FSNamesystemState"}
    with contextlib.suppress(requests.RequestException):
        answer = requests.get(f"http://127.0.0.1:{port}/jmx", query, timeout=5).json()
        return any(bean["FSState"] == "Operational" for bean in answer["beans"])
    return False
