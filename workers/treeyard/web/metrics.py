"""The fleet's metrics in Prometheus's text format. Every server shows the same values, the whole fleet's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from treeyard.disk.space import space_on
from treeyard.maintenance import DUTIES
from treeyard.settings import Settings
from treeyard_queue import Status
from treeyard_queue.limits import BUCKETS
from treeyard_queue.metrics import Metrics, Series
from treeyard_queue.reasons import Trait, codes_with
from treeyard_queue.status import Queue
from treeyard_queue.task import ENDED, STATES, Stage


@dataclass(frozen=True)
class MetricFamily:
    help: str
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values of each label that are shown from the start, since `increase()` misses a first sample."""

    def expected(self) -> Iterator[dict[str, str]]:
        for values in product(*self.labels.values()):
            yield dict(zip(self.labels, values, strict=True))


def repos_of(status: Status, settings: Settings) -> list[str]:
    return sorted({*status.tasks, *settings.repos}) or [""]


def counters(status: Status, settings: Settings) -> dict[str, MetricFamily]:
    repo = {"repo": repos_of(status, settings)}
    agent = {"agent": [*settings.agents]}
    duty = {"duty": [duty.name for duty in DUTIES]}
    gate = {"gate": [name for each in settings.repos.values() for name in each.gates | each.sweep_gates]}
    return {
        "tasks_enqueued": MetricFamily("Contracts accepted as new tasks."),
        "tasks_finished": MetricFamily("Tasks that ended, by outcome.", repo | {"outcome": ENDED}),
        "task_failures": MetricFamily(
            "Tasks that ended as failed.", repo | {"reason": codes_with(Trait.ROUND | Trait.FAILS)}
        ),
        "rounds": MetricFamily("Turns that agents have taken.", repo | agent),
        "rounds_failed": MetricFamily(
            "Rounds whose work was refused.", repo | {"reason": codes_with(Trait.ROUND)}
        ),
        "waits": MetricFamily(
            "Times that a task gave up its slot to wait.", {"reason": codes_with(Trait.WAITS)}
        ),
        "retries": MetricFamily(
            "Stages tried again after a transient fault.", {"stage": (*get_args(Stage), "hand_over")}
        ),
        "lease_expiries": MetricFamily("Leases whose holder was lost.", {"cause": ("expired", "died")}),
        "gate_runs": MetricFamily(
            "Runs of one gate, in a task's workspace or the sweep's.",
            repo | gate | {"result": ("passed", "flaky", "failed")},
        ),
        "sweep_batches": MetricFamily("Stacks of candidates that the sweep has taken on.", repo),
        "sweep_gate_runs": MetricFamily(
            "Commits that the sweep gated.", repo | {"result": ("green", "red", "cancelled")}
        ),
        "sweep_landings": MetricFamily("Pushes that landed, published or proposed tasks.", repo),
        "sweep_returns": MetricFamily(
            "Candidates that the sweep sent back.", repo | {"reason": codes_with(Trait.RETURNS)}
        ),
        "seedings": MetricFamily(
            "Workspaces given their dependencies.",
            {"method": ("overlay", "reflink", "copy", "setup", "none")},
        ),
        "hosts_refused": MetricFamily(
            "Commands that the sandbox kept from a host.", repo | {"host": ("other",)}
        ),
        "agent_cost_usd": MetricFamily("What agents report having spent, in US dollars.", agent),
        "agent_input_tokens": MetricFamily("Tokens that agents report having read.", agent),
        "agent_output_tokens": MetricFamily("Tokens that agents report having written.", agent),
        "notifications": MetricFamily(
            "Tries at delivering a notification.",
            {"destination": [*settings.notify], "result": ("sent", "failed")},
        ),
        "pull_requests": MetricFamily("Pull requests that were opened.", repo),
        "review_rounds": MetricFamily("Rounds that reviews of pull requests led to.", repo),
        "forge_polls": MetricFamily(
            "Polls of a repo's forge, by what blocked them.",
            repo | {"result": ("done", "forge_denied", "forge_limited", "forge_unreachable")},
        ),
        "dedup_bytes": MetricFamily("Bytes that dedup has made shared."),
        "evicted_bytes": MetricFamily("Bytes of reconstructible folders that were evicted."),
        "maintenance_runs": MetricFamily(
            "Runs of maintenance duties.", duty | {"result": ("done", "failed")}
        ),
        "maintenance_seconds": MetricFamily("Time spent on maintenance duties.", duty),
        "maintenance_actions": MetricFamily("Things that maintenance duties deleted, mended or built.", duty),
        "maintenance_faults": MetricFamily("Things that maintenance duties could not do.", duty),
    }


def histograms(status: Status, settings: Settings) -> dict[str, MetricFamily]:
    return {
        "stage_duration_seconds": MetricFamily(
            "Time that a task spent in one stage, in the queue, in review or proposed.",
            {"stage": ("queued", *get_args(Stage), "review", "proposed")},
        ),
        "sweep_batch_size": MetricFamily("Tasks landed by one push.", {"repo": repos_of(status, settings)}),
    }


Samples = Iterable[tuple[dict[str, str], float]]
_EMPTY_BUCKETS = [(str(bound), 0.0) for bound in (*BUCKETS, "+Inf")]


def exposition(metrics: Metrics, settings: Settings) -> bytes:
    return generate_latest(_Fleet(metrics, settings))


@dataclass(frozen=True)
class _Fleet(Collector):
    metrics: Metrics
    settings: Settings

    def collect(self) -> Iterator[Metric]:
        status = self.metrics.status
        for name, (help_text, samples) in _gauges(status, self.settings).items():
            gauge = Metric(f"treeyard_{name}", help_text, "gauge")
            for labels, value in samples:
                gauge.add_sample(gauge.name, labels, value)
            yield gauge
        for counter, kept in _joined(counters(status, self.settings), self.metrics.counters, "counter"):
            for each in kept:
                counter.add_sample(f"{counter.name}_total", each.labels, each.value)
            yield counter
        declared = histograms(status, self.settings)
        for histogram, kept in _joined(declared, self.metrics.histograms, "histogram"):
            for each in kept:
                buckets = each.buckets or _EMPTY_BUCKETS
                for bound, count in buckets:
                    histogram.add_sample(f"{histogram.name}_bucket", each.labels | {"le": bound}, count)
                histogram.add_sample(f"{histogram.name}_count", each.labels, buckets[-1][1])
                histogram.add_sample(f"{histogram.name}_sum", each.labels, each.value)
            yield histogram


def _joined(
    declared: Mapping[str, MetricFamily], counted: Sequence[Series], kind: str
) -> Iterator[tuple[Metric, Iterable[Series]]]:
    """Each family with its series: those that Redis has, and zeros for the rest that are expected."""
    zeros = [Series(name, labels, 0) for name, family in declared.items() for labels in family.expected()]
    families: dict[str, dict[frozenset[tuple[str, str]], Series]] = defaultdict(dict)
    for each in (*zeros, *counted):
        families[each.name][frozenset(each.labels.items())] = each
    for name in {**declared, **families}:
        help_text = declared[name].help if name in declared else "Counted by a worker of another release."
        yield Metric(f"treeyard_{name}", help_text, kind), families[name].values()


def _gauges(status: Status, settings: Settings) -> dict[str, tuple[str, Samples]]:
    repos = repos_of(status, settings)
    serving = {q: [worker for worker in status.workers if q in worker.queues] for q in get_args(Queue)}
    disks = _disks(status, settings)
    reasons = {blocker.code for blocker in status.blockers}
    subjects = (blocker.subject.partition(" ") for blocker in status.blockers)
    failing = {name for kind, _, name in subjects if kind == "notify"}
    blocked = {repo for repo, sweep in status.sweeps.items() if sweep.blocked}
    return {
        "tasks": (
            "Tasks that Redis holds.",
            [({"repo": r, "state": s}, status.tasks.get(r, {}).get(s, 0)) for r in repos for s in STATES],
        ),
        "tasks_ready": ("Queued tasks that wait for no other task and no delay.", [({}, status.ready)]),
        "oldest_queued_age_seconds": (
            "How long the longest-waiting of the ready tasks has been ready.",
            [({}, status.oldest_queued_age)],
        ),
        "slots_in_use": ("Slots that tasks hold.", [({}, status.slots.in_use)]),
        "slots_limit": ("The fleet's cap on running tasks.", [({}, status.slots.limit)]),
        "workers": ("Live workers that serve a queue.", [({"queue": q}, len(w)) for q, w in serving.items()]),
        "workers_busy": (
            "Live workers that serve a queue and have a job, of whichever queue.",
            [({"queue": q}, sum(worker.busy for worker in w)) for q, w in serving.items()],
        ),
        "hosts": ("Hosts with a live worker.", [({}, sum(host.alive for host in status.hosts.values()))]),
        "paused": (
            "1 while an operator has paused a queue.",
            [({"queue": "tasks"}, status.paused), ({"queue": "sweep"}, status.sweep_paused)],
        ),
        "blocked": (
            "1 for each reason that `treeyard status` gives for what holds the fleet up.",
            [
                ({"reason": code}, code in reasons)
                for code in sorted({*reasons, *codes_with(Trait.NEEDS_PERSON)})
            ],
        ),
        "sweep_blocked": (
            "1 while something keeps a repo's sweep from landing.",
            [({"repo": repo}, repo in blocked) for repo in repos],
        ),
        "notify_failing": (
            "1 while a destination's notifications are not being delivered.",
            [({"destination": name}, name in failing) for name in sorted({*settings.notify, *failing})],
        ),
        "disk_free_bytes": (
            "Free space on the volume of a host's home.",
            [({"host": host}, free) for host, (free, _) in disks.items()],
        ),
        "disk_floor_bytes": (
            "Free space that a host must keep.",
            [({"host": host}, floor) for host, (_, floor) in disks.items()],
        ),
    }


def _disks(status: Status, settings: Settings) -> dict[str, tuple[int, int]]:
    """A host that has gone is left out, or its last reading would hold an alert for days."""
    live = {name: (h.disk_free or 0, h.disk_floor or 0) for name, h in status.hosts.items() if h.alive}
    if live:
        return live
    here = space_on(settings.state.path, settings.disk.floor)
    return {settings.state.host: (here.free, here.floor)}
