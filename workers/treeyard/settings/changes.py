"""Which changes to a config may take effect unasked.

A `git switch` or `git pull` can rewrite the file. So by itself a change may only tune the fleet, or tighten
a rule. Anything that is not listed here waits for the operator's `up` or `run`.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from treeyard.settings.rules import LandingRules
from treeyard.settings.schema import RepoSettings, Settings
from treeyard.settings.tokens import ROLES

Key = tuple[str, ...]

RESTART: tuple[Key, ...] = (("redis_url",), ("home",), ("http", "bind"))
"""These cannot change under running processes."""
_RULES = ("gates", "sweep_gates", "protected", "review", "land", "optional_filters")
_DESTINATION = ("url", "branch")


def _any(old: Any, new: Any) -> bool:
    return True


def _raised(old: float, new: float) -> bool:
    return new > old


def _lowered(old: float | None, new: float | None) -> bool:
    return new is not None and (old is None or new < old)


_HARMLESS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("workers", "max_concurrent", "max_queued", "drain_timeout"), _any),
    **dict.fromkeys(
        ("repos.sweep_parallel", "repos.setup_timeout", "disk.floor", "disk.dedup_min_size"), _any
    ),
    **dict.fromkeys(("agents.model", "agents.max_concurrent", "agents.stall_timeout"), _any),
    **dict.fromkeys(("keep_tasks", "keep_logs", "disk.idle_ttl", "disk.keep_failed"), _raised),
    **dict.fromkeys(("repos.batch", "agents.daily_budget_usd"), _lowered),
    "repos.forge.poll": _any,
    "repos.forge.merge": lambda old, new: not new,
    **dict.fromkeys(("sandbox.memory", "sandbox.disk", "sandbox.processes"), _lowered),
}


@dataclass(frozen=True)
class Changes:
    safe: tuple[Key, ...] = ()
    waiting: tuple[Key, ...] = ()
    held: frozenset[str] = frozenset()
    """Repos that must land nothing meanwhile, since the saved file asks for more, or sends changes elsewhere."""


def sort_changes(old: Settings, new: Settings) -> Changes:
    safe: list[Key] = []
    waiting: list[Key] = []
    held = {name for name in old.repos if name not in new.repos}
    for key, before, after in differences(old, new):
        if key[0] == "repos" and key[2:3] and key[2] in _RULES:
            repos = old.repos[key[1]], new.repos[key[1]]
            harmless = _only_tightens(*repos, sandboxed=old.sandbox.kind != "none")
            if not harmless and not LandingRules.of(repos[0]).covers(LandingRules.of(repos[1])):
                held.add(key[1])
        elif key[:2] == ("http", "tokens"):
            harmless = after is None or (key[3:] == ("role",) and ROLES.index(after) < ROLES.index(before))
        else:
            named = key[:1] + key[2:] if key[0] in ("repos", "agents") else key
            harmless = _HARMLESS.get(".".join(named), lambda *_: False)(before, after)
            if named == ("agents", "daily_budget_usd") and not old.agents[key[1]].reports_cost:
                harmless = False  # It is valid only with the new `kind`, which waits.
            if key[0] == "repos" and key[2:3] and key[2] in _DESTINATION:
                held.add(key[1])
            # Nothing is signed in the operator's name unasked, and nothing lands unsigned meanwhile.
            if key[0] == "repos" and key[2:3] == ("commit",) and after is True:
                held.add(key[1])
        (safe if harmless else waiting).append(key)
    return Changes(tuple(safe), tuple(waiting), frozenset(held))


def differences(old: Any, new: Any, key: Key = ()) -> Iterator[tuple[Key, Any, Any]]:
    """Each key whose value differs, with both values. A table of gates counts as one value."""
    if isinstance(old, BaseModel) and isinstance(new, BaseModel):
        for name in type(old).model_fields:
            yield from differences(getattr(old, name), getattr(new, name), (*key, name))
    elif key in (("repos",), ("agents",), ("http", "tokens")):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), (*key, name))
    elif old != new:
        yield key, old, new


def with_keys_of(base: dict[str, Any], source: dict[str, Any], keys: tuple[Key, ...]) -> dict[str, Any]:
    """One file's tables, with these keys as another file has them or lacks them."""
    merged = copy.deepcopy(base)
    for key in keys:
        into, taken = merged, source
        for part in key[:-1]:
            into, taken = into.setdefault(_spelling(into, part), {}), taken.get(_spelling(taken, part), {})
        into.pop(_spelling(into, key[-1]), None)
        if (name := _spelling(taken, key[-1])) in taken:
            into[name] = taken[name]
    return merged


def _only_tightens(old: RepoSettings, new: RepoSettings, *, sandboxed: bool) -> bool:
    before, after = old.gates | old.sweep_gates, new.gates | new.sweep_gates
    return (
        LandingRules.of(new).covers(LandingRules.of(old))
        # A first `checks` gate would send agents' code to CI, which is outside the sandbox.
        and (bool(old.checks_gates) or not new.checks_gates)
        and before.keys() <= after.keys()
        and all(after[name].retries <= gate.retries for name, gate in before.items())
        and all(after[name].timeout <= gate.timeout for name, gate in before.items())
        # With no sandbox a gate is a command on the host, and so is the hook that a first branch would run.
        and (sandboxed or after.keys() == before.keys())
        and (old.land == new.land or new.land not in ("branch", "pr"))
    )


def _spelling(table: dict[str, Any], name: str) -> str:
    """Keys may be written in any case, and with `-` for `_`."""
    return (
        name
        if name in table
        else next((key for key in table if key.strip().lower().replace("-", "_") == name), name)
    )
