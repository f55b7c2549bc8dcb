"""Loopback ports for servers that are told theirs before they start."""

import contextlib
import itertools
import random
import socket

# Linux gives 32768 and up to whoever binds port 0 or connects, so one of those could be taken
# before its server starts, or while that is down. Each process has an order of its own.
_PORTS = range(15_000, 32_768)
_candidates = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    """It differs from those before it, though their servers may not listen yet."""
    for port in itertools.islice(_candidates, len(_PORTS)):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free on 127.0.0.1")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
