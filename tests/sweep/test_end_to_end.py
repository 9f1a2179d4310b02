"""The sweep with real workers, agents and sandboxes."""

import signal

import psutil
import pytest

from tests.support.processes import descendants, matching, send
from tests.support.repos import git, make_repo
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def append(entry):
    """An agent that adds its entry to the list, and resolves a conflict by keeping both sides."""
    return f"sed -i '/^[<=>|]\\{{7\\}}/d' list; grep -qx {entry} list || echo {entry} >> list"


def test_twenty_appends_to_one_list_all_land_in_forty_rounds(make_yard):
    yard = make_yard({"list": "start\n"}, gates={"test": "test -s list"}, workers=4)
    entries = [f"entry-{number}" for number in range(20)]
    yard.client.pause(sweep=True)
    yard.up()
    for entry in entries:
        yard.add(entry, append(entry))
    # The worst case for rounds: every task has done its work on the same commit.
    until(lambda: yard.client.status().count("merging") == 20, timeout=120)
    yard.client.resume(sweep=True)

    tasks = yard.client.wait_many(entries, 170)

    assert {task.state for task in tasks} == {"landed"}
    assert yard.show("list").split() == ["start", *entries]
    assert sum(task.round for task in tasks) <= 40


def test_twenty_appends_that_arrive_while_others_resolve_land_in_forty_rounds(make_yard):
    yard = make_yard({"list": "start\n"}, gates={"test": "test -s list"}, workers=4)
    yard.up()
    entries = [yard.add(f"entry-{number}", append(f"entry-{number}")).id for number in range(20)]
    tasks = yard.client.wait_many(entries, 170)
    assert sorted(yard.show("list").split()) == sorted(["start", *entries])
    assert sum(task.round for task in tasks) <= 40


def test_an_approval_is_for_the_change_that_was_shown(make_yard):
    yard = make_yard({"list": "start\n"}, repo={"review": ["list"]})
    yard.up()
    for entry in ("one", "two"):
        yard.add(entry, append(entry))
    assert [yard.wait(entry, "review").state for entry in ("one", "two")] == ["review", "review"]
    assert yard.client.status().slots.in_use == 0

    yard.client.approve("one")
    assert yard.wait("one").state == "landed"
    yard.client.approve("two")

    resolved = until(lambda: (task := yard.client.get("two")).state == "review" and task)
    assert (resolved.round, yard.landed()) == (2, ["one"])
    yard.client.approve("two")
    assert yard.wait("two").state == "landed"
    assert yard.show("list").split() == ["start", "one", "two"]


def test_a_task_after_a_published_one_starts_once_its_branch_is_merged(make_yard):
    hooks = {"published": 'echo "$TREEYARD_BRANCH" >> announced'}
    yard = make_yard(bare=True, repo={"land": "branch", "hooks": hooks})
    yard.up()
    yard.add("one", "echo one > one")
    yard.add("two", "cp one two", after=["one"])
    assert yard.wait("one").state == "published"
    assert yard.client.get("two").reason.code == "waiting_for"

    git(yard.target, "update-ref", "refs/heads/main", "treeyard/one")

    assert yard.wait("two").state == "published"
    assert yard.show("two", "treeyard/two") == "one"
    assert (yard.folder / "announced").read_text().split() == ["treeyard/one", "treeyard/two"]


def test_a_long_sweep_of_one_repo_does_not_hold_up_another(make_yard):
    yard = make_yard()
    slow = f"touch {yard.shared}/begun; until [ -e {yard.shared}/go ]; do sleep 0.05; done"
    yard.config["repos"]["slow"] = {
        "url": make_repo(yard.folder / "slow"),
        "gates": {},
        "sweep_gates": {"slow": slow},
    }
    yard.save()
    yard.up()
    yard.add("held", "touch held", repo="slow")
    until((yard.shared / "begun").exists)

    assert yard.run("free", "touch free", repo="app").state == "landed"

    (yard.shared / "go").touch()
    assert yard.wait("held").state == "landed"


@pytest.mark.parametrize("hook", ["pre-receive", "post-receive"])
def test_a_sweeper_killed_during_its_push_lands_the_task_once(make_yard, hook):
    yard = make_yard(bare=True)
    script = yard.target / "hooks" / hook
    script.write_text(
        "#!/bin/sh\ngrep -q refs/heads/main || exit 0\n"
        f"touch {yard.shared}/pushing; until [ -e {yard.shared}/go ]; do sleep 0.05; done\n"
    )
    script.chmod(0o755)
    yard.start("worker", "--queue", "tasks")
    doomed = yard.start("worker", "--queue", "sweep")
    yard.add("one", "touch one")
    until((yard.shared / "pushing").exists)

    workers = matching(descendants(doomed.pid), lambda one: one.exe() == psutil.Process().exe())
    doomed.kill()
    send(signal.SIGKILL, workers)
    (yard.shared / "go").touch()
    yard.start("worker", "--queue", "sweep")

    assert yard.wait("one").commit == git(yard.target, "rev-parse", "main")
    assert yard.landed() == ["one"]
