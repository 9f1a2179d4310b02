"""`submit`: a person's own commits through the same checks, gates and train."""

import subprocess

import pytest

from tests.support.repos import commit, git
from tests.takeover.conftest import ADA, SECRET, by_hand, failed
from treeyard.git.mirror import Mirror
from treeyard_queue import Contract, InvalidInput

MESSAGE = "Mend the list\n\nIt was wrong.\n\nSigned-off-by: Ada Example <ada@example.invalid>"


def landed_commit(yard, what):
    return git(yard.target, "log", "-1", f"--format={what}", "main")


def holds(git_dir, text):
    """Whether any object has it, referenced or not."""
    argv = ["git", "--git-dir", git_dir, "cat-file", "--batch-all-objects", "--batch"]
    return text.encode() in subprocess.run(argv, capture_output=True, check=True).stdout


def test_commits_land_from_another_host_with_their_author_and_message(make, second_host):
    laptop = make(agents={})
    worker = second_host(laptop, agents={})
    by_hand(laptop.checkout, {"a.txt": "mended\n"}, MESSAGE)
    (laptop.checkout / "b.txt").write_text("not committed\n")
    sent = laptop.cli("submit")
    task = worker.wait(sent.stdout.strip())

    assert "uncommitted" in sent.stderr
    assert (task.state, task.agent, task.gates, task.title) == ("landed", None, ["good"], "Mend the list")
    assert (laptop.show("a.txt"), laptop.show("b.txt")) == ("mended", "b")
    assert landed_commit(laptop, "%an <%ae>") == ADA
    assert landed_commit(laptop, "%B").startswith(f"{MESSAGE}\nTreeyard-Task: {task.id}\n")
    assert not laptop.client.store.redis.keys("treeyard:bundle:*")


@pytest.mark.slow
def test_several_commits_are_squashed_with_every_message_and_author(yard):
    by_hand(yard.checkout, {"a.txt": "1\n"}, "First\n\nTreeyard-Task: other\nTreeyard-Contract: 0a")
    by_hand(yard.checkout, {"b.txt": "2\n"}, "Second\n\nWhy.", author="Bo <bo@example.invalid>")
    yard.cli("submit", "main", "--id", "t")
    yard.wait("t")
    assert landed_commit(yard, "%an%n%B").startswith(
        "Ada Example\nFirst\n\n* Second\n\nWhy.\n\nCo-authored-by: Bo <bo@example.invalid>\nTreeyard-Task: t\n"
    )
    assert yard.landed() == ["t"]


@pytest.mark.slow
def test_under_no_ff_the_very_commits_are_kept(make):
    yard = make(repo={"merge": "no-ff"})
    by_hand(yard.checkout, {"a.txt": "1\n"})
    tip = by_hand(yard.checkout, {"b.txt": "2\n"})
    yard.cli("submit", "--id", "t")
    yard.wait("t")
    assert git(yard.target, "rev-parse", "main^2") == tip


@pytest.mark.slow
def test_no_secret_reaches_the_remote_or_the_mirror(make):
    yard = make(repo={"merge": "no-ff"})
    by_hand(yard.checkout, {"a.txt": f"{SECRET}\n"}, f"Use {SECRET}")
    assert yard.json("submit", status=2)["error"]["code"] == "secret"
    for mend in ((), ("--amend", "-m", "Use the key")):
        if mend:
            git(yard.checkout, "commit", "-q", *mend)
        yard.cli("submit", "--id", "t", env={"AGENT_KEY": "known to the workers alone"})
        assert yard.wait("t").reason.code == "secret"
        assert SECRET not in (yard.client.get("t").commit_message or "")
        assert not yard.client.store.redis.keys("treeyard:bundle:*")

    by_hand(yard.checkout, {"a.txt": "from the environment\n"}, "Take it out")
    yard.cli("submit", "--id", "t")
    assert yard.wait("t").state == "landed"
    assert holds(yard.checkout / ".git", SECRET)
    assert not holds(yard.target, SECRET)
    assert not holds(Mirror.of(yard.settings.state, yard.settings.repos["app"]).path, SECRET)


@pytest.mark.slow
def test_a_failure_goes_back_to_the_person_or_to_the_agent_that_they_name(make):
    yard = make(agents={"mender": {"command": "sed -i s/BAD/good/ a.txt"}})
    by_hand(yard.checkout, {"a.txt": "BAD\n"})
    yard.cli("submit", "--id", "t")
    task = yard.wait("t")
    assert (task.state, task.reason.code, task.round) == ("failed", "gate_failed", 1)
    shown = yard.cli("show", "t").stdout
    assert "treeyard submit --id t" in shown
    assert "treeyard tell" not in shown
    assert "--agent NAME" in yard.cli("tell", "t", "mend it", status=1).stderr

    yard.cli("submit", "--id", "t", "--agent", "mender")
    assert yard.wait("t").state == "landed"
    assert (yard.show("a.txt"), landed_commit(yard, "%an: %s")) == ("good", "Ada Example: Do it by hand")


@pytest.mark.slow
@pytest.mark.parametrize("seen_by", ["worker", "sweep"])
def test_a_conflict_goes_back_to_the_person_who_rebases(yard, seen_by):
    by_hand(yard.checkout, {"a.txt": "mine\n"})
    yard.add("rival", "echo theirs > a.txt")
    if seen_by == "worker":
        yard.wait("rival")
    yard.cli("submit", "--id", "t")
    task = yard.wait("t")
    assert (task.state, task.reason.code) == ("failed", "conflict")
    assert "a.txt" in task.reason.message

    git(yard.checkout, "pull", "-q", "--rebase", "-Xtheirs", "origin", "main")
    yard.cli("submit", "--id", "t")
    assert yard.wait("t").state == "landed"
    assert yard.show("a.txt") == "mine"


@pytest.mark.slow
def test_replaced_work_needs_approval_again_and_keeps_its_scope(yard):
    yard.add("t", "echo same > a.txt", approve=True, allow=["a.txt"])
    yard.wait("t", "review")
    yard.client.approve("t")
    by_hand(yard.checkout, {"a.txt": "same\n"})
    assert "replaced" in yard.cli("submit", "--id", "t").stderr
    assert yard.wait("t", "review").state == "review"

    by_hand(yard.checkout, {"b.txt": "more\n"})
    yard.cli("submit", "--id", "t")
    assert yard.wait("t", "review").reason.code == "out_of_scope"
    assert (
        "--priority: cannot be changed" in yard.cli("submit", "--id", "t", "--priority", 5, status=2).stderr
    )
    yard.cli("submit", "--id", "t", "--allow", "b.txt")
    yard.wait("t", "review")
    yard.client.approve("t")
    assert yard.wait("t").state == "landed"
    assert yard.show("b.txt") == "more"

    by_hand(yard.checkout, {"b.txt": "later\n"})
    assert yard.json("submit", "--id", "t", status=1)["error"]["code"] == "too_late"


@pytest.mark.slow
def test_checkout_edit_and_submit_settles_a_failed_task_and_those_after_it(yard):
    failed(yard, script="echo BAD >> a.txt; echo new > new.txt")
    yard.add("next", "echo next > b.txt", after=["t"])
    yard.cli("checkout", "t")
    git(yard.checkout, "switch", "-q", "treeyard/t")
    by_hand(yard.checkout, {"a.txt": "good\n"}, "Mend it")
    yard.cli("submit", "--id", "t")
    assert yard.wait("t").state == "landed"
    assert landed_commit(yard, "%an%n%B").startswith("Ada Example\nt\n\n* Mend it\n")
    assert yard.files() == [".gitignore", "a.txt", "b.txt", "new.txt"]
    assert yard.wait("next").state == "landed"


@pytest.mark.slow
def test_commits_that_were_rewound_away_do_not_come_back(yard):
    commit(yard.checkout, {"leak.txt": "oops\n"})
    git(yard.checkout, "push", "-q", "origin", "main")
    by_hand(yard.checkout, {"a.txt": "mine\n"})
    yard.cli("submit", "--id", "t")
    git(yard.target, "update-ref", "refs/heads/main", "main^")
    assert "which main lacks" in yard.wait("t").reason.message


@pytest.mark.slow
def test_other_commits_under_a_forgotten_id_do_not_look_landed(yard):
    for text in ("first", "second"):
        yard.client.store.redis.flushall()
        yard.save()
        git(yard.checkout, "pull", "-q", "--rebase", "origin", "main")
        by_hand(yard.checkout, {"a.txt": f"{text}\n"})
        yard.cli("submit", "--id", "t")
        yard.wait("t")
        assert yard.show("a.txt") == text


@pytest.mark.slow
def test_a_program_submits_what_git_bundle_prints(yard):
    by_hand(yard.checkout, {"a.txt": "one\ntwo\nthree\nfour\n"})
    argv = ["git", "bundle", "create", "-q", "-", "HEAD^..HEAD"]
    bundle = subprocess.run(argv, cwd=yard.checkout, capture_output=True, check=True).stdout
    with pytest.raises(InvalidInput, match="not a git bundle"):
        yard.client.submit(Contract(prompt="Four"), bundle[1:])
    for task_id, sent in (("cut", bundle[:-30]), ("whole", bundle)):
        yard.client.submit(Contract(id=task_id, prompt="Four", repo="app"), sent)
    assert "Git refuses" in yard.wait("cut").reason.message
    assert yard.wait("whole").state == "landed"


@pytest.mark.slow
def test_what_cannot_be_submitted_is_refused_with_the_cause(yard):
    def code(*args):
        return yard.json("submit", *args, status=2)["error"]["code"]

    assert code() == "no_changes"
    assert code("nowhere") == code("main..HEAD") == code("HEAD:a.txt") == "unknown_ref"
    by_hand(yard.checkout, {"a.txt": "mine\n"})
    assert code("--agent", "nobody") == "unknown_agent"
    assert code("--after", "nothing") == "unknown_dependency"
    git(yard.checkout, "switch", "-q", "--orphan", "apart")
    by_hand(yard.checkout, {"c.txt": "c\n"})
    assert code() == "unrelated_history"
    assert yard.client.list() == yard.client.store.redis.keys("treeyard:bundle:*") == []


def test_the_branch_that_is_submitted_does_not_become_the_default_target(make):
    yard = make(bare=False)
    git(yard.checkout, "switch", "-qc", "my/feature")
    tip = by_hand(yard.checkout, {"a.txt": "mine\n"})
    assert 'branch = "main"' in yard.cli("submit", status=2).stderr
    git(yard.checkout, "switch", "-q", "main")
    assert yard.json("submit", "my/feature")["id"] == f"my-feature-{tip[:8]}"


@pytest.mark.slow
def test_a_fleet_with_no_agents_lands_from_a_linked_worktree(make_yard, tmp_path, monkeypatch):
    yard = make_yard(agents={}, workers=1)
    yard.file.rename(yard.checkout / "treeyard.toml")
    git(yard.checkout, "worktree", "add", "-q", tmp_path / "side")
    by_hand(tmp_path / "side", {"docs/new.txt": "new\n"})
    monkeypatch.chdir(tmp_path / "side/docs")
    yard.cli("submit", "--wait", env={"TREEYARD_CONFIG": ""})
    assert (yard.checkout / "docs/new.txt").read_text() == "new\n"
