"""Seeding, hooks and `gc` from a task's start to its end."""

import os

import pytest

from tests.support.waiting import until
from tests.workspace.harness import FILES, SETUP
from tests.workspace.test_holding import HOOKS


@pytest.mark.slow
def test_a_lockfile_change_lands_on_its_own_dependencies_and_every_resource_is_released(make_yard):
    gates = {"deps": 'test -n "$DB"; cmp package.json node_modules/dep'}
    yard = make_yard(FILES, gates=gates, repo={"setup": SETUP, "hooks": HOOKS}, sandbox={"network": "none"})
    yard.start("worker")
    task = yard.run("bump", "grep one node_modules/dep; echo two >package.json")
    assert (task.state, task.seeding.split(":")[0]) == ("landed", "overlay")
    assert yard.files() == sorted(FILES)
    yard.add("cancelled", f"grep two node_modules/dep; touch {yard.shared}/begun; sleep 600")
    until((yard.shared / "begun").exists)
    yard.client.cancel("cancelled")

    def all_released():
        entries = (yard.folder / "ledger").read_text().split()
        made, dropped = (sorted(e[1:] for e in entries if e[0] == sign) for sign in "+-")
        return made == dropped and made

    assert [name.split("-")[0] for name in until(all_released)] == ["bump", "cancelled", "scratch"]
    until(lambda: os.listdir(yard.home / "workspaces") == ["cancelled"])


def test_gc_says_what_would_go_and_then_takes_it(make_inline_yard):
    yard = make_inline_yard(FILES, sandbox={"network": "none"})
    task = yard.run(
        "stuck", "mkdir target; echo built >target/CACHEDIR.TAG; touch draft; exit 1", max_rounds=1
    )
    work = yard.home / "workspaces/stuck/work"
    assert (task.state, task.workspace) == ("failed", str(work))
    idle = {"TREEYARD_DISK__IDLE_TTL": "0s"}
    assert f"evict: {work}/target (idle_ttl" in yard.cli("gc", "--dry-run", env=idle).stdout
    assert yard.json("gc", env=idle)["evicted_bytes"] > 0
    assert ((work / "target").exists(), (work / "draft").exists()) == (False, True)
    yard.cli("gc", env={"TREEYARD_DISK__KEEP_FAILED": "0s"})
    assert yard.client.get("stuck").workspace is None
    assert os.listdir(yard.home / "workspaces") == os.listdir(yard.home / "trash") == []
