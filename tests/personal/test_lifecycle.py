"""Whatever `acquire` made is released once its workspace is gone, and not before."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.repos import commit, git, write
from tests.support.waiting import until

CONFIG = '[repos.app]\ngates = {}\nhooks = { acquire = "./acquire", release = "./release" }'
# Only what `acquire` prints at its very end tells `release` what to delete.
ACQUIRE = "#!/bin/sh\ntouch ../held/$$\n[ ! -e ../gate ] || cat ../gate\necho LOAN=$$"
RELEASE = '#!/bin/sh\n[ ! -e ../meanwhile ] || . ../meanwhile\nrm "../held/$LOAN"'


@pytest.fixture
def held(cli, repo):
    commit(repo, {"treeyard.toml": CONFIG, "acquire": ACQUIRE, "release": RELEASE})
    cli("trust")
    (repo.parent / "held").mkdir()
    return lambda: os.listdir(repo.parent / "held")


def creating(repo, held):
    os.mkfifo(repo.parent / "gate")
    command = [sys.executable, "-m", "treeyard", "workspace", "create", "a"]
    started = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    until(held)
    return started


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_acquire_is_seen_out_and_released(cli, repo, held, number):
    with creating(repo, held) as started:
        started.send_signal(number)
        (repo.parent / "gate").write_text("")
    assert (started.returncode, held(), cli("list")) == (130, [], [])
    assert git(repo, "branch") == "* main"


@pytest.mark.slow
def test_an_acquire_that_hangs_is_ended_soon_after_ctrl_c(cli, repo, held):
    write(repo, {"acquire": ACQUIRE.replace("touch", "echo LOAN=$$; touch")})
    with creating(repo, held) as started:
        started.send_signal(signal.SIGINT)
    assert (started.returncode, held()) == (130, [])


def test_upkeep_releases_for_a_create_that_was_killed_but_not_for_one_that_runs(cli, repo, held):
    write(repo, {"release": "#!/bin/sh\nrm ../held/*"})
    with creating(repo, held) as started:
        cli("gc")
        assert held()
        started.kill()
    (repo.parent / "gate").write_text("")
    cli("gc")
    assert (held(), cli("list")[0]["state"]) == ([], "unfinished")


def test_a_release_outlives_a_removal_by_hand_and_its_own_failure(cli, repo, held):
    kept, by_hand, discarded = map(cli.create, ("kept", "by-hand", "discarded"))
    git(repo, "worktree", "remove", "--force", by_hand)
    write(repo.parent, {"meanwhile": "exit 1"})
    cli("remove", discarded, "--discard")
    assert (len(cli("gc")["problems"]), len(held())) == (2, 3)
    write(repo.parent, {"meanwhile": None})
    assert cli("gc")["problems"] == []
    assert [f"LOAN={loan}" for loan in held()] == (kept / ".env.test").read_text().splitlines()[1:]


def test_work_that_a_killed_process_saves_is_seen_before_anything_is_released(cli, repo, held):
    path, script = cli.create(), "trap 'touch notes; exit' TERM; echo; read line"
    before = held()
    with subprocess.Popen(["sh", "-c", script], cwd=path, stdin=-1, stdout=-1) as editor:
        editor.stdout.readline()
        assert cli.refused("remove", path, "--kill")["code"] == "unsaved_work"
    assert held() == before


def test_a_workspace_that_gets_new_work_during_release_gets_its_resource_back(cli, repo, held):
    path = cli.create()
    write(repo.parent, {"meanwhile": 'touch "$TREEYARD_WORKSPACE/notes"'})
    assert cli.refused("remove", path)["items"] == [{"kind": "untracked", "item": "notes"}]
    (loan,) = held()
    assert f"LOAN={loan}" in (path / ".env.test").read_text()
    cli("remove", path, "--discard")
    assert held() == []
