"""A running fleet under a person's edits."""

import psutil
import pytest

from tests.support.processes import alive, matching
from tests.support.waiting import until


def blockers(yard):
    return {each["code"] for each in yard.json("status")["blockers"]}


@pytest.mark.slow
def test_edits_reach_a_running_fleet_without_disturbing_its_agents(make_yard):
    gate = 'touch "$0/gating"; until test -e "$0/gate-on"; do sleep 0.05; done'
    yard = make_yard(workers=1)
    repo = yard.config["repos"]["app"]
    repo["gates"] = {}
    repo["sweep_gates"] = {"slow": ["sh", "-c", gate, yard.shared]}
    yard.save()
    yard.up()
    yard.add("one", "echo x > junk")
    until((yard.shared / "gating").exists)

    # Saved while the sweep is already gating by the old rules.
    repo |= {"land": "approve", "hooks": {"acquire": f"touch {yard.shared}/hook-ran"}}
    yard.save()
    (yard.shared / "gate-on").touch()
    assert yard.wait("one", "review").state == "review"
    waits = f"touch {yard.shared}/began; until test -e {yard.shared}/go; do sleep 0.05; done; echo 2 > two"
    yard.add("two", waits)
    until((yard.shared / "began").exists)
    assert (blockers(yard), (yard.shared / "hook-ran").exists()) == ({"config_pending"}, False)

    yard.config["repos"] = {"renamed": repo | {"land": "auto"}}
    yard.save()
    assert "repos.renamed" in yard.cli("up", "--detach").stderr
    (yard.shared / "go").touch()
    assert yard.wait("two", "review").state == "review"
    yard.client.approve("two")
    assert (yard.wait("two").state, yard.client.get("two").attempt) == ("landed", 1)
    assert (blockers(yard), (yard.shared / "hook-ran").exists()) == (set(), True)

    good = yard.file.read_text()
    yard.file.write_text("workres = 1")
    assert blockers(yard) == {"config_invalid"}
    until(lambda: {each.code for each in yard.client.status().blockers} == {"config_invalid"})
    assert yard.json("cancel", "one")["state"] == "cancelled"
    assert yard.json("down", "--now")["stopped"]
    yard.file.write_text(good)


@pytest.mark.slow
def test_down_ends_what_a_killed_supervisor_left(make_yard):
    yard = make_yard(workers=1, drain_timeout=600)
    yard.cli("enqueue", f"touch {yard.shared}/began; sleep 600")
    supervisor = psutil.Process(yard.json("up", "--detach")["pid"])
    until((yard.shared / "began").exists)
    family = supervisor.children(recursive=True)
    assert matching(family, lambda one: "redis" in one.name())
    supervisor.kill()

    assert yard.json("down", "--now")["stopped"]
    until(lambda: not alive(family))
