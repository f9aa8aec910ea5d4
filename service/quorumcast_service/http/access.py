"""Who may ask: holders of a key or, where there are no keys, programs on this machine."""

import hmac
import re
from collections.abc import Sequence

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quorumcast_service.http.problems import problem

PROBES = ("/healthz", "/readyz")
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)

_PROXY_HEADERS = (
    b"forwarded",
    b"x-forwarded-",
    b"via",
    b"x-real-ip",
    b"x-client-ip",
    b"true-client-ip",
    b"cf-connecting-ip",
)


class AccessGuard:
    """Middleware that refuses a request without the right to ask, before its body is read."""

    def __init__(self, app: ASGIApp, keys: Sequence[str]) -> None:
        self._app = app
        self._keys = [key.encode() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        path, headers = scope["path"], dict(scope["headers"])
        # The page's files hold no data, and must load for a user to type a key into.
        if path in PROBES or path == "/" or path.startswith("/static/"):
            return None
        return self._check_key(headers) if self._keys else _check_local(headers)

    def _check_key(self, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        known = any(hmac.compare_digest(given.strip(), key) for key in self._keys)
        if known and scheme.lower() == b"bearer":
            return None
        detail = "the API key is wrong" if given else "send `Authorization: Bearer KEY`"
        return problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})


def _check_local(headers: dict[bytes, bytes]) -> Response | None:
    """Refuse what may be DNS rebinding, a proxy's request, or one from another site's page."""
    host, site = headers.get(b"host", b""), headers.get(b"sec-fetch-site", b"none")
    own_origin = b"http://" + host
    if not _LOOPBACK_HOST.fullmatch(host):
        reason = "its Host is not localhost or a loopback address"
    elif any(name.startswith(_PROXY_HEADERS) for name in headers):
        reason = "a proxy has forwarded it"
    elif headers.get(b"origin", own_origin) != own_origin or site not in (b"none", b"same-origin"):
        reason = "its Origin is a page of another site"
    else:
        return None
    detail = f"this server has no API keys and refuses the request because {reason}"
    return problem(403, "forbidden", f"{detail}; set QUORUMCAST_API_KEYS to serve others")
