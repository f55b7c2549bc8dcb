"""Two hosts on one machine: network namespaces with one link between them. It needs root."""

import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator


@dataclasses.dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @property
    def prefix(self) -> list[str]:
        """Runs a command on this host."""
        return ["ip", "netns", "exec", self.namespace]

    def set_link(self, state: str) -> None:
        _ip(f"-n {self.namespace} link set wire {state}")

    def link_bytes(self) -> int:
        """Both ways, as the kernel counts them."""
        counters = json.loads(_ip(f"-n {self.namespace} -json -stats link show wire"))[0]["stats64"]
        return counters["rx"]["bytes"] + counters["tx"]["bytes"]


def can_make_hosts() -> bool:
    return os.geteuid() == 0 and bool(shutil.which("ip"))


@contextlib.contextmanager
def two_hosts() -> Iterator[tuple[Host, Host]]:
    a, b = (Host(f"monolith-{uuid.uuid4().hex[:8]}", f"192.0.2.{n}") for n in (1, 2))
    with contextlib.ExitStack() as stack:
        for host in (a, b):
            _ip(f"netns add {host.namespace}")
            stack.callback(_ip, f"netns delete {host.namespace}")
        _ip(f"-n {a.namespace} link add wire type veth peer name wire netns {b.namespace}")
        for host in (a, b):
            _ip(f"-n {host.namespace} address add {host.address}/24 dev wire")
            _ip(f"-n {host.namespace} link set lo up")
            host.set_link("up")
        yield a, b


def _ip(arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments.split()], text=True)
