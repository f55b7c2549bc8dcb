"""The cluster spec, which each role reads from its own copy of the job."""

from monolith.cluster.topology import Topology
from monolith.job.spec import Job
from monolith_base.settings import to_plain
from monolith_features.schema import Schema
from monolith_ops.id_mappings import FIRST_ID_MAPPING
from monolith_ps.protocol.cluster_spec import ClusterSpec
from monolith_ps.shard.optimizers import Adam, Optimizer, find_optimizer

# These change no result, so they may differ from role to role.
_FREE = ("pipeline_depth", "xla", "snapshot_every", "keep_snapshots", "bfloat16")


def cluster_spec_of(job: Job, topology: Topology, schema: Schema) -> ClusterSpec:
    train = {key: value for key, value in to_plain(job.train).items() if key not in _FREE}
    data = {key: value for key, value in to_plain(job.data).items() if key != "path"}
    sections = {
        name: to_plain(getattr(job, name)) for name in ("features", "label", "labels", "model")
    }
    if schema.id_mapping != FIRST_ID_MAPPING:  # So a role that knows only that one cannot join.
        sections["id mapping"] = schema.id_mapping
    return ClusterSpec(
        shards=len(topology.shards),
        workers=len(topology.workers),
        tables=schema.tables,
        seed=job.train.seed,
        synchronous=job.cluster.synchronous,
        max_lead=job.cluster.max_lead,
        wire=job.cluster.wire,
        job=sections | {"train": train, "data": data, "stream": job.stream and job.stream.topic},
    )


def optimizer_for_pieces(job: Job) -> Optimizer | None:
    """The job's, unless it needs Keras and the whole tower."""
    given = job.train.optimizer
    return find_optimizer(given.name, given.arguments) if given else Adam()
