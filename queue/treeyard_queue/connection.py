"""How Redis is reached, and what is said when it cannot be."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.exceptions
import redis.retry
from redis.backoff import ConstantBackoff

from treeyard_queue.errors import InvalidInput, RedisUnreachable
from treeyard_queue.sentinel import Sentinels
from treeyard_queue.sentinel_url import SentinelUrl

RETRIES = 3
"""Immediate tries after a broken connection. Every request is safe to send twice."""
BACKOFF = 0.2
TIMEOUT = 20
MAX_CONNECTIONS = 10_000
"""Each blocked `wait` holds one, and redis-py's default of 100 would fail the next."""

_CANNOT_SERVE = ("BUSY", "MISCONF", "OOM", "NOPERM", "NOREPLICAS", "No space left")
_DEMOTED = ("READONLY", "UNBLOCKED", "MASTERDOWN")
_GONE = (redis.exceptions.ConnectionError, redis.exceptions.TimeoutError)
_REPLICA = "It is a replica, not the primary."


def sentinels_of(url: str) -> Sentinels | None:
    return Sentinels(parsed) if (parsed := SentinelUrl.parse(url)) else None


def open_client(url: str, sentinels: Sentinels | None, timeout: float, retries: int) -> redis.Redis:
    retry = redis.retry.Retry(ConstantBackoff(BACKOFF), retries)
    return redis.Redis.from_url(retry=retry, **_options(url, sentinels, timeout, redis, _FollowsPrimary))


def open_async_client(url: str, sentinels: Sentinels | None) -> redis.asyncio.Redis:
    retry = redis.asyncio.retry.Retry(ConstantBackoff(BACKOFF), RETRIES)
    options = _options(url, sentinels, TIMEOUT, redis.asyncio, _AsyncFollowsPrimary)
    return redis.asyncio.Redis.from_url(retry=retry, **options)


def _options(
    url: str, sentinels: Sentinels | None, timeout: float, library: Any, mixin: type
) -> dict[str, Any]:
    if sentinels:
        # Each connection replaces this address with the primary's.
        url = sentinels.url.of_server(sentinels.url.sentinels[0])
    bases = {
        "redis": library.Connection,
        "rediss": library.SSLConnection,
        "unix": library.UnixDomainSocketConnection,
    }
    if not (base := bases.get(url.partition("://")[0])):
        message = (
            "redis_url must start with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://."
        )
        raise InvalidInput("invalid_config", message)
    try:
        urlsplit(url).port  # noqa: B018
    except ValueError as error:
        raise InvalidInput(
            "invalid_config",
            "redis_url is not a valid URL. Percent-encode any '/', '?' or '#' in its password.",
        ) from error
    return {
        "url": url,
        "connection_class": type(base.__name__, (mixin, base), {"sentinels": sentinels}),
        "socket_timeout": timeout,
        "socket_connect_timeout": min(timeout, 3),
        "max_connections": MAX_CONNECTIONS,
        "protocol": 2,
    }


def _says_demoted(error: Exception) -> bool:
    """Redis 6 puts a script's error in the middle of a message of its own."""
    kinds = (redis.exceptions.ReadOnlyError, redis.exceptions.MasterDownError)
    return isinstance(error, kinds) or any(word in str(error) for word in _DEMOTED)


@contextmanager
def _expecting_primary(sentinels: Sentinels | None) -> Iterator[None]:
    try:
        yield
    except _GONE:
        if sentinels:
            sentinels.doubt()
        raise


class _FollowsPrimary(redis.connection.AbstractConnection):
    """A primary that is made a replica keeps its connections. This one breaks, so the address is looked up again."""

    sentinels: Sentinels | None
    host: str
    port: int
    disconnect: Callable[..., None]

    def connect_check_health(self, *args: Any, **kwargs: Any) -> None:
        if self.sentinels:
            primary = self.sentinels.recent_primary() or self.sentinels.primary()
            if primary != (self.host, self.port):
                self.disconnect()
                self.host, self.port = primary
        with _expecting_primary(self.sentinels):
            super().connect_check_health(*args, **kwargs)

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)
        except redis.exceptions.ResponseError as error:
            if not _says_demoted(error):
                raise
            if self.sentinels:
                self.sentinels.doubt()
            self.disconnect()
            raise redis.exceptions.ConnectionError(_REPLICA) from error


class _AsyncFollowsPrimary(redis.asyncio.connection.AbstractConnection):
    sentinels: Sentinels | None
    host: str
    port: int

    async def connect_check_health(self, *args: Any, **kwargs: Any) -> None:
        if self.sentinels:
            primary = self.sentinels.recent_primary() or await asyncio.to_thread(self.sentinels.primary)
            if primary != (self.host, self.port):
                await self.disconnect(nowait=True)
                self.host, self.port = primary
        with _expecting_primary(self.sentinels):
            await super().connect_check_health(*args, **kwargs)

    async def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().read_response(*args, **kwargs)
        except redis.exceptions.ResponseError as error:
            if not _says_demoted(error):
                raise
            if self.sentinels:
                self.sentinels.doubt()
            await self.disconnect(nowait=True)
            raise redis.exceptions.ConnectionError(_REPLICA) from error


def address(url: str) -> str:
    """A URL less its credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (redis.exceptions.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        message = f"Redis at {address(url)} refused us: {error} Check the user and password in redis_url."
        raise RedisUnreachable("redis_refused", message) from error
    except (*_GONE, OSError) as error:
        message = (
            f"Cannot reach Redis at {address(url)}: {error} The request may or may not have taken effect."
        )
        raise RedisUnreachable("redis_unreachable", message) from error
    except redis.exceptions.ResponseError as error:
        if not isinstance(error, redis.exceptions.OutOfMemoryError) and not any(
            word in str(error) for word in _CANNOT_SERVE
        ):
            raise
        raise RedisUnreachable(
            "redis_unreachable", f"Redis at {address(url)} cannot serve: {error}"
        ) from error
