"""Monolith's side of each workload."""
