"""The parameter server: a shard, its service and client, snapshots and the delta sender."""
