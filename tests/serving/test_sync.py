"""Delta sync over real sockets, from tables that the tests change by hand."""

import contextlib
import dataclasses
import random
import time

import grpc
import numpy as np
import pytest
from monolith_ps.sync_pb2 import FollowRequest
from monolith_ps.sync_pb2_grpc import SyncStub

from monolith import Table, initializers, optimizers
from monolith.cluster.launcher import reserved_port
from monolith_base.errors import ClusterError
from monolith_base.network import Network, Server
from monolith_ops.routing import owners
from monolith_ops.table_set import TableSet
from monolith_ops.table_spec import slices_of
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.sync.delta_sender import MAX_REPLICAS, DeltaSender, Publication
from monolith_serving.replica import delta_stream
from monolith_serving.replica.follower import Follower, ReplicaSettings
from tests.ops.test_hash_table import SPECIAL_IDS
from tests.oracle.chunks import rows_of
from tests.oracle.ids import slice_of
from tests.serving.waiting import eventually, meanwhile

DIM = 16
SPECS = {
    "t": Table(DIM, ttl=10, optimizer=optimizers.SGD(1.0), initializer=initializers.Constant())
}
MODEL = ModelIdentity("m", 1, "run", {"t": DIM})


class TrainingShard(contextlib.ExitStack):
    """All the weights of a row are equal, so half a row would show."""

    def __init__(self, index=0, count=1, model=MODEL):
        super().__init__()
        self.place, self.publication, self.saved, self.steps = (
            (index, count),
            Publication(model),
            [],
            0,
        )
        self.port = self.enter_context(reserved_port()).getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.start()
        self.callback(self.kill)

    def start(self):
        self.tables = TableSet(SPECS)
        self.tables.load(self.saved)
        self.sender = DeltaSender(self.tables, *self.place)
        self.listen()

    def listen(self):
        self.server = Server(Network(), self.port, self.sender.service, MAX_REPLICAS + 2)

    def kill(self):
        self.server.drain(0)

    def save(self):
        self.saved = list(self.tables.chunks(slices=slices_of(*self.place)))

    def train(self, ids, now=0, gradient=1.0):
        ids = np.array(ids, np.int64)
        ids = ids[owners(ids, self.place[1]) == self.place[0]]
        self.tables.expire(now)
        rows = self.tables.read_or_admit(ids, [0, len(ids)], time=[now])
        self.tables.update(ids, [0, len(ids)], np.full(rows.shape, gradient, np.float32))
        self.steps += 1

    def publish(self, with_dense=True):
        if with_dense:
            dense = named_tensors.encode({"tower.0": np.float32(self.steps)})
            self.publication = dataclasses.replace(self.publication, dense=dense)
        return self.sender.publish(self.publication).time


def follow(shards, index=0, count=1):
    trainers = [shard.address for shard in shards]
    return contextlib.closing(Follower(ReplicaSettings(index, count, trainers=trainers)))


def catch_up(follower, moment):
    eventually(lambda: follower.replica and follower.replica.wait_for(moment, 0.1))


def is_copy(follower, shards):
    replica = follower.replica
    trained = {k: v for s in shards for k, v in rows_of(s.tables, with_slots=False).items()}
    own = {key: row for key, row in trained.items() if slice_of(key[1]) in replica.slices}
    weights = [float(tensor) for tensor in replica.weights.arrays]
    return rows_of(replica.tables) == own and weights == [shards[0].steps] * (0 in replica.slices)


def test_replicas_get_rows_removals_and_weights_and_then_only_changes():
    steps = {0: [*SPECIAL_IDS, *range(70_000)], 5: SPECIAL_IDS, 10: [5], 15: []}
    with TrainingShard() as shard, follow([shard]) as first, follow([shard]) as second:
        assert not first.is_ready
        received = []
        for now, ids in steps.items():
            shard.train(ids, now)
            moment = shard.publish()
            for follower in (first, second):
                follower.wait_for(moment)
                assert is_copy(follower, [shard])
            received.append(first.streams[0].received_bytes)
    assert received[0] > 70_000 * 64
    assert received[1] - received[0] < 2000
    assert list(rows_of(first.replica.tables)) == [("t", 5)]


def test_weights_travel_only_when_they_are_published_anew():
    with TrainingShard() as shard, follow([shard]) as follower:
        follower.wait_for(shard.publish())
        before = follower.weights
        shard.train([1])
        follower.wait_for(shard.publish(with_dense=False))
        assert follower.weights is before
        assert len(rows_of(follower.replica.tables)) == 1


def test_a_replica_goes_on_from_its_cursor_and_resyncs_with_a_new_incarnation():
    with TrainingShard() as shard, follow([shard]) as follower:
        shard.train(range(5000))
        follower.wait_for(shard.publish())
        before = follower.streams[0].received_bytes
        shard.kill()
        for id_ in (1, 2, 3):
            shard.train([id_])
            moment = shard.publish()
        shard.listen()
        catch_up(follower, moment)
        assert is_copy(follower, [shard])
        assert follower.streams[0].received_bytes - before < 2000

        shard.kill()
        shard.start()
        shard.train([-1])
        catch_up(follower, shard.publish())
        assert list(rows_of(follower.replica.tables)) == [("t", -1)]


def test_a_replica_that_misses_a_message_catches_up_by_itself():
    with TrainingShard() as shard:
        whole, dropped = shard.sender.Follow, []

        def lossy(request, context):
            for delta in whole(request, context):
                if delta.HasField("rows") and shard.steps == 2 and not dropped:
                    dropped.append(delta)
                else:
                    yield delta

        shard.kill()
        shard.sender.Follow = lossy
        shard.listen()
        with follow([shard]) as follower:
            for ids in ([1, 2], [3]):
                shard.train(ids)
                catch_up(follower, shard.publish())
            assert dropped
            assert is_copy(follower, [shard])


def test_a_call_that_is_never_greeted_is_made_anew_on_another_connection(monkeypatch):
    monkeypatch.setattr(delta_stream, "_GREETING_SECONDS", 0.2)
    with TrainingShard() as shard:
        whole, peers = shard.sender.Follow, []

        def deaf_to_the_first_connection(request, context):
            peers.append(context.peer())
            if context.peer() == peers[0]:
                eventually(lambda: not context.is_active())
            else:
                yield from whole(request, context)

        shard.kill()
        shard.sender.Follow = deaf_to_the_first_connection
        shard.listen()
        with follow([shard]) as follower:
            shard.train([1])
            follower.wait_for(shard.publish())  # Which raises on any failure.
            assert is_copy(follower, [shard])


@pytest.mark.parametrize("other", [{"version": 2}, {"run": "other"}, {"dims": {"t": 4}}])
def test_a_replica_refuses_another_models_deltas(other):
    with TrainingShard() as shard, follow([shard]) as follower:
        shard.train([1])
        follower.wait_for(shard.publish())
        shard.kill()
        shard.start()
        shard.publication = Publication(dataclasses.replace(MODEL, **other))
        shard.train([2])
        shard.publish()
        eventually(lambda: "this replica holds m version 1" in (follower.streams[0].failure or ""))
        assert list(rows_of(follower.replica.tables)) == [("t", 1)]


def test_a_replica_takes_nothing_from_before_a_rollback_that_it_has_heard_of():
    with (
        TrainingShard(0, 2) as first,
        TrainingShard(1, 2) as late,
        follow([first, late]) as follower,
    ):
        first.publication = Publication(MODEL, rollbacks=1)
        first.publish()
        eventually(lambda: follower.streams[0].is_live)
        late.train(range(100))
        late.publish()
        eventually(lambda: follower.streams[1].failure == "it has yet to roll back")
        assert not rows_of(follower.replica.tables)


def test_trainers_in_the_wrong_order_are_refused():
    with TrainingShard(0, 2) as shard, follow([shard]) as follower:
        with pytest.raises(ClusterError, match="it is shard 0 of 2, not 0 of 1"):
            follower.wait_for(shard.publish())
        assert not follower.is_ready


def test_a_replica_that_stops_reading_delays_nobody_and_costs_bounded_memory():
    with TrainingShard() as shard, follow([shard]) as follower:
        channel = shard.enter_context(Network().connect(shard.address))
        shard.train(range(50_000))
        shard.publish()
        next(stuck := SyncStub(channel).Follow(FollowRequest(end_slice=256)))
        sizes = []
        for _ in range(60):
            shard.train(range(50_000))
            follower.wait_for(shard.publish())
            sizes.append(shard.tables.stats()["t"].bytes)
        assert stuck.is_active()
        assert max(sizes) < 1.3 * sizes[0]
        assert is_copy(follower, [shard])


def test_a_shard_feeds_only_so_many_replicas():
    with TrainingShard() as shard, Network().connect(shard.address) as channel:
        shard.publish()
        streams = [
            SyncStub(channel).Follow(FollowRequest(end_slice=1)) for _ in range(MAX_REPLICAS)
        ]
        assert all(next(stream).greeting.run == "run" for stream in streams)
        with pytest.raises(grpc.RpcError, match="at most 64"):
            next(SyncStub(channel).Follow(FollowRequest(end_slice=1)))


def test_a_slice_of_many_pages_reaches_a_replica_in_small_messages():
    ids = np.arange(8_000_000)
    ids = ids[owners(ids, 256) == 0]
    with TrainingShard() as shard, follow([shard]) as follower:
        shard.train(ids)
        assert max(map(len, shard.tables.chunks(size=256 << 10))) < 600 << 10
        follower.wait_for(shard.publish())
        assert is_copy(follower, [shard])


def test_the_snapshots_cursor_and_the_replicas_keep_each_others_changes():
    with TrainingShard() as shard, follow([shard]) as follower:
        shard.train(range(20_000))
        saved = shard.tables.seal()
        follower.wait_for(shard.publish())
        before = follower.streams[0].received_bytes
        for id_ in (1, 2, 3):
            shard.train([id_])
            shard.tables.seal(saved)
            follower.wait_for(shard.publish())
        assert sum(map(len, shard.tables.chunks(saved))) < 1000
        shard.train([4])
        shard.tables.seal(shard.tables.seal())
        follower.wait_for(shard.publish())
        assert follower.streams[0].received_bytes - before < 3000


@pytest.mark.parametrize("seed", range(3))
def test_three_shards_into_two_with_two_replicas_each_agree_after_random_faults(seed):
    chance, ids = random.Random(seed), np.arange(-20, 3000)
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(TrainingShard(index, 3)) for index in range(3)]

        def new_follower(number):
            return stack.enter_context(follow(shards, number // 2, 2))

        def sees_whole_rows():
            replica = random.choice(followers).replica
            rows = replica.tables.read(ids, [0, len(ids)]) if replica else np.zeros(DIM)
            return not np.ptp(rows.reshape(-1, DIM), axis=1).any()

        followers = list(map(new_follower, range(4)))
        with meanwhile(sees_whole_rows) as reads:
            for now in range(120):
                some, victim = chance.sample(ids.tolist(), 300), chance.choice(shards)
                for shard in shards:
                    shard.train(some, now, chance.random())
                    if chance.random() < 0.5:
                        shard.publish(
                            with_dense=chance.random() < 0.3 or not shard.publication.dense
                        )
                event = chance.choice(["save", "save", "restart", "cut", "replica", *[""] * 10])
                if event == "save":
                    victim.save()
                if event in ("restart", "cut"):
                    victim.kill()
                    victim.start() if event == "restart" else victim.listen()
                if event == "replica":
                    followers[number := chance.randrange(4)].close()
                    followers[number] = new_follower(number)
                time.sleep(0.02)
            moment = time.time()
            for shard in shards:
                shard.publish()
            for follower in followers:
                catch_up(follower, moment)
        assert all(reads)
        assert all(is_copy(follower, shards) for follower in followers)
        assert 0 < len(rows_of(followers[0].replica.tables)) < len(ids) / 2  # Some expired.
