"""Whether a Redis can be trusted with the queue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import structlog

from treeyard.sandbox import redis_exposure
from treeyard.settings import Settings
from treeyard_queue.connection import address, reaching
from treeyard_queue.errors import InvalidInput, RedisUnreachable
from treeyard_queue.limits import LOG_SHARE, TASK_SHARE
from treeyard_queue.store import Store
from treeyard_queue.units import format_size

_OLDEST = (6, 2)
_PROBES = {
    "Redis": (("EVAL", "return 1", "0"), "the password"),
    "Sentinel": (("SENTINEL", "MASTERS"), "`?sentinel_password=`"),
}


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str
    fatal: bool = False
    """Workers refuse to start."""
    blocks: bool = False
    """Workers start, but something does not work until a person acts."""


def findings(settings: Settings, store: Store) -> list[Finding]:
    with reaching(store.url):
        store.redis.ping()
        found = _judge(_ask(store, "INFO") | _ask(store, "CONFIG GET", "appendfsync"))
        found += _open_servers(settings, store)
    return found


def _open_servers(settings: Settings, store: Store) -> Iterator[Finding]:
    """A replica may become the primary, and whoever commands a sentinel can name any server as that."""
    servers = [("Redis", store.url)]
    if sentinels := store.sentinels:
        behind = (sentinels.primary(), *sentinels.replicas())
        servers = [("Redis", sentinels.url.of_server(each)) for each in behind]
        servers += [("Sentinel", sentinels.url.of_sentinel(each)) for each in sentinels.url.sentinels]
    for kind, url in servers:
        probe, option = _PROBES[kind]
        if (exposure := redis_exposure(settings, url)) and _lets_anyone_in(url, probe):
            message = f"{kind} at {address(url)} needs no password, and tasks could reach it: {exposure}."
            fix = f"Set `requirepass` or an ACL user in {kind}, and put {option} in redis_url."
            yield Finding("redis_exposed", message, fix, fatal=True)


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
        message = "Redis does not let this user run INFO, so its durability, eviction and memory could not be checked."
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
            "redis_unchecked",
            "Redis does not answer CONFIG GET, so its durability could not be checked.",
            "See for yourself that it has `appendonly yes` and `appendfsync always`.",
        ): facts.get("aof_enabled") != 0 and "appendfsync" not in facts,
        Finding(
            "redis_may_evict",
            f"Redis has `maxmemory-policy {facts.get('maxmemory_policy')}`, so it may evict tasks.",
            "Set `maxmemory-policy noeviction`.",
        ): facts.get("maxmemory_policy", "noeviction") != "noeviction",
    }
    return [finding for finding, applies in checks.items() if applies] + _judge_memory(facts)


def _judge_memory(facts: dict[str, Any]) -> list[Finding]:
    limit = facts.get("maxmemory", 0)
    used = facts.get("used_memory", 0) - facts.get("mem_not_counted_for_evict", 0)
    # Dropping logs holds it just under their share.
    if not limit or used < 0.9 * LOG_SHARE * limit:
        return []
    usage = f"Redis uses {format_size(used)} of its maxmemory of {format_size(limit)}."
    if used > TASK_SHARE * limit:
        message = f"{usage} New tasks are refused and logs are dropped. The tasks that it has go on."
        return [Finding("redis_full", message, "Raise maxmemory, or shorten keep_tasks.", blocks=True)]
    message = (
        f"{usage} Past {LOG_SHARE:.0%}, the oldest logs are dropped from it before keep_logs has passed."
    )
    return [Finding("redis_low_memory", message, "Raise maxmemory, or shorten keep_logs.")]


def _lets_anyone_in(url: str, probe: Sequence[str]) -> bool:
    parts = urlsplit(url)
    secret = ("username", "password", "ssl_certfile", "ssl_keyfile")
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] not in secret])
    stranger = Store(
        parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl(), timeout=2, retries=0
    )
    try:
        stranger.command(*probe)
    except RedisUnreachable:
        return False
    finally:
        stranger.close()
    return True
