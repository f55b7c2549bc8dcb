"""The parameter server: one shard, its snapshots and its delta sender."""
