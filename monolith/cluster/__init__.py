"""Training across processes: the two roles, and a launcher that runs them on one machine."""
