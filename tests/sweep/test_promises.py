"""Random tasks and outside pushes, through real git, Redis and gates."""

import random

import pytest

from tests.support.repos import commit, git

KINDS = ["good", "good", "good", "bad", "conflicting", "conflicting", "left", "right"]
QUICK_SEED = 254
"""Its first six tasks include every kind, and two that conflict."""


def work(harness, task_id, round_number):
    """An agent that resolves its conflict, and gives up its half of a clash, but never mends a bad change."""
    kind = task_id.partition("-")[0]
    if kind == "conflicting":
        return {"list": f"{git(harness.origin, 'show', 'main:list')}\n{task_id}\n", task_id: ""}
    if kind in ("left", "right") and round_number == 1:
        return {f"pair.{kind}": "", task_id: ""}
    return {task_id: ""}


@pytest.mark.parametrize(
    ("seed", "tasks"),
    [(QUICK_SEED, 6), *(pytest.param(seed, 12, marks=pytest.mark.slow) for seed in range(9))],
)
def test_every_tip_was_gated_green_and_every_good_task_lands_once(make_harness, seed, tasks):
    chance = random.Random(seed)
    harness = make_harness(
        {"list": "start\n"},
        batch=chance.choice([1, 3, 64]),
        sweep_parallel=chance.choice([1, 2, 4]),
        merge=chance.choice(["squash", "no-ff"]),
    )
    git(harness.origin, "config", "core.logAllRefUpdates", "true")
    task_ids = [f"{chance.choice(KINDS)}-{number}" for number in range(tasks)]
    for task_id in task_ids:
        harness.fleet.add(task_id, priority=chance.randrange(2), max_rounds=2)
    outside = []

    for turn in range(100):
        while chance.random() < 0.9 and (claim := harness.fleet.claim()):
            harness.hand_over(claim, work(harness, claim.task.id, claim.task.round))
        if turn < 8 and chance.random() < 0.4:
            harness.start_from()
            outside.append(commit(harness.author, {f"outside-{turn}": ""}))
            harness.during_next_gate(
                f"git -C {harness.author} push -q {harness.origin} {outside[-1]}:main || true"
            )
        harness.sweep()
        if not harness.client.status().count("queued", "merging"):
            break

    good = sorted(task_id for task_id in task_ids if not task_id.startswith("bad"))
    assert sorted(harness.landed()) == good
    assert {task.id: task.state for task in harness.client.get_many(task_ids)} == {
        task_id: "landed" if task_id in good else "failed" for task_id in task_ids
    }
    tips = set(git(harness.origin, "reflog", "--format=%H", "main").split())
    assert harness.tip in tips
    assert tips <= {*outside, *(commit for commit, verdict in harness.gate_runs if verdict == "green")}
    assert tips <= set(git(harness.origin, "rev-list", "--first-parent", "main").split())
    listed = git(harness.origin, "show", "main:list").split()[1:]
    assert sorted(listed) == [task_id for task_id in good if task_id.startswith("conflicting")]
