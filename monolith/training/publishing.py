"""Delta sync from a trainer that works alone."""

import contextlib
from collections.abc import Iterator

from monolith.learner.learner import Learner
from monolith_base.network import Network, Server
from monolith_ps.client.local_store import LocalStore
from monolith_ps.control.files import ControlWatch
from monolith_ps.control.records import Trainers
from monolith_ps.snapshot.cursors import SnapshotCursors
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync.delta_sender import MAX_REPLICAS, DeltaSender
from monolith_ps.sync.options import SyncOptions
from monolith_ps.sync.publisher import Publisher


@contextlib.contextmanager
def sending(learner: Learner) -> Iterator[tuple[DeltaSender, str]]:
    """A sender of the learner's rows, and its address on loopback."""
    assert learner.store.tables, "shards send their own rows"
    sender = DeltaSender(learner.store.tables)
    server = Server(Network(), 0, sender.service, MAX_REPLICAS + 2)
    try:
        server.set_ready(True)
        yield sender, server.address
    finally:
        sender.close()
        server.drain()


@contextlib.contextmanager
def publishing(learner: Learner, options: SyncOptions, watch: ControlWatch) -> Iterator[None]:
    store, latest = learner.store, Snapshot.latest(watch.now.directory)
    assert isinstance(store, LocalStore)
    with sending(learner) as (sender, address):
        store.cursors = SnapshotCursors(store.tables)
        if latest and latest.state.step == learner.state.step:
            store.cursors.note_loaded(latest.number)
        sender.cursor_of_snapshot = store.cursors.of
        watch.now.set_trainers(Trainers(addresses=[address]))
        try:
            rollbacks = learner.state.rollbacks
            with Publisher(sender, lambda _: learner.weights(), options, watch, rollbacks):
                yield
        finally:
            store.cursors = None
            watch.now.set_trainers(None)
