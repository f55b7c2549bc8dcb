"""A backtest's serving side: a serving shard and a ranker's way to it, all on loopback."""

import contextlib

import numpy as np

from monolith.learner.learner import Learner
from monolith.training.publishing import sending
from monolith_base.network import Network
from monolith_features.stateful.schema import recommending
from monolith_ops.table_spec import Encoding
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.reader import TOWER, USER_TOWER
from monolith_ps.sync.delta_sender import Publication
from monolith_serving.ranker.remote_parameters import RemoteParameters
from monolith_serving.ranker.replica_pool import ReplicaPool
from monolith_serving.replica.follower import ReplicaSettings
from monolith_serving.replica.replica import Replica
from monolith_serving.retrieval.recommender import Recommender
from monolith_serving.retrieval.retriever import Retriever, score_by
from monolith_serving.roles.serving_shard import ServingShard
from monolith_serving.scoring.outputs import Outputs
from monolith_serving.scoring.scorer import Scorer
from monolith_serving.scoring.tower_graph import load_tower


class ServingCopy(contextlib.ExitStack):
    """It changes only in `sync`."""

    def __init__(self, learner: Learner, encoding: Encoding):
        super().__init__()
        self._learner = learner
        graphs = {name: load_tower(part) for name, part in learner.towers.export().items()}
        self._sender, address = self.enter_context(sending(learner))
        settings = ReplicaSettings(encoding=encoding, trainers=[address])
        shard = self.enter_context(ServingShard([], settings))
        (self._follower,) = shard.followers
        self._pool = ReplicaPool([shard.server.address], Network())
        self.callback(self._pool.close)
        self._parameters = parameters = RemoteParameters(learner.identity, self._pool)
        self.callback(parameters.close)

        def weights() -> list[np.ndarray]:
            return parameters.weights.arrays

        self.scorer = Scorer(learner.schema, parameters, graphs.get(TOWER), weights)
        if schema := recommending(learner.schema):
            outputs = Outputs(learner.description)
            score = score_by(learner.plan, self.scorer, outputs) if learner.tasks else None
            given = learner.attributes, graphs[USER_TOWER], weights, score
            self._retriever = Retriever(schema, *given)

    def recommender(self) -> Recommender:
        return self._retriever.over(self._parameters.read, self._parameters.nearest)

    @property
    def replica(self) -> Replica:
        assert self._follower.replica
        return self._follower.replica

    def sync(self) -> int:
        """Returns the bytes that it took."""
        (stream,), learner = self._follower.streams, self._learner
        before, dense = stream.received_bytes, named_tensors.encode(learner.weights())
        publication = self._sender.publish(Publication(learner.identity, dense=dense))
        self._follower.wait_for(publication.time)
        while self._parameters.weights.time < publication.time:
            self._pool.describe()
            self._parameters.fetch_weights()
        return stream.received_bytes - before
