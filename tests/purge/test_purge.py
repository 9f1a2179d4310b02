"""`treeyard purge`, with real jobs run in this process."""

import os
import subprocess
import sys
from contextlib import closing
from unittest import mock

import pytest

from tests.support.inline_yard import InlineYard
from tests.support.repos import git, write
from tests.support.yard import Yard
from treeyard.agents import Outcome
from treeyard.base.home import FOLDERS, Home, write_atomically
from treeyard.base.locks import hold
from treeyard.cli.app import exit_status
from treeyard.disk.space import note_that_it_was_full
from treeyard.pipeline.provider import rule_on
from treeyard.purge import files, users
from treeyard.settings.homes import last_home, use
from treeyard_queue.departure import hosts_using
from treeyard_queue.errors import InvalidInput


class PrivateYard(InlineYard):
    """Its Redis is the private one, which it lets go of before each command."""

    def __init__(self, folder, **config):
        Yard.__init__(self, folder, **config)

    def let_go(self):
        self._stack.close()
        for name in ("client", "redis_url"):
            vars(self).pop(name, None)

    def cli(self, *args, **how):
        self.let_go()
        with mock.patch.object(self, "_pulse"):
            return super().cli(*args, **how)


@pytest.fixture
def yard(tmp_path):
    with closing(PrivateYard(tmp_path / "yard", repo={"land": "approve"})) as yard:
        yield yard


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(users, "PATIENCE", 0)


def refs(yard):
    return git(yard.target, "for-each-ref", "--format=%(refname)").split()


def in_review(yard, task_id):
    yard.add(task_id, f"touch {task_id}")
    return yard.wait(task_id, "review")


def refusal(yard, *options, status=1):
    error = yard.json("purge", *options, status=status)["error"]
    assert (yard.home / "format").exists()
    return error["code"]


@pytest.mark.slow
def test_it_says_what_would_be_lost_and_then_removes_that_and_no_more(yard):
    yard.config["repos"]["app"] |= {"setup": "mkdir node_modules", "gates": {"test": "test ! -e bad"}}
    yard.save()
    waiting = in_review(yard, "waiting")
    in_review(yard, "moved")
    assert yard.run("broken", "touch bad", max_rounds=1).state == "failed"
    yard.add("queued", "true")
    # Another queue's, and one with an id that this queue has too.
    for ref in ("refs/treeyard/foreign", "refs/treeyard/moved", "refs/heads/treeyard/published"):
        git(yard.target, "update-ref", ref, "main")
    before = refs(yard)

    plan = yard.json("purge", "--dry-run")
    assert {task["id"] for task in plan["tasks"]} == {"waiting", "moved", "queued"}
    assert {"path": str(yard.home / "workspaces/broken/work"), "state": "failed"} in plan["workspaces"]
    assert [(ref["ref"], ref["commit"]) for ref in plan["refs"]] == [
        ("refs/treeyard/waiting", waiting.candidate)
    ]
    assert [ref["ref"] for ref in plan["kept_refs"]] == ["refs/treeyard/foreign", "refs/treeyard/moved"]
    unasked = yard.cli("purge", status=2).stderr
    assert all(word in unasked for word in ("queued", "broken", "refs/treeyard/waiting", "--yes"))
    assert refs(yard) == before
    assert yard.client.get("waiting").state == "review"

    done = yard.json("purge", "--yes")
    assert (done["dry_run"], done["refs"], done["kept_paths"]) == (False, plan["refs"], [])
    assert refs(yard) == [ref for ref in before if ref != "refs/treeyard/waiting"]
    assert not yard.home.exists()
    assert last_home(yard.file) is None
    assert yard.json("purge", "--yes")["tasks"] == []
    assert not yard.home.exists()


def test_what_is_not_treeyards_stays_even_under_its_folder_names(yard):
    names = """notes.txt token worktrees/repos/1.json logs/app.log logs/nginx/access.log templates/index.html
        workspaces/web/workspace.json scratch/idea trash/old run/app.pid run/yarn.lock run/commands/deploy
        redis/redis.conf mirrors/linux.git/HEAD passed/2020/exam owed/bill"""
    theirs = dict.fromkeys(names.split(), "theirs\n")
    write(Home.open(yard.home).path, theirs)
    write(yard.folder, {"elsewhere/agent-home/file": "theirs\n"})
    (yard.home / "workspaces/link").symlink_to(yard.folder / "elsewhere")
    yard.add("one", f"ln -s {yard.folder}/elsewhere out; exit 1", max_rounds=1)
    yard.wait("one")

    assert str(yard.home / "logs/nginx") in yard.json("purge", "--yes")["kept_paths"]
    left = {str(path.relative_to(yard.home)) for path in yard.home.rglob("*") if not path.is_dir()}
    assert left == theirs.keys()
    assert (yard.home / "workspaces/link/agent-home/file").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda file: file.write_text("[repos"), os.unlink], ids=["broken", "gone"]
)
def test_it_goes_by_the_last_good_config(yard, damage):
    in_review(yard, "one")
    yard.cli("status")
    damage(yard.file)

    yard.cli("purge", "--yes")
    assert (refs(yard), yard.home.exists()) == (["refs/heads/main"], False)


def test_it_clears_up_after_a_push_and_a_landing_whose_workers_died(yard):
    in_review(yard, "one")
    yard.client.store.redis.hdel("treeyard:task:one", "candidate")
    notes, lock = yard.target / ".git/treeyard-landing", yard.target / ".git/index.lock"
    notes.mkdir()
    lock.symlink_to(notes / "index")

    yard.cli("purge", "--yes")
    assert (refs(yard), notes.exists(), lock.is_symlink()) == (["refs/heads/main"], False, False)


def test_a_pending_release_runs_and_one_that_fails_keeps_everything(yard):
    release = f"test -e {yard.shared}/mended && echo $TREEYARD_TASK_ID >> {yard.shared}/released"
    yard.config["repos"]["app"]["hooks"] = {"acquire": "true", "release": release}
    yard.save()
    in_review(yard, "one")

    assert len(yard.json("purge", "--dry-run")["releases"]) == 1
    assert refusal(yard, "--yes") == "release_failed"
    assert "refs/treeyard/one" in refs(yard)
    (yard.shared / "mended").touch()
    yard.cli("purge", "--yes")
    assert (yard.shared / "released").read_text() == "one\n"


def test_a_remote_that_refuses_stops_it_unless_it_is_forced(yard):
    in_review(yard, "one")
    write(yard.target, {".git/hooks/pre-receive": "#!/bin/sh\nexit 1\n"})

    assert refusal(yard, "--yes") == "push_refused"
    done = yard.json("purge", "--yes", "--force")
    assert [error["code"] for error in done["skipped"]] == ["push_refused"]
    assert (done["refs"], [ref["ref"] for ref in done["kept_refs"]]) == ([], ["refs/treeyard/one"])
    assert not yard.home.exists()


@pytest.mark.slow
def test_a_redis_that_is_gone_stops_it_unless_it_is_forced_and_an_earlier_private_one_is_heard(yard):
    yard.add("old", "true")
    yard.config["redis_url"] = f"unix://{yard.folder}/gone.sock"
    yard.save()

    assert refusal(yard, "--yes", status=3) == "redis_unreachable"
    assert [task["id"] for task in yard.json("purge", "--yes", "--force")["tasks"]] == ["old"]
    assert not yard.home.exists()


def test_it_refuses_while_a_worker_or_a_person_uses_the_home(yard):
    with use(yard.settings.state):
        assert refusal(yard, "--yes", "--force") == "in_use"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=yard.settings.state.workspaces):
        assert refusal(yard, "--yes") == "in_use"
    with hold(yard.settings.state.redis / "users.lock", shared=True):
        assert refusal(yard, "--yes") == "in_use"


def test_it_refuses_a_home_that_another_project_names_too(yard, make_yard):
    other = make_yard(name="other", home=yard.home)
    assert other.settings.state == yard.settings.state

    assert refusal(yard, "--yes") == "home_shared"
    other.file.write_text(yard.file.read_text())
    yard.cli("purge", "--yes")


def test_a_terminal_is_asked_and_asked_again_if_there_is_more_to_lose(yard, capsys, monkeypatch):
    def typed():
        if not answers.pop(0):
            return "\n"
        yard.add("late", "true")
        yard.let_go()
        return " Y \r\n"

    monkeypatch.setattr(sys, "stdin", mock.Mock(isatty=lambda: True, readline=typed))
    answers = [True, False]
    assert exit_status(["purge", "--config", str(yard.file)]) == 1
    first, second, _ = capsys.readouterr().err.split("Go on? [y/N]")
    assert ("late" in first.split(), "late" in second.split()) == (False, True)
    assert yard.client.get("late").state == "queued"

    answers = [True]
    assert exit_status(["purge", "--config", str(yard.file)]) == 0
    assert not yard.home.exists()


@pytest.mark.slow
def test_a_host_leaves_a_shared_redis_and_only_the_last_takes_the_refs(make_inline_yard):
    staying = make_inline_yard(name="staying", bare=True, keep_tasks="1d", repo={"land": "approve"})
    strict = {"url": staying.target, "land": "approve"}
    leaving = make_inline_yard(name="leaving", keep_tasks="90d", repo=strict)
    unrelated = make_inline_yard(name="unrelated")
    unrelated.config["repos"] = {"other": unrelated.config["repos"]["app"]}
    unrelated.save()
    staying.cli("status")
    unrelated.add("theirs", "true", repo="other")
    for task_id in ("one", "two"):
        leaving.add(task_id, f"touch {task_id}", repo="app")
        leaving.wait(task_id, "review")
    leaving.config["repos"]["app"]["gates"] = {"more": "true"}
    leaving.save()
    leaving.cli("status")
    client, host = staying.client, leaving.settings.state.host
    assert "config_mismatch" in {blocker.code for blocker in client.status().blockers}

    done = leaving.json("purge", "--yes")
    assert (done["tasks"], done["refs"]) == ([], [])
    assert done["kept_repos"] == {"app": [staying.settings.state.host]}
    assert not leaving.home.exists()
    assert host not in {*client.status().hosts, *hosts_using(client.store, "app")}
    assert not client.store.redis.hexists("treeyard:retention", host)
    assert client.get("one").workspace is None
    client.approve("one")
    landed = staying.wait("one")
    assert (landed.state, landed.attempt) == ("landed", 1)

    done = staying.json("purge", "--yes")
    assert [(task["id"], task["shared"]) for task in done["tasks"]] == [("two", True)]
    assert refs(staying) == ["refs/heads/main"]
    assert (client.get("two").state, client.get("theirs").state) == ("cancelled", "queued")


def test_a_project_that_only_shares_a_repos_name_touches_nothing_of_the_others(make_inline_yard):
    owner, namesake = make_inline_yard(name="owner"), make_inline_yard(name="namesake")
    owner.add("one", "true")

    assert namesake.json("purge", "--yes")["tasks"] == []
    assert owner.client.get("one").state == "queued"


def test_it_knows_what_a_provider_or_a_full_disk_leaves_so_the_project_can_start_again(yard):
    home = yard.settings.state
    rule_on(home, "claude", "one", Outcome("rate_limited"))
    note_that_it_was_full(home)
    assert yard.json("purge", "--yes")["kept_paths"] == []
    yard.cli("status")


def test_it_knows_every_folder_of_the_home():
    assert set(files.IN_FOLDERS) == set(FOLDERS)


def test_a_write_that_fails_leaves_no_draft(tmp_path):
    with mock.patch("os.fsync", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        write_atomically(tmp_path / "config.json", "{}")
    assert not any(tmp_path.glob("tmp*"))


def test_a_folder_with_mirrors_of_its_own_cannot_become_a_home(tmp_path):
    write(tmp_path / "home", {"mirrors/debian/Release": "mine"})
    with pytest.raises(InvalidInput, match="already holds mirrors/"):
        Home.open(tmp_path / "home")
