"""A Java process that is started, waited for and stopped."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from monolith_streaming.errors import StreamError

_JARS = Path(__file__).resolve().parents[2] / "build" / "jars"
ENDS_WITH_PARENT = ("setpriv", "--pdeathsig=TERM")  # Even if that ends by kill -9.
_START_SECONDS = 120
_STOP_SECONDS = 30
# A small heap and the quick compiler, since these servers share a laptop with the training.
_JVM = (
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
)


def class_path(name: str) -> str:
    if not any((_JARS / name).glob("*.jar")):
        raise StreamError(f"{_JARS / name} has no jars: run `make install-streaming`")
    return f"{_JARS / name}/*"


class JavaServer:
    def __init__(
        self,
        name: str,
        folder: Path,
        arguments: Sequence[str],
        environment: Mapping[str, str] | None = None,
    ):
        if not shutil.which("java"):
            raise StreamError(f"{name} needs Java 17, and there is no `java` on the PATH")
        self._name, self._log = name, folder / f"{name}.log"
        command = [*ENDS_WITH_PARENT, "java", *_JVM, *arguments]
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | dict(environment or {}),
                start_new_session=True,
            )

    def run_to_end(self) -> None:
        if self._process.wait(_START_SECONDS):
            raise self._failure()

    def wait_until(self, answers: Callable[[], object]) -> None:
        limit = time.monotonic() + _START_SECONDS
        while not answers():
            if self._process.poll() is not None or time.monotonic() > limit:
                raise self._failure()
            time.sleep(0.1)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _failure(self) -> StreamError:
        return StreamError(f"{self._name} did not start; see {self._log}")
