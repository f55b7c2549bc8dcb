import json
import os
import subprocess
import sys

import pytest

from tests.checkout import ROOT

PROGRAM = """
import json, sys, numpy as np, monolith
monolith.HashTable
from benchmarks.contender import resident_bytes
from monolith_features.schema import Schema
from monolith_ops.table_set import TableSet
from monolith_ps.sync.delta_sender import DeltaSender, Publication
from monolith_base.files import Location
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_base.network import Network, Server
from monolith_ps.snapshot.reader import Snapshot
from tests.ps.snapshots import write_snapshot
from monolith_serving.replica.follower import Follower, ReplicaSettings

table = monolith.Table(1024, optimizer=monolith.optimizers.SGD())
schema = Schema({"t": monolith.Feature()}, table)
ids = np.arange(1_080_000).reshape(-1, 5000)
def digest(tables):
    return [float(tables.read(part, [0, 5000]).sum()) for part in ids]

tables = TableSet(schema.tables)
for part in ids:
    tables.read_or_admit(part, [0, 5000])
digests, one_copy = [digest(tables)], resident_bytes()
folder = write_snapshot(Location(sys.argv[1]), {}, {"rows": tables.chunks}, keep=1)
del tables
tables = TableSet(schema.tables)
tables.load(Snapshot(folder).chunks("rows"))
digests.append(digest(tables))
extra = [resident_bytes(peak=True) - one_copy]
size = (folder / "rows").size()
folder.remove()

sender = DeltaSender(tables)
server = Server(Network(), 0, sender.service, 2)
follower = Follower(ReplicaSettings(trainers=[server.address]))
follower.wait_for(sender.publish(Publication(ModelIdentity("m", 1, "run", {"t": 1024}))).time)
follower.close()
server.drain()
replica = follower.replica
digests.append(digest(replica.tables))
extra.append(resident_bytes(peak=True) - one_copy - replica.tables.stats()["t"].bytes)
print(json.dumps([size, extra, digests]))
"""


@pytest.mark.large
@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 14 << 30,
    reason="two copies of the table need 14 GiB of memory",
)
def test_a_shard_of_over_4_gib_saves_loads_and_syncs_with_little_extra_memory(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], cwd=ROOT)
    size, extra, (made, loaded, synced) = json.loads(output)
    assert size > 4 << 30
    assert made == loaded == synced
    assert all(made)
    assert max(extra) < size / 10
