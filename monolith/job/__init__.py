"""The job file: a thin skin over the Python API."""
