"""Delta sync over real sockets."""

import keras
import numpy as np
import pytest

from monolith import Feature, Table
from monolith_features.schema import Schema
from monolith_ops.table_set import TableSet
from monolith_ps.delta_sender import DeltaSender
from monolith_ps.dense import DenseVariables
from monolith_ps.id_lists import IdList
from monolith_ps.store import Shard
from monolith_serving.follower import Follower
from monolith_serving.replica import Replica
from tests.ops.test_hash_table import SPECIAL_IDS
from tests.oracle.chunks import rows_of

SCHEMA = Schema({"t": Feature()}, Table(16, ttl=10))


def new_shard():
    dense = DenseVariables([keras.Variable([1.0, 2.0])], keras.optimizers.SGD(1.0))
    return Shard(TableSet(SCHEMA.tables), dense)


def train(shard, ids, now):
    request = IdList(np.array(ids, np.int64), [0, len(ids)], ())
    shard.tables.expire(now)
    rows = shard.pull(request, [now], ())
    shard.push(request, rows + 1, [np.ones(2, np.float32)], [1])


def is_copy(replica, shard):
    same_weights = (replica.weights[0].numpy() == shard.dense.weights()["tower.0"]).all()
    return same_weights and rows_of(replica.tables) == rows_of(shard.tables, with_slots=False)


def test_replicas_get_rows_removals_and_weights_and_then_only_changes():
    shard, replicas = new_shard(), [Replica(SCHEMA), Replica(SCHEMA)]
    with (
        DeltaSender(shard, "run") as sender,
        Follower(replicas[0], sender.address) as first,
        Follower(replicas[1], sender.address) as second,
    ):
        received = []
        for now, ids in (
            (0, [*SPECIAL_IDS, *range(70_000)]),
            (5, SPECIAL_IDS),
            (10, [5]),
            (15, []),
        ):
            train(shard, ids, now)
            sequence = sender.publish()
            first.wait_for(sequence)
            second.wait_for(sequence)
            assert all(is_copy(replica, shard) for replica in replicas)
            received.append(first.received_bytes)
    assert received[0] > 70_000 * 64
    assert received[1] - received[0] < 2000
    assert list(rows_of(replicas[0].tables)) == [("t", 5)]


def test_a_replica_goes_on_from_its_cursor_and_resyncs_with_a_new_incarnation():
    shard, replica = new_shard(), Replica(SCHEMA)

    def follow(sender, cursor):
        with Follower(replica, sender.address, cursor) as follower:
            follower.wait_for(sender.publish())
        return follower

    with DeltaSender(shard, "run") as sender:
        train(shard, range(5000), 0)
        cursor = follow(sender, None).cursor
        train(shard, [1], 1)
        follower = follow(sender, cursor)
        assert is_copy(replica, shard)
        assert follower.received_bytes < 2000
    train(shard := new_shard(), [-1], 0)
    with DeltaSender(shard, "run") as sender:
        follow(sender, follower.cursor)
    assert is_copy(replica, shard)
    with DeltaSender(shard, "other") as sender, pytest.raises(ConnectionError, match="another run"):
        follow(sender, follower.cursor)
