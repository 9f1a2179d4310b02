"""Finding the primary through Redis Sentinel."""

import math
import time
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from treeyard_queue.sentinel_url import Address, SentinelUrl

_TIMEOUT = 1
_ASK_EVERY = 1
"""Sentinel leaves a replaced primary writable for some seconds, and what it takes then is lost."""
_ASK_AFTER_SILENCE = 10


class Sentinels:
    """Shared by a client's connections. It takes no lock, which a fork could inherit held."""

    def __init__(self, url: SentinelUrl) -> None:
        self.url = url
        self._clients = [
            redis.Redis.from_url(
                url.of_sentinel(address),
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
                retry=Retry(NoBackoff(), 0),
                protocol=2,
            )
            for address in url.sentinels
        ]
        self._first = 0
        self._primary: Address | None = None
        self._ask_at = -math.inf

    def recent_primary(self) -> Address | None:
        return self._primary if time.monotonic() < self._ask_at else None

    def primary(self) -> Address:
        """While no sentinel answers, the one that was last known."""
        self._ask_at = time.monotonic() + _ASK_EVERY
        try:
            host, port = self._ask("GET-MASTER-ADDR-BY-NAME")
            self._primary = host.decode(), int(port)
        except redis.RedisError:
            if not self._primary:
                raise
            self._ask_at = time.monotonic() + _ASK_AFTER_SILENCE
        return self._primary

    def replicas(self) -> list[Address]:
        found = (dict(zip(flat[::2], flat[1::2], strict=True)) for flat in self._ask("REPLICAS"))
        return [(replica[b"ip"].decode(), int(replica[b"port"])) for replica in found]

    def doubt(self) -> None:
        """The server that was named is no primary. The sentinel may be cut off from the others, so ask the next."""
        self._first += 1
        self._ask_at = -math.inf

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _ask(self, question: str) -> Any:
        said: Exception | str = ""
        for turn in range(self._first, self._first + len(self._clients)):
            try:
                answer = self._clients[turn % len(self._clients)].execute_command(
                    "SENTINEL", question, self.url.service
                )
            except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
                said = "One refused us. Check sentinel_password in redis_url."
            except redis.RedisError as error:
                said = said or error
            else:
                if answer is not None:
                    self._first = turn
                    return answer
                said = "One knows no service of that name."
        raise redis.ConnectionError(f'No sentinel says where "{self.url.service}" is. {said}')
