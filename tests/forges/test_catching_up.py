"""Merging the target into a pull request's branch, and signing what Treeyard adds there."""

import subprocess

import pytest

from tests.support.repos import git

pytestmark = pytest.mark.forges("github")


def log_gates(pr):
    """Returns the file that lists each commit that is gated."""
    gated = pr.yard.shared / "gated"
    pr.yard.config["repos"]["app"]["gates"]["log"] = f"git rev-parse HEAD >> {gated}"
    pr.yard.save()
    return gated


@pytest.mark.forges("github", "gitlab")
@pytest.mark.parametrize("pushed_to", [False, True])
def test_a_branch_that_is_behind_catches_up_and_is_gated_before_it_is_merged(make_proposing, pushed_to):
    pr = make_proposing(forge={"merge": True})
    gated = log_gates(pr)
    pr.site.protect(up_to_date=True)
    pr.yard.add("a", "touch a")
    pr.work()
    head, target = pr.head(), pr.site.push("main", {"other.txt": "x"})
    pr.poll()
    pr.until("a", "merging", work=False)
    if pushed_to:
        head = pr.site.push("treeyard/a", {"b.txt": "mine"})

    assert (pr.until("a", "landed").round, pr.heard) == (1, [])
    merged = pr.site.pull_from("treeyard/a").head
    assert git(pr.site.bare, "log", "-1", "--format=%P", merged).split() == [head, target]
    assert merged in gated.read_text().split()
    assert ("b.txt" in pr.yard.files(), "other.txt" in pr.yard.files()) == (pushed_to, True)


def test_branches_catch_up_one_at_a_time(make_proposing):
    pr = make_proposing(forge={"merge": True})
    pr.site.protect(approvals=1, up_to_date=True)
    numbers = {name: pr.propose(name, f"touch {name}") for name in "ab"}
    for name in numbers:
        pr.until(name, "proposed", "awaiting_merge")
    pr.site.push("main", {"other.txt": "x"})
    for name, number in numbers.items():
        pr.site.review(number, verdict="approved")
        pr.site.report(pr.head(name), "build", "passed")
        pr.site.forge().pull(number)  # The forge looks at the new target only once it is asked.
    pr.poll()
    [first] = [name for name in numbers if pr.client.get(name).state == "merging"]
    [second] = set(numbers) - {first}

    pr.work()
    pr.site.report(pr.head(first), "build", "pending")
    assert pr.stays(second) == ("proposed", "awaiting_checks")
    assert f"after {first}" in pr.client.get(second).reason.message
    pr.site.report(pr.head(first), "build", "passed")
    pr.until(second, "landed")
    merged = pr.site.pull_from(f"treeyard/{second}").head
    assert pr.yard.landed() == [first, second]
    assert git(pr.site.bare, "rev-list", "--merges", merged).split() == [merged]


def test_a_forge_that_has_not_yet_tried_the_merge_is_no_wait_for_a_person(make_proposing, monkeypatch):
    pr = make_proposing(forge={"merge": True})
    with monkeypatch.context() as patch:
        patch.setattr(pr.site, "_obstacle", lambda _: "unknown")
        pr.propose()
        assert pr.stays() == ("proposed", "awaiting_checks")
        assert "will not merge it yet" in pr.client.get("a").reason.message
    pr.until("a", "landed")


def test_each_commit_that_is_added_is_signed_and_a_persons_is_left_as_it_is(make_proposing, tmp_path):
    key, signers, config = tmp_path / "key", tmp_path / "signers", tmp_path / "gitconfig"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    config.write_text(f"[gpg]\nformat = ssh\n[user]\nsigningKey = {key}\n")
    pr = make_proposing(repo={"commit": {"sign": True}}, env={"GIT_CONFIG_GLOBAL": str(config)})
    gated = log_gates(pr)

    def signatures():
        """Oldest first."""
        assert pr.head() in gated.read_text().split()
        log = ("log", "--reverse", "--first-parent", "--format=%G?", pr.head(), "^main")
        return "".join(git(pr.site.bare, "-c", f"gpg.ssh.allowedSignersFile={signers}", *log).split())

    pr.propose()
    theirs = pr.site.push("treeyard/a", {"b.txt": "mine"})
    pr.site.push("main", {"other.txt": "x"})
    pr.client.tell("a", "Say two")
    pr.next_round("echo two > a.txt")
    pr.until("a", "proposed")
    # The task's first commit, the person's, the target's merge, and the round's work.
    assert (signatures(), pr.has(theirs)) == ("GNGG", True)

    pr.site.push("main", {"a.txt": "theirs\n"})
    pr.next_round("echo both > a.txt")
    pr.until("a", "merging", work=False)
    pr.until("a", "proposed")
    assert (signatures(), pr.show("a.txt")) == ("GNGGG", "both")
