"""What hosts and workers tell the fleet about themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from treeyard_queue import limits
from treeyard_queue.claims import reason
from treeyard_queue.scripts import request
from treeyard_queue.status import Queue
from treeyard_queue.store import Store


@dataclass(frozen=True)
class AgentLimits:
    reports_cost: bool = False
    max_concurrent: int | None = None
    daily_budget_usd: float | None = None


@dataclass(frozen=True)
class Standing:
    """How a host stands with one repo. Each reason is a code and a message."""

    binding: str | None = None
    """The id of the binding that the host has confirmed."""
    demands: Sequence[str] = ()
    exceptions: Sequence[str] = ()
    mismatch: tuple[str, str] | None = None
    """Why it may do nothing with the repo."""
    held: tuple[str, str] | None = None
    """Why it may not land."""


@dataclass(frozen=True)
class Announcement:
    """The part of a host's config that the queue acts on."""

    repos: Sequence[str]
    agents: Mapping[str, AgentLimits]
    max_concurrent: int
    max_queued: int = limits.MAX_QUEUED
    keep_tasks: float = 30 * 86400
    keep_logs: float = 7 * 86400
    standings: Mapping[str, Standing] | None = None
    """For each of `repos`, and each former name of one."""
    notices: Sequence[tuple[str, str]] = ()
    """What the operator should know of this host, such as that its config is broken."""
    starting: bool = True
    default_repo: str | None = None
    default_agent: str | None = None
    notify: Sequence[str] = ()
    """The names of its destinations."""


@dataclass(frozen=True)
class PulseReply:
    announced: bool
    """Whether the fleet still goes by this host's announcement."""
    barred: Sequence[str]
    """Repos that this host may not sweep now."""
    announced_at: float = 0
    """When that announcement was made. It goes back if Redis does."""


@dataclass(frozen=True)
class Pulse:
    pid: int
    queues: Sequence[Queue]
    busy: bool = False
    blocked: Mapping[Queue, tuple[str, str]] = field(default_factory=dict)
    """The code and message of what keeps it from serving a queue."""
    disk_free: int = 0
    disk_floor: int = 0
    duties: Mapping[str, int] = field(default_factory=dict)
    """Seconds between runs of each maintenance duty. Those that are due are enqueued."""


@dataclass(frozen=True)
class Roster:
    store: Store
    host: str

    def announce(self, config: Announcement) -> None:
        agents = {name: {k: v for k, v in vars(agent).items() if v} for name, agent in config.agents.items()}
        catalog: dict[str, object] = {
            "repos": list(config.repos),
            "agents": agents,
            "notify": list(config.notify),
            "default_repo": config.default_repo or False,
            "default_agent": config.default_agent or False,
            "notices": [reason(*each) for each in config.notices],
        }
        if config.standings is not None:
            catalog["standings"] = {repo: _stated(own) for repo, own in config.standings.items()}
        rest = {name: value for name, value in vars(config).items() if name not in (*catalog, "standings")}
        asked = request("announce", host=self.host, catalog=catalog, **rest)
        while self.store.send(asked)["more"]:
            pass

    def pulse(self, name: str, pulse: Pulse) -> PulseReply:
        worker = {"host": self.host, "pid": pulse.pid, "queues": list(pulse.queues), "busy": pulse.busy}
        asked = request(
            "pulse",
            name=name,
            worker=worker | {"blocked": {queue: reason(*why) for queue, why in pulse.blocked.items()}},
            disk={"disk_free": str(pulse.disk_free), "disk_floor": str(pulse.disk_floor)},
            duties=dict(pulse.duties),
        )
        reply = self.store.send(asked)
        return PulseReply(reply["announced"], list(reply["barred"]), reply.get("announced_at", 0))

    def leave(self, name: str) -> None:
        self.store.send(request("pulse", name=name))

    def abandon(self, holder: str) -> None:
        """End the lease of a holder that is known to be dead, with all that it started."""
        self.store.send(request("abandon", holder=holder))

    def request_duty(self, duty: str) -> None:
        self.store.send(request("request_duty", host=self.host, duty=duty))

    def reconcile(self, *, force: bool = False) -> None:
        """Expire leases, wake delayed tasks and replace lost tickets, unless someone just has."""
        self.store.send(request("reconcile", force=force))


def _stated(own: Standing) -> dict[str, object]:
    reasons = {name: reason(*why) for name, why in (("mismatch", own.mismatch), ("held", own.held)) if why}
    return {name: value for name, value in vars(own).items() if value} | reasons
