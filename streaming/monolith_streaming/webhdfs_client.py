"""Calls to WebHDFS that find the active NameNode, with errors as OSErrors."""

import collections
import errno
import getpass
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import hdfs
import requests

from monolith_streaming.setting_files import read_text

T = TypeVar("T")

_TIMEOUTS = (5, 120)  # To connect, and to answer.
_AS_BYTES = {"Content-Type": "application/octet-stream"}  # An HttpFS gateway demands it.
_FAILOVER_SECONDS = 120
_PAUSE_SECONDS = 0.5
# With a token, the name of the first is only in the message of a SecurityException.
_NOT_ACTIVE = re.compile("StandbyException|RetriableException|SafeModeException")
_ERRORS = {
    "FileNotFoundException": errno.ENOENT,
    "AccessControlException": errno.EACCES,
    "SecurityException": errno.EACCES,
}


class NameNodes:
    def __init__(self, urls: Sequence[str], user: str | None):
        self._user = user or os.environ.get("HADOOP_USER_NAME")
        self._session = requests.Session()
        self._clients = [hdfs.Client(url, timeout=_TIMEOUTS, session=self._session) for url in urls]
        self._active = 0

    def ask(self, call: Callable[[Any], T]) -> T:
        """`call` takes a client of the `hdfs` package. While a NameNode answers that it is not
        active, a failover is under way, and this waits for it."""
        limit = time.monotonic() + _FAILOVER_SECONDS
        while True:
            self._session.params = self._identity()
            standby: Exception | None = None
            order = collections.deque(range(len(self._clients)))
            order.rotate(-self._active)
            for number in order:
                try:
                    result = call(self._clients[number])
                except hdfs.HdfsError as error:
                    if not _NOT_ACTIVE.search(f"{error.exception} {error}"):
                        raise self._translated(error) from None
                    standby = error
                except requests.RequestException as error:
                    failure = error
                else:
                    self._active = number
                    return result
            if not standby or time.monotonic() > limit:
                raise self._translated(standby or failure)
            time.sleep(_PAUSE_SECONDS)

    def upload(self, path: str, chunks: Iterable[bytes]) -> None:
        """In one request, since an erasure-coded file cannot be appended to. The client's own
        `write` would start over at another NameNode with the chunks half spent."""
        place = self.ask(lambda client: client._create(path, overwrite=True)).headers["location"]
        try:
            answer = requests.put(place, chunks, headers=_AS_BYTES, timeout=_TIMEOUTS)
        except requests.RequestException as error:
            raise self._translated(error) from None
        if not answer.ok:
            raise self._translated(hdfs.client._to_error(answer))

    def _identity(self) -> dict[str, str]:
        """Only a Kerberos login may renew a token, so its file is read anew each time."""
        file = os.environ.get("MONOLITH_HDFS_TOKEN_FILE")
        token = read_text(file).strip() if file else os.environ.get("MONOLITH_HDFS_TOKEN")
        return {"delegation": token} if token else {"user.name": self._user or _own_name()}

    def _translated(self, error: Exception) -> OSError:
        if not isinstance(error, hdfs.HdfsError):  # Its text would have the URL, with the token.
            return OSError(errno.EHOSTUNREACH, f"HDFS does not answer ({type(error).__name__})")
        cause = str(error).partition("\n")[0] if error.exception else "this is not WebHDFS"
        if token := self._identity().get("delegation"):
            cause = cause.replace(token, "...")
        return OSError(_ERRORS.get(error.exception, errno.EIO), cause)


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user id often has none.
        raise OSError(errno.EACCES, "this user has no name; set HADOOP_USER_NAME") from None
