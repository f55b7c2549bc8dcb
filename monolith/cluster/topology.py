"""Which role this process has, and where the others are."""

import dataclasses
import os

import pydantic

from monolith_base.errors import InputError
from monolith_base.network import Network, is_loopback, split_address
from monolith_ops.table_spec import SLICES


class _Task(pydantic.BaseModel):
    type: str
    index: pydantic.NonNegativeInt = 0


class _TfConfig(pydantic.BaseModel):
    cluster: dict[str, list[str]]
    task: _Task


@dataclasses.dataclass(frozen=True)
class Topology:
    """Worker 0 is the chief."""

    role: str
    index: int
    shards: list[str]
    workers: list[str]
    network: Network = dataclasses.field(default_factory=Network)
    # This role's machine, where addresses do not tell, as in Kubernetes.
    node: str = dataclasses.field(default_factory=lambda: os.environ.get("MONOLITH_NODE", ""))

    def __post_init__(self) -> None:
        if not (1 <= len(self.shards) <= SLICES and self.workers):
            raise InputError(f"a cluster has from 1 to {SLICES} shards, and at least one worker")
        if self.index >= len(self._peers):
            raise InputError(f"there is no {self.role} {self.index} among {len(self._peers)}")
        addresses = self.shards + self.workers
        for address in addresses:
            self.network.permit(split_address(address)[0], f"to reach {address}")
            if addresses.count(address) > 1:
                raise InputError(f"two roles have the address {address}")
        if self.network.bind == Network.bind and not is_loopback(split_address(self.address)[0]):
            raise InputError(
                f"others expect this {self.role} at {self.address}, but it would listen only on "
                f"{self.network.bind}; give --bind, such as 0.0.0.0"
            )

    @property
    def address(self) -> str:
        return self._peers[self.index]

    @property
    def port(self) -> int:
        return split_address(self.address)[1]

    def neighbours(self) -> list[int]:
        """The workers whose addresses have this one's host, itself included."""
        hosts = [split_address(address)[0] for address in self.workers]
        return [worker for worker, host in enumerate(hosts) if host == hosts[self.index]]

    def is_beside(self, shard: int) -> bool:
        return split_address(self.shards[shard])[0] == split_address(self.address)[0]

    @property
    def _peers(self) -> list[str]:
        return self.shards if self.role == "ps" else self.workers


def find_topology(
    role: str, index: int | None, shards: str | None, workers: str | None, network: Network
) -> Topology:
    """From the flags, which list addresses with commas, or else from TF_CONFIG."""
    if shards and workers:
        return Topology(role, index or 0, shards.split(","), workers.split(","), network)
    if shards or workers or "TF_CONFIG" not in os.environ:
        raise InputError("give both --ps-addresses and --worker-addresses, or set TF_CONFIG")
    try:
        config = _TfConfig.model_validate_json(os.environ["TF_CONFIG"])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"TF_CONFIG: {' '.join([*map(str, first['loc']), first['msg']])}"
        ) from None
    chiefs, task = config.cluster.get("chief", []) + config.cluster.get("master", []), config.task
    if task.type not in (["ps"] if role == "ps" else ["chief", "master", "worker"]):
        raise InputError(f"TF_CONFIG gives this process the task {task.type!r}, not {role!r}")
    if index is None:
        index = task.index + len(chiefs) if task.type == "worker" else task.index
    all_workers = chiefs + config.cluster.get("worker", [])
    return Topology(role, index, config.cluster.get("ps", []), all_workers, network)
