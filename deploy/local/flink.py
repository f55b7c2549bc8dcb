"""A standalone Flink cluster of one job manager and one task manager, from PyFlink's own jars."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Self

from deploy.local.java_server import JavaServer
from deploy.local.ports import free_port
from monolith_streaming import StreamError
from monolith_streaming.flink.installation import flink_python
from monolith_streaming.flink.status import ask_flink

_RUNTIME = "org.apache.flink.runtime"
_MEMORY_MB = {
    "framework.heap.size": 128,
    "task.heap.size": 512,
    "framework.off-heap.size": 128,
    "task.off-heap.size": 128,
    "network.min": 64,
    "network.max": 64,
    "managed.size": 256,
    "jvm-metaspace.size": 256,
    "jvm-overhead.min": 192,
    "jvm-overhead.max": 192,
}


class LocalFlink(contextlib.ExitStack):
    def __init__(self, folder: Path, slots: int = 2):
        super().__init__()
        self._folder, port = folder.absolute(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._settings = {
            "rest.port": port,
            "jobmanager.rpc.address": "localhost",
            "jobmanager.rpc.port": free_port(),
            "rest.bind-address": "localhost",
            "metrics.fetcher.update-interval": 500,
            "taskmanager.numberOfTaskSlots": slots,
            "taskmanager.cpu.cores": slots,
            "io.tmp.dirs": self._folder,
            **{f"taskmanager.memory.{key}": f"{size}m" for key, size in _MEMORY_MB.items()},
        }

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        find = "import importlib.util as i; print(i.find_spec('pyflink').origin)"
        home = Path(subprocess.check_output([flink_python(), "-c", find], text=True)).parent
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            manager = self._java(home, "entrypoint.StandaloneSessionClusterEntrypoint")
            self._java(home, "taskexecutor.TaskManagerRunner")
            manager.wait_until(self._has_slots)
            on_failure.pop_all()
        return self

    def _has_slots(self) -> bool:
        with contextlib.suppress(StreamError):
            return bool(ask_flink(self.url, "overview")["slots-total"])
        return False

    def _java(self, home: Path, main: str) -> JavaServer:
        opened = ("lang", "util", "util.concurrent.atomic", "nio", "io", "net", "time")
        command = [
            *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in opened),
            f"-Dlog4j.configurationFile={home}/conf/log4j-console.properties",
            f"-Dlog.file={self._folder}/{main}.log",
            *(
                "-cp",
                f"{home}/lib/*:{home}/opt/*",
                f"{_RUNTIME}.{main}",
                f"--configDir={home}/conf",
            ),
            *(f"-D{key}={value}" for key, value in self._settings.items()),
        ]
        # A task manager's Python finds its packages by the first `python3` on the PATH.
        path = os.pathsep.join([str(flink_python().parent), *os.get_exec_path()])
        server = JavaServer(main.partition(".")[0], self._folder, command, {"PATH": path})
        self.callback(server.stop)
        return server
