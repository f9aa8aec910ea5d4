"""Kombu's Redis transport, made to verify certificates and to outlast a failover."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from kombu.transport import redis
from redis.exceptions import ResponseError


class RedisTransport(redis.Transport):
    """Kombu's transport, which also reconnects when a primary has become a replica."""

    # A primary that becomes a replica answers UNBLOCKED or READONLY. Connecting again cures that.
    connection_errors = (*redis.Transport.connection_errors, ResponseError)


def verifying(url: str) -> str:
    """A `rediss://` URL that asks for a valid certificate of its host, unless it says otherwise."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    given = dict(parse_qsl(parts.query))
    checked = given.setdefault("ssl_cert_reqs", "required").lower().endswith("required")
    given.setdefault("ssl_check_hostname", str(checked))
    return parts._replace(query=urlencode(given)).geturl()
