"""Takes events over HTTP: for Kafka, or for the whole loop in one process."""
