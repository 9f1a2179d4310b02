"""Whether a Redis can be trusted with the queue."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import structlog

from treeyard.sandbox import redis_exposure
from treeyard.settings import Settings
from treeyard_queue.connection import reaching
from treeyard_queue.errors import InvalidInput, RedisUnreachable
from treeyard_queue.store import Store

_OLDEST = (6, 2)


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str
    fatal: bool = False
    """Workers refuse to start."""


def findings(settings: Settings, store: Store) -> list[Finding]:
    with reaching(store.url):
        store.redis.ping()
        found = _judge(_ask(store, "INFO") | _ask(store, "CONFIG GET", "appendfsync"))
    if (exposure := redis_exposure(settings)) and _lets_anyone_in(store.url):
        message = f"Redis needs no password, and tasks could reach it: {exposure}."
        fix = "Set `requirepass` or an ACL user in Redis, and put the password in redis_url."
        found.append(Finding("redis_exposed", message, fix, fatal=True))
    return found


def require_usable(settings: Settings, store: Store) -> None:
    """Refuse a Redis that cannot be used, and report one that could lose data."""
    for finding in findings(settings, store):
        if finding.fatal:
            raise InvalidInput(finding.code, f"{finding.message} {finding.fix}")
        structlog.get_logger().warning(finding.message, code=finding.code, fix=finding.fix)


def _ask(store: Store, *command: str) -> dict[str, Any]:
    """Hosted services and ACLs often forbid these commands."""
    try:
        return dict(store.redis.execute_command(*command))
    except redis.ResponseError:
        return {}


def _judge(facts: dict[str, Any]) -> list[Finding]:
    if "redis_version" not in facts:
        message = "Redis does not let this user run INFO, so its persistence and eviction are unchecked."
        return [Finding("redis_unchecked", message, "Add `+info` to the user's ACL.")]
    version = str(facts["redis_version"])
    checks = {
        Finding(
            "redis_too_old", f"Redis is version {version}.", "Use 6.2 or later, or Valkey.", fatal=True
        ): (tuple(map(int, version.split(".")[:2])) < _OLDEST),
        Finding("redis_cluster", "Redis runs as a cluster.", "Use a single primary.", fatal=True): (
            facts.get("cluster_enabled") == 1
        ),
        Finding(
            "redis_may_lose_data",
            "Redis keeps no append-only file, so a restart loses tasks.",
            "Set `appendonly yes`.",
        ): facts.get("aof_enabled") == 0,
        Finding(
            "redis_may_lose_data",
            f"Redis has `appendfsync {facts.get('appendfsync')}`, so a power cut loses its last writes.",
            "Set `appendfsync always`.",
        ): facts.get("aof_enabled") == 1 and facts.get("appendfsync", "always") != "always",
        Finding(
            "redis_may_evict",
            f"Redis has `maxmemory-policy {facts.get('maxmemory_policy')}`, so it may evict tasks.",
            "Set `maxmemory-policy noeviction`.",
        ): facts.get("maxmemory_policy", "noeviction") != "noeviction",
    }
    return [finding for finding, applies in checks.items() if applies]


def _lets_anyone_in(url: str) -> bool:
    parts = urlsplit(url)
    secret = ("username", "password", "ssl_certfile", "ssl_keyfile")
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] not in secret])
    stranger = Store(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl(), retries=0)
    try:
        stranger.command("EVAL", "return 1", 0)
    except RedisUnreachable:
        return False
    finally:
        stranger.close()
    return True
