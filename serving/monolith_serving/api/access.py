"""Who may make which REST call."""

import base64
import binascii
import contextlib
import hmac

import grpc
from aiohttp import web

from monolith_base.network import Network, Refusal, is_loopback

HEALTH, STATUS_PAGE = "/healthz", "/"


class Access:
    def __init__(self, network: Network, token: str | None):
        self._token = token.encode() if token else None
        self._is_on_loopback = is_loopback(network.bind)

    def require_token(self, request: web.Request) -> None:
        """If there is one."""
        if not self._token or request.path == HEALTH:
            return
        if not hmac.compare_digest(_given_token(request), self._token):
            cause = "the header Authorization must be `Bearer` and the token"
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, cause)

    def require_right_to_change(self, request: web.Request) -> None:
        if not (self._token or self._is_on_loopback):
            raise _forbidden("beyond loopback, events need a ranker that has a token")
        self.require_own_origin(request)

    def require_own_origin(self, request: web.Request) -> None:
        """A browser lets any page post to any address, but always names that page's origin."""
        if (origin := request.headers.get("Origin")) is None:
            return
        # Another site's name may be made to resolve to loopback, and its page is then "our own".
        is_our_name = self._token or is_loopback(request.url.host or "")
        if not (is_our_name and origin == f"{request.scheme}://{request.host}"):
            raise _forbidden("a page of another origin cannot post here; post from your server")


def _given_token(request: web.Request) -> bytes:
    """A browser can give it only as a password, which it then sends along with any page's calls.
    So that opens the status page alone."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme == "Basic" and request.path == STATUS_PAGE:
        with contextlib.suppress(binascii.Error, ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.encode(errors="replace") if scheme == "Bearer" else b""


def _forbidden(cause: str) -> Refusal:
    return Refusal(grpc.StatusCode.PERMISSION_DENIED, cause)
