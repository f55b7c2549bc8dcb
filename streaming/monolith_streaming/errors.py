"""The errors that reach a user as one message."""


class StreamError(Exception):
    """A server, a topic or a setting is missing or wrong. The message names it."""


class Unreachable(StreamError):
    """No broker answers. Whoever has reached one before waits for it to come back."""


class AgedOut(StreamError):
    """Kafka has deleted records that were not read yet."""


class DiskFull(StreamError):
    """The local event log cannot be written."""


class KeyReused(StreamError):
    def __init__(self) -> None:
        super().__init__("this key came before with another body; give each request its own")
