"""The peers' side of each workload, each written as fast as we know how."""
