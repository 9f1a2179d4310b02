import os

import pytest

from tests.support.repos import commit, git, make_repo, write

AGENT = '[agents.script]\ncommand = "true"\n'


@pytest.fixture
def doctor(treeyard, tmp_path):
    make_repo(tmp_path / "app")

    def run(*args, top="", repo="", gates='test = "true"', rest=AGENT, url="app"):
        text = f'{top}\n[repos.app]\nurl = "{url}"\n{repo}\n[repos.app.gates]\n{gates}\n{rest}'
        (tmp_path / "treeyard.toml").write_text(text)
        said = treeyard("doctor", "--json", *args)
        return said.status, {c["code"]: c for c in said.json["checks"] if c["status"] == "fail"}

    return run


def test_a_sound_set_up_passes_and_the_repo_is_untouched(doctor, tmp_path):
    def snapshot():
        return {path: path.lstat().st_mtime_ns for path in (tmp_path / "app").rglob("*")}

    before = snapshot()
    assert doctor("--gates") == (0, {})
    assert snapshot() == before


def test_every_fault_is_reported_at_once_with_its_fix(doctor):
    status, faults = doctor(repo='setup = "no-such-tool install"', rest='[disk]\nfloor = "900 PiB"')
    assert (status, faults.keys()) == (1, {"missing_program", "disk_budget", "no_agent"})
    assert all(fault["fix"] for fault in faults.values())


def test_an_unreachable_redis_exits_3_and_the_rest_is_still_checked(doctor, tmp_path):
    status, faults = doctor(top=f'redis_url = "unix://:hunter22@{tmp_path}/absent.sock"', url="absent")
    assert (status, faults.keys()) == (3, {"redis_unreachable", "remote_unreachable"})
    assert "hunter22" not in str(faults)


def test_a_remote_that_serves_fetches_but_not_pushes_is_found_out(doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/absent.pushInsteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", str(tmp_path / "app"))
    assert doctor()[1].keys() == {"push_refused"}


def test_a_submodule_that_cannot_be_fetched_is_found_before_a_task_meets_it(doctor, tmp_path):
    git(tmp_path / "app", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    (tmp_path / "app/.gitmodules").write_text('[submodule "vendor"]\npath = vendor\nurl = ../nowhere\n')
    git(tmp_path / "app", "add", ".gitmodules")
    git(tmp_path / "app", "commit", "-qm", "Add a submodule")
    assert doctor()[1].keys() == {"submodule_unavailable"}


def test_gates_are_run_only_on_request_and_a_red_one_shows_its_output(doctor):
    red = 'test = "echo $((6 * 7)); false"'
    assert doctor(gates=red) == (0, {})
    assert "42" in doctor("--gates", gates=red)[1]["target_red"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "gate", "missing"),
    [
        ("python3 -m venv .venv && no-such-tool install", "true", True),
        ("python3 -m venv .venv", "cd src && A=1 no-such-tool run 2>&1", True),
        ("sh install.sh", "no-such-tool", False),
        ("npm install --global --prefix ~/.local no-such-tool@1", "no-such-tool", False),
        ("true", ". .venv/bin/activate && no-such-tool", False),
        ("true", "no-such-tool || true", False),
    ],
)
def test_a_program_is_missing_unless_an_earlier_step_may_install_it(doctor, setup, gate, missing):
    faults = doctor(repo=f'setup = "{setup}"', gates=f'test = "{gate}"')[1]
    assert ["no-such-tool" in fault["message"] for fault in faults.values()] == [True] * missing


def test_a_script_that_is_not_committed_is_missing(doctor, tmp_path):
    write(tmp_path / "app", {"install.sh": "#!/bin/sh\n"})
    assert "Commit it" in doctor(repo='setup = "./install.sh"')[1]["missing_program"]["fix"]


def test_a_program_that_only_your_checkout_has_is_missing(doctor, tmp_path, monkeypatch):
    write(tmp_path / "app", {"bin/mine": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", f"{tmp_path}/app/bin:{os.environ['PATH']}")
    assert "outside the checkout" in doctor(gates='test = "mine"')[1]["missing_program"]["fix"]


def test_a_gate_that_passes_with_no_test_run_is_a_fault(doctor):
    gates = 'none = "echo Ran $((0)) tests"\nsome = "echo running $((3)) tests; echo running $((0)) tests"'
    assert doctor("--gates", gates=gates)[1]["no_tests"]["name"] == "gate none of app"


def test_it_is_ready_only_once_the_gates_have_passed_here(doctor, treeyard):
    doctor()
    assert "Ready" not in treeyard("doctor").out
    doctor("--gates")
    assert treeyard("doctor").out.endswith("Ready.\n")


def test_it_names_a_commit_hook_that_no_gate_runs_and_a_remote_that_nothing_reaches(
    doctor, treeyard, tmp_path
):
    commit(tmp_path / "app", {".husky/pre-commit": "npx lint-staged\n"})
    git(tmp_path / "app", "remote", "add", "origin", tmp_path / "elsewhere")
    doctor(repo='land = "branch"')
    warned = {check["code"]: check["message"] for check in treeyard("doctor", "--json").json["checks"]}
    assert ".husky/pre-commit" in warned["hooks_skipped"]
    assert f"as branches in {tmp_path}/app, on this machine. Nothing reaches origin." in warned["stays_local"]
