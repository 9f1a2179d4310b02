"""What must hold of the queue's records between any two scripts."""

from collections import Counter

from treeyard_queue import limits
from treeyard_queue.roster import AgentLimits
from treeyard_queue.task import ENDED, STATES

REPOS = ("app", "docs", "site")
AGENTS = {"free": AgentLimits(), "scarce": AgentLimits(max_concurrent=1)}


def check_no_silent_wait(client, found):
    """A task that waits is about to be taken, or has a reason. `status` shows each reason that is a fault."""
    status = client.status()
    shown = {blocker.code for blocker in status.blockers}
    for task in (task for state in ("queued", "merging", "review") for task in client.list(state)):
        record = found[f"task:{task.id}"]
        if task.reason is None and "presenting" in record:
            continue
        if task.reason is None:
            assert task.state == "merging" or ("lane" in record and status.slots.in_use < status.slots.limit)
            assert not (status.sweep_paused if task.state == "merging" else status.paused)
            assert (
                task.state == "merging"
                or task.no_agent
                or f"agent {task.agent}" not in {each.subject for each in status.blockers}
            )
        elif task.reason.resumes_at or task.reason.code != record.get("code"):
            usual = ("waiting_for", "conflict", *["no_slot"] * (status.slots.limit > 0))
            assert task.reason.code in (*usual, *shown), (task.reason, status.blockers)


def check_indexes(found, tasks):
    def having(*states, **fields):
        return {n for n, t in tasks.items() if t["state"] in states and fields.items() <= t.items()}

    counted = Counter({name: int(amount) for name, amount in found["counts"].items()})
    assert counted == Counter(f"{task['repo']}|{task['state']}" for task in tasks.values())
    assert found["all"].keys() == tasks.keys()
    assert {name[5:] for name in found if name.startswith("said:")} <= tasks.keys()
    assert found["ended"].keys() == having(*ENDED)
    assert all("pull_url" in tasks[name] for name in having("proposed"))
    for state in STATES:
        assert found[f"state:{state}"].keys() == having(state)
    for repo in REPOS:
        assert found[f"merging:{repo}"].keys() == having("merging", repo=repo) - having(
            "merging", presenting="1"
        )
        with_poller = having("proposed", repo=repo) | having(*STATES, repo=repo, presenting="1")
        assert with_poller <= set(found[f"pulls:{repo}"]) & having("proposed", "merging")
        assert set(found[f"open-pushes:{repo}"]) <= found[f"pushes:{repo}"].keys()
        assert set(found[f"resolving:{repo}"].values()) <= having("queued", "running", "merging")

    lingering = [entry.split()[0] for entry in found["leases"] if " " in entry]
    assert {entry for entry in found["leases"] if " " not in entry} == having("running")
    assert {name for name, task in tasks.items() if "token" in task} == having("running")
    for agent in (*AGENTS, limits.NO_AGENT):
        seated = len(having("running", seat=agent)) + lingering.count(agent)
        assert int(found["running"].get(agent, 0)) == seated


def check_lines(found, tasks, outcomes):
    """Each queued task is in one line, or waits for a task that can still land."""
    lanes = {name[6:]: members for name, members in found.items() if name.startswith("ready:")}
    ready = [name for members in lanes.values() for name in members]
    assert set(found["lanes"]) == lanes.keys()
    assert found["pinned"].keys() <= found["ready-since"].keys() == set(ready)
    waiting = [name for name, task in tasks.items() if task["state"] == "queued" and found[f"needs:{name}"]]
    for name in [] if found.get("backlog") else waiting:
        assert not {outcomes[need]["state"] for need in found[f"needs:{name}"]} & {
            "landed",
            "done",
            "failed",
            "cancelled",
        }
    for name, task in tasks.items():
        if task.get("code") == "dependency_failed" and not found.get("backlog"):
            assert {outcomes[need]["state"] for need in found[f"needs:{name}"]} & {"failed", "cancelled"}
    contending = [name for repo in REPOS for name in found[f"contending:{repo}"]]
    assert sorted([*ready, *waiting, *contending, *found["delayed"]]) == sorted(found["state:queued"])
    for repo in REPOS:
        assert found[f"red-waiters:{repo}"].keys() <= found["delayed"].keys()
