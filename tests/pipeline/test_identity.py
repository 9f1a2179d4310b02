"""Work belongs to one accepted contract, and git has the last word on what has landed."""

import pytest

from tests.support.repos import git
from treeyard.maintenance import run_duty
from treeyard.sandbox import open_sandbox


class Backup:
    def __init__(self, yard):
        self.redis = yard.client.store.redis
        self.keys = {key: self.redis.dump(key) for key in self.redis.scan_iter()}

    def restore(self):
        self.redis.flushall()
        for key, value in self.keys.items():
            self.redis.restore(key, 0, value)


def replace_redis(yard):
    yard.client.store.redis.flushall()
    yard.save()


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["echo new > new", "SAME"])
def test_a_new_contract_under_an_old_id_does_not_land_the_old_work(make_inline_yard, prompt):
    yard = make_inline_yard()
    first = f"if mkdir {yard.shared}/once; then echo old > old; echo said-before; else echo new > new; fi"
    yard.add("fix", first, approve=True)
    yard.wait("fix", "review")
    yard.client.reject("fix")
    replace_redis(yard)

    yard.add("fix", prompt.replace("SAME", first), approve=True)
    yard.wait("fix", "review")
    yard.client.approve("fix")
    assert yard.wait("fix").state == "landed"
    assert {"new", "old"} & set(yard.files()) == {"new"}
    run_duty("recover", yard.settings, yard.client.store, open_sandbox(yard.settings))
    assert [file.read_text() for file in yard.home.glob("workspaces/fix@*/work/old")] == ["old\n"]
    assert "said-before" not in (yard.home / "logs/fix/task.log").read_text()


@pytest.mark.slow
def test_a_landing_on_another_host_does_not_discard_an_earlier_contracts_workspace(make_inline_yard):
    yard = make_inline_yard(gates={"no": "test ! -e old"})
    assert yard.run("fix", "echo old > old", max_rounds=1).state == "failed"
    first_host, yard.config["home"] = yard.settings, yard.folder / "other-home"
    replace_redis(yard)
    assert yard.run("fix", "echo new > new").state == "landed"

    for duty in ("recover", "expire"):
        run_duty(duty, first_host, yard.client.store, open_sandbox(first_host))
    assert (yard.home / "workspaces/fix/work/old").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backed_up", ["queued", "merging"])
def test_after_a_restore_what_the_target_has_is_recorded_and_not_landed_again(make_inline_yard, backed_up):
    yard = make_inline_yard()
    yard.add("one", f"echo entry >> ledger; echo >> {yard.shared}/runs")
    yard.add("two", "echo two > two", after=["one"])
    yard.wait("one", backed_up)
    backup = Backup(yard)
    landed = yard.wait("one")
    backup.restore()

    assert yard.wait("two").state == "landed"
    assert (yard.client.get("one").state, yard.client.get("one").commit) == ("landed", landed.commit)
    assert yard.landed() == ["one", "two"]
    assert (yard.shared / "runs").read_text() == "\n"


@pytest.mark.slow
def test_a_new_redis_lands_a_resent_contract_once_and_another_under_its_id_too(make_inline_yard):
    yard = make_inline_yard()
    first = yard.run("one", "echo entry >> ledger")
    replace_redis(yard)
    assert yard.run("one", "echo entry >> ledger").commit == first.commit
    replace_redis(yard)
    assert yard.run("one", "echo other >> ledger").commit != first.commit
    assert yard.show("ledger").split() == ["entry", "other"]


@pytest.mark.slow
def test_a_landing_that_was_rewound_away_does_not_count(make_inline_yard):
    yard = make_inline_yard(bare=True)
    yard.run("one", "echo entry >> ledger")
    yard.run("two", "echo two > two")
    git(yard.target, "update-ref", "refs/heads/main", "main~2")
    replace_redis(yard)
    yard.run("one", "echo entry >> ledger")
    assert yard.landed() == ["one"]


@pytest.mark.slow
def test_after_a_restore_a_published_branch_is_recognised(make_inline_yard):
    yard = make_inline_yard(bare=True, repo={"land": "branch"})
    yard.add("one", "echo entry >> ledger")
    backup = Backup(yard)
    published = yard.wait("one")
    git(yard.checkout, "commit", "-q", "--allow-empty", "-m", "later")
    git(yard.checkout, "push", "-q", "origin", "main")
    backup.restore()

    again = yard.wait("one")
    assert (again.state, again.commit) == ("published", published.commit)


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["url", "branch"])
def test_kept_work_lands_after_the_repo_is_named_anew(make_inline_yard, edit):
    yard = make_inline_yard(bare=True, gates={"ready": "test ! -e kept || test -e finished"})
    script = f"if mkdir {yard.shared}/once; then echo 1 > kept; else echo 2 > finished; fi"
    assert yard.run("one", script, max_rounds=1).state == "failed"
    git(yard.checkout, "commit", "-q", "--allow-empty", "-m", "later")
    git(yard.checkout, "push", "-q", "origin", "main:next")
    if edit == "url":
        yard.target = yard.target.rename(yard.folder / "moved.git")
    yard.config["repos"]["app"] |= {"url": yard.target} if edit == "url" else {"branch": "next"}
    yard.save()

    yard.client.retry("one")
    assert yard.wait("one").state == "landed"
    assert {"kept", "finished"} <= set(yard.files("main" if edit == "url" else "next"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tightened", "state", "code"),
    [
        ({"protected": ["junk"]}, "failed", "protected_path"),
        ({"land": "approve"}, "review", "needs_approval"),
        ({"review": ["junk"]}, "review", "needs_approval"),
        ({"gates": {"clean": "test ! -e junk"}}, "failed", "gate_failed"),
    ],
)
def test_a_candidate_meets_rules_that_came_after_it(make_inline_yard, tightened, state, code):
    yard = make_inline_yard()
    yard.add("one", "echo x > junk", max_rounds=1)
    yard.wait("one", "merging")
    yard.config["repos"]["app"] |= tightened
    yard.save()

    task = yard.wait("one", "review")
    assert (task.state, task.reason.code, yard.landed()) == (state, code, [])
    if state == "review":
        yard.client.approve("one")
        assert yard.wait("one").state == "landed"


@pytest.mark.slow
@pytest.mark.parametrize("backed_up", ["review", "failed", "cancelled"])
def test_after_a_restore_a_task_that_waited_for_a_person_is_recorded_unasked(make_inline_yard, backed_up):
    yard = make_inline_yard()
    yard.add("one", "echo entry >> ledger", approve=backed_up != "cancelled")
    yard.add("two", "echo two > two", after=["one"])
    yard.add("other", "true")
    yard.client.cancel("other")
    if backed_up == "cancelled":
        yard.client.cancel("one")
    elif yard.wait("one", "review") and backed_up == "failed":
        yard.client.reject("one")
    backup = Backup(yard)
    if backed_up != "review":
        yard.client.retry("one")
    if yard.wait("one", "review").state == "review":
        yard.client.approve("one")
    landed = yard.wait("one")
    backup.restore()
    yard.save()  # The host starts again.

    yard.work_until(lambda: yard.client.get("two").state == "landed")
    assert (yard.client.get("one").state, yard.client.get("one").commit) == ("landed", landed.commit)
    assert (yard.client.get("other").state, yard.landed()) == ("cancelled", ["one", "two"])
