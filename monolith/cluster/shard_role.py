"""`monolith ps`: one shard, from its start to the end of the job."""

import contextlib
import dataclasses
import functools
import logging
import threading
import time
from collections.abc import Iterator

from monolith.cluster.spec import cluster_spec_of, optimizer_for_pieces
from monolith.cluster.topology import Topology
from monolith.job.spec import Job
from monolith.learner.compatibility import require_same_model
from monolith.learner.defaults import Defaults
from monolith.warm_start.plan import WarmStartPlan
from monolith_base import telemetry
from monolith_base.errors import ClusterError
from monolith_base.files import Location
from monolith_base.network import Server
from monolith_features.stateful.schema import extended, extras_of
from monolith_ops.startup import load_tensorflow
from monolith_ops.table_spec import SLICES, slices_of
from monolith_ps.client.connections import HEARTBEAT_SECONDS, describe_missing
from monolith_ps.control.files import ControlWatch, RolledBack
from monolith_ps.control.records import Trainers
from monolith_ps.shard.hosted_tower import HostedTower
from monolith_ps.shard.optimizers import SGD
from monolith_ps.shard.service import ShardService
from monolith_ps.shard.tower_gatherer import TowerGatherer
from monolith_ps.shard.tower_piece import TowerPiece
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync.delta_sender import MAX_REPLICAS, DeltaSender
from monolith_ps.sync.publisher import Publisher
from monolith_serving.scoring.description import describe_schema

# How long it stays for workers that have yet to hear of the end, or of who is missing.
_LINGER_SECONDS = 10 * HEARTBEAT_SECONDS
_log = logging.getLogger("monolith")


class ShardRole:
    def __init__(self, job: Job, job_path: str, directory: str, topology: Topology):
        defaults = Defaults(Location(directory), job.warm_start)
        base = defaults.schema(job.all_features, job.tables)
        self._schema = extended(base, extras_of(job.recommend, job.tables), job.tasks)
        self.service = ShardService(
            cluster_spec_of(job, topology, self._schema),
            topology.index,
            _hosted_tower(job, job_path, topology.index),
            Location(directory),
            job.cluster.deadline,
            topology.node,
        )
        self._sender = DeltaSender(self.service.tables, topology.index, len(topology.shards))
        self._sender.cursor_of_snapshot = self.service.files.cursors.of
        self._job = job
        self._directory = Location(directory)
        self._topology = topology

    def run(self, stop: threading.Event) -> bool:
        """Returns True at the end of the job. If `stop` comes first, it drains and hands over.
        Raises `RolledBack` if the run is rolled back."""
        service, topology = self.service, self._topology
        # A worker has a step and a heartbeat under way, and may have left a call that still waits.
        threads = 3 * len(topology.workers) + 8
        services = service.service | (self._sender.service if self._job.sync else {})
        server = Server(topology.network, topology.port, services, threads + MAX_REPLICAS)
        try:
            self._restore()
            server.set_ready(True)
            _log.info("listening on %s", server.address)
            with ControlWatch(self._directory) as watch, self._publishing(watch):
                self._serve(stop, watch)
        finally:
            self._sender.close()
            server.drain()
        if service.registry.is_done:
            service.files.finish()
            _log.info("the job is done")
        elif service.registry.joined:
            service.files.hand_over()
            _log.info("drained, and saved its changes for its next start")
        return service.registry.is_done

    def _restore(self) -> None:
        schema = self._schema
        if snapshot := Snapshot.latest(self._directory):
            saved = snapshot.state.model  # Only workers know the attribute files.
            own = dataclasses.replace(describe_schema(schema), stateful=saved.schema.stateful)
            wanted = dataclasses.replace(saved, schema=own)
            require_same_model(snapshot, wanted)
            _log.info("restoring from %s", snapshot.folder)
        elif self._job.warm_start:
            slices = slices_of(self._topology.index, len(self._topology.shards))
            WarmStartPlan(self._job.warm_start, schema).load_rows(self.service.tables, slices)
        self.service.restore(snapshot)

    @contextlib.contextmanager
    def _publishing(self, watch: ControlWatch) -> Iterator[None]:
        service, topology, is_first = self.service, self._topology, self._topology.index == 0
        if not self._job.sync:
            yield
            return
        if is_first:
            has_tls = bool(topology.network.tls_ca)
            watch.now.set_trainers(Trainers(addresses=topology.shards, tls=has_tls))
        gatherer = TowerGatherer(service.tower, topology.shards[1:], topology.network)
        weights = gatherer.weights if is_first else lambda _: {}
        with Publisher(self._sender, weights, self._job.sync, watch, service.files.rollbacks):
            yield
        if is_first and service.registry.is_done:
            # The other shards may still be sending, and replicas get any rest from the snapshot.
            watch.now.set_trainers(None)

    def _serve(self, stop: threading.Event, watch: ControlWatch) -> None:
        registry, measured = self.service.registry, 0.0
        share = len(slices_of(self._topology.index, len(self._topology.shards))) / SLICES
        for name, spec in self._schema.tables.items():
            if spec.max_rows:
                telemetry.TABLE_MAX_ROWS.labels(name).set(spec.max_rows * share)
        while not registry.is_done and not stop.wait(0.05):
            if watch.now.rollbacks > self.service.files.rollbacks:
                raise RolledBack
            if missing := registry.missing():
                stop.wait(_LINGER_SECONDS)
                raise ClusterError(describe_missing(missing, self._job.cluster.deadline))
            if time.monotonic() - measured > 5:
                measured = time.monotonic()
                for name, table in self.service.tables.stats().items():
                    telemetry.TABLE_ROWS.labels(name).set(table.rows)
                    telemetry.TABLE_BYTES.labels(name).set(table.bytes)
        limit = time.monotonic() + _LINGER_SECONDS
        while not (registry.all_know_of_the_end or stop.wait(0.05) or time.monotonic() > limit):
            pass


def _hosted_tower(job: Job, job_path: str, index: int) -> HostedTower:
    if (optimizer := optimizer_for_pieces(job)) or index:  # Without one, only shard 0 gets a piece.
        return HostedTower(functools.partial(TowerPiece, optimizer=optimizer or SGD()))
    load_tensorflow()
    from monolith.job.assembly import build_optimizer
    from monolith_ps.shard.keras_tower import KerasTower

    return HostedTower(functools.partial(KerasTower, optimizer=build_optimizer(job, job_path)))
