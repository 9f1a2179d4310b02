"""The image and the Compose stack, really run. `make test-containers` prepares for these."""

import json

import pytest
import yaml

from tests.deploy import podman
from tests.deploy.stack import AGENT_CLIS, CONFIG, build_images, lay_out, patiently, running

pytestmark = [pytest.mark.containers, pytest.mark.timeout(3600)]

PROGRAMS = {
    "@anthropic-ai/claude-code": "claude",
    "@google/gemini-cli": "gemini",
    "@openai/codex": "codex",
    "opencode-ai": "opencode",
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("containers") / "deploy")
    try:
        build_images(folder)
        with podman.engine() as engine, running(folder, engine) as stack:
            yield stack
    finally:
        podman.clear_up()


def test_two_worker_containers_land_tasks_and_prometheus_counts_them(stack):
    for name in ("one", "two"):
        stack.add(name, f"sleep 10; pwd > {name}")
    tasks = [stack.wait(name) for name in ("one", "two")]

    assert [(task["state"], task["reason"]) for task in tasks] == [("landed", None)] * 2
    assert {task["host"] for task in tasks} == stack.hosts_up()
    assert all("overlay" in task["seeding"] for task in tasks), tasks
    # Only in the sandbox is a worktree not under the home folder.
    assert not any(stack.show(name).startswith("/var/lib/treeyard") for name in ("one", "two"))
    assert stack.treeyard("status")["tasks"]["app"]["landed"] >= 2

    def counted():
        query = 'query=sum(treeyard_tasks_finished_total{outcome="landed"}) >= 2'
        return stack.get(9090, "/api/v1/query", "--data-urlencode", query)["data"]["result"]

    patiently(counted, "a scrape")
    patiently(lambda: rule_health(stack) == {"ok"}, "the alerts to be evaluated")


def rule_health(stack):
    groups = stack.get(9090, "/api/v1/rules")["data"]["groups"]
    return {rule["health"] for group in groups for rule in group["rules"]}


def test_a_worker_has_no_rights_of_its_own(stack):
    lines = stack.compose("exec", "-T", "worker", "cat", "/proc/1/status").splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}

    assert (status["Uid"][0], int(status["CapBnd"][0], 16), status["NoNewPrivs"]) == ("1000", 0, ["1"])


def test_every_agent_cli_starts_in_the_sandbox(stack):
    script = "\n".join(f"{PROGRAMS[package]} --version > {PROGRAMS[package]}.txt" for package in AGENT_CLIS)
    stack.add("versions", script, max_rounds=1)

    task = stack.wait("versions")
    assert task["state"] == "landed", task["reason"]
    for package, version in AGENT_CLIS.items():
        assert version in stack.show(f"{PROGRAMS[package]}.txt")


def test_a_rule_applies_when_an_editor_replaces_the_config(stack):
    draft = stack.folder / "config/draft"
    draft.write_text(f'{CONFIG}review = ["careful"]\n')
    draft.replace(stack.folder / "config/treeyard.toml")
    stack.add("careful", "touch careful")

    assert stack.wait("careful", "review")["state"] == "review"
    stack.treeyard("approve", "careful")
    assert stack.wait("careful")["state"] == "landed"


def test_stopping_drains_and_a_restart_keeps_the_hosts_and_the_queue(stack):
    hosts = stack.hosts_up()
    stack.add("drained", "sleep 5; touch drained")
    patiently(lambda: stack.task("drained")["stage"] == "agent", "the agent")
    stack.compose("stop", "worker")
    stopped = stack.compose("ps", "--all", "--format", "{{.ExitCode}}", "worker")
    stack.add("queued", "touch queued")
    stack.compose("kill", "redis")
    stack.start()

    assert stopped.split() == ["0", "0"]
    assert stack.hosts_up() == hosts
    tasks = [stack.wait(name) for name in ("drained", "queued")]
    assert [(task["state"], task["attempt"]) for task in tasks] == [("landed", 1)] * 2


def test_doctor_says_so_when_an_option_is_left_out(stack):
    document = yaml.safe_load(stack.compose("config"))
    worker = document["services"]["worker"]
    worker["security_opt"] = [
        each for each in worker["security_opt"] if "systempaths" not in each and "unmask" not in each
    ]
    (stack.folder / "without.yaml").write_text(yaml.safe_dump(document))

    doctor = ("--entrypoint", "sh", "worker", "-c", "treeyard doctor --json || true")
    said = stack.compose("--file", "without.yaml", "run", "--rm", "--no-deps", "-T", *doctor)
    faults = [check["message"] for check in json.loads(said)["checks"] if check["status"] == "fail"]
    assert any("mount /proc" in fault for fault in faults), said
