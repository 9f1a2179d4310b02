"""The counters and histograms that the fleet keeps in Redis: what each means, and its labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import get_args

from treeyard.maintenance import DUTIES
from treeyard.settings import Settings
from treeyard_queue import Status
from treeyard_queue.reasons import Trait, codes_with
from treeyard_queue.task import ENDED, Stage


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
        "sweep_landings": MetricFamily("Pushes that landed or published tasks.", repo),
        "sweep_returns": MetricFamily(
            "Candidates that the sweep sent back.", repo | {"reason": codes_with(Trait.RETURNS)}
        ),
        "seedings": MetricFamily(
            "Workspaces given their dependencies.", {"method": ("overlay", "reflink", "setup", "none")}
        ),
        "agent_cost_usd": MetricFamily("What agents report having spent, in US dollars.", agent),
        "agent_input_tokens": MetricFamily("Tokens that agents report having read.", agent),
        "agent_output_tokens": MetricFamily("Tokens that agents report having written.", agent),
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
            "Time that a task spent in one stage, in the queue or in review.",
            {"stage": ("queued", *get_args(Stage), "review")},
        ),
        "sweep_batch_size": MetricFamily("Tasks landed by one push.", {"repo": repos_of(status, settings)}),
    }
