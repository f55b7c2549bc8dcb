"""What stands in for Kafka and Flink on one machine: an event log, and a joiner, on SQLite."""
