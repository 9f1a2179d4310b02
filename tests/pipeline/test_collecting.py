"""Whatever state an agent leaves git in, its files are collected, and only they."""

import shutil
import time
from pathlib import Path

import pytest

from tests.support.repos import commit, git, write
from treeyard.git.index import refresh_entries
from treeyard.workspace.collect import Collector

SAVE = "git add -A; git commit -qm work"
MISHAPS = {
    "other-branch": f"git switch -qc side; $first; {SAVE}; $second",
    "detached": f"git switch -q --detach; $first; {SAVE}; $second",
    "on-the-target-branch": f"git switch -q main; $first; $second; {SAVE}",
    "switched-back": f"$first; $second; {SAVE}; git switch -q main",
    "half-a-rebase": f"$first; {SAVE}; $second; {SAVE}; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi main",
    "back-in-history": "git reset -q --hard HEAD~1; $first; $second",
    "orphan": f"git checkout -q --orphan new; $first; {SAVE}; $second",
    "stale-lock": "$first; $second; touch ../git/index.lock ../git/HEAD.lock",
    "no-dot-git": "$first; $second; rm .git",
    "dot-git-elsewhere": "$first; $second; echo 'gitdir: /nowhere' > .git",
    "own-repo": "$first; $second; rm .git; git init -q",
    "empty-git-folder": "$first; $second; rm -rf ../git/*",
    "broken-config": "$first; $second; echo '[[[' > ../git/config",
    "broken-index": "$first; $second; echo junk > ../git/index",
    "lying-filter": "git config filter.x.clean 'echo lie'; echo '* filter=x' > ../git/info/attributes; $first; $second",
}


@pytest.mark.parametrize("name", MISHAPS)
def test_the_files_are_still_collected(yard, name):
    commit(yard.checkout, {f"docs/before-{name}": "x\n"})
    script = (
        MISHAPS[name].replace("$first", f"echo 1 > src/{name}.1").replace("$second", f"echo 2 > src/{name}.2")
    )
    task = yard.run(name, script, max_rounds=1)
    assert task.state == "landed", task.reason
    assert git(yard.target, "show", "--format=", "--name-only", task.commit).split() == [
        f"src/{name}.{n}" for n in "12"
    ]
    assert yard.show(f"src/{name}.1") == "1"


def test_an_agent_that_amends_the_targets_own_commit_lands_its_files_as_they_stand(yard):
    commit(yard.checkout, {"src/amended": "1\n2\n3\n"})
    task = yard.run("amended", "echo 4 >> src/amended; git commit -qa --amend --no-edit", max_rounds=1)
    assert task.state == "landed", task.reason
    assert yard.show("src/amended").split() == ["1", "2", "3", "4"]


def test_an_edit_that_git_was_told_to_overlook_lands_and_a_hidden_file_stays(yard):
    commit(yard.checkout, {f"src/told/{name}": "old\n" for name in "abc"})
    script = """
    cd src/told; git update-index --assume-unchanged a; git update-index --skip-worktree b c
    echo newer | tee a b; rm c
    """
    assert yard.run("told", script, max_rounds=1).state == "landed"
    assert [yard.show(f"src/told/{name}") for name in "abc"] == ["newer", "newer", "old"]


def test_a_file_whose_line_ends_its_attributes_would_change_counts_only_once_it_is_touched(make_inline_yard):
    yard = make_inline_yard({f"{name}.bat": "a\r\nb\r\n" for name in ("left", "edited", "mode")}, bare=True)
    write(yard.checkout, {".gitattributes": "*.bat text eol=crlf\n"})
    git(yard.checkout, "add", ".gitattributes")
    git(yard.checkout, "commit", "-m", "Add attributes")
    git(yard.checkout, "push", "origin", "main")
    task = yard.run("a", "touch *.bat; echo c >> edited.bat; chmod +x mode.bat", max_rounds=1)
    assert task.state == "landed", task.reason
    assert git(yard.target, "show", "--format=", "--name-only", "main").split() == ["edited.bat", "mode.bat"]


def test_a_tool_of_the_sweeps_gates_cannot_be_replaced_by_committing_over_it(make_inline_yard):
    setup = "mkdir .venv node_modules; echo '*' > .venv/.gitignore; echo false | tee .venv/t node_modules/t"
    yard = make_inline_yard({".gitignore": "node_modules/\n"}, repo={"setup": setup}, gates={"t": "true"})
    yard.add("forced", "echo true > .venv/t; git add -f .venv/t", max_rounds=1)
    yard.add("linked", "rm -r node_modules; mkdir f; echo true > f/t; ln -s f node_modules", max_rounds=1)
    for name in ("forced", "linked"):
        task = yard.wait(name)
        assert task.state == "failed"
        assert task.reason.code == "ignored_file"


def test_collecting_runs_no_fetch_that_the_agent_configured(yard):
    script = f"""
    git config remote.o.promisor true; git config remote.o.url /nowhere
    git config remote.o.uploadpack 'touch {yard.shared}/fetched; false'
    echo {"1" * 40} > ../git/HEAD; touch src/lazy
    """
    assert yard.run("lazy", script, max_rounds=1).state == "landed"
    assert not (yard.shared / "fetched").exists()


def test_the_host_follows_no_link_in_the_outbox(yard):
    outside = yard.folder / "outside"
    outside.write_text("the host's own")
    yard.add("outbox", "touch src/outbox", approve=True)
    outbox = Path(yard.wait("outbox", "review").workspace).with_name("outbox")
    for name in ("result", "pack"):
        (outbox / name).unlink(missing_ok=True)
        (outbox / name).symlink_to(outside)
    yard.client.reject("outbox", "Again.")
    task = yard.wait("outbox", "review")
    assert task.state == "review", task.reason
    assert outside.read_text() == "the host's own"


def test_a_glob_too_large_to_use_fails_the_task_before_its_agent_runs(yard):
    task = yard.run("braces", f"touch {yard.shared}/paid", allow="src/{1..5000}")
    assert (task.state, task.attempt, task.reason.code) == ("failed", 1, "bad_glob")
    assert not (yard.shared / "paid").exists()


def test_odd_file_names_land_as_they_are(yard):
    task = yard.run(
        "odd", r"""touch ':(top)x' 'src/-rf' "$(printf 'src/new\nline')" "$(printf 'src/\377')" """
    )
    assert task.state == "landed", task.reason
    assert len(git(yard.target, "show", "--format=", "--name-only", task.commit).splitlines()) == 4


@pytest.mark.parametrize(
    ("name", "script", "allow", "code"),
    [
        ("committed", f"echo x > docs/x; {SAVE}", "src", "out_of_scope"),
        ("staged", "echo x > docs/x; git add docs", "src", "out_of_scope"),
        ("deleted", "rm docs/guide.txt", "src", "out_of_scope"),
        ("mode", "chmod +x docs/guide.txt", "src", "out_of_scope"),
        ("renamed-in", "git mv docs/guide.txt src/", "src", "out_of_scope"),
        ("forced", "touch src/a.log; git add -f src/a.log", "src", "ignored_file"),
        ("permitted", "echo > .gitignore; mkdir src/build; touch src/build/a", "**", "ignored_file"),
        ("config", "echo > treeyard.toml", "**", "protected_path"),
        ("env-test", "git add -f .env.test", "**", "secret"),
        ("key", 'echo "key=$AGENT_KEY" | tee src/key', "**", "secret"),
        ("markers", r"printf '<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n' > src/m", "**", "conflict_markers"),
        (
            "nested",
            "git init -q src/n; git -C src/n -c user.name=a -c user.email=a commit -qm a --allow-empty",
            "**",
            "unsupported_change",
        ),
    ],
    ids=lambda value: value if value.replace("-", "").isalpha() else "",
)
def test_a_change_that_breaks_a_rule_is_refused_before_anything_is_pushed(yard, name, script, allow, code):
    task = yard.run(name, script, allow=allow, max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", code), task.reason
    assert f"/{name}" not in git(yard.target, "for-each-ref")
    assert "sk-very-secret" not in yard.log(name) + yard.client.diff(name) + task.reason.message


@pytest.mark.slow
def test_no_ff_keeps_the_agents_commits_unless_one_holds_what_must_not_enter_history(make_inline_yard):
    yard = make_inline_yard(repo={"merge": "no-ff"}, bare=True)
    yard.add("clean", "touch a; git add .; git commit -qm 'Add a'; touch b")
    yard.add("leaky", f"echo x > .env; {SAVE}; git rm -q .env; touch c; {SAVE}")
    yard.add("forged", "touch d; git add .; git commit -qm d -m 'Treeyard-Task: clean'")
    assert [yard.wait(name).state for name in ("clean", "leaky", "forged")] == ["landed"] * 3
    history = git(yard.target, "log", "--format=%B", "--name-only", "main")
    assert "Add a" in history
    assert ".env" not in history
    assert history.count("Treeyard-Task: clean") == 1


def test_the_workers_own_git_variables_have_no_effect_and_no_sandbox_is_needed(make_inline_yard, tmp_path):
    stray = {"GIT_DIR": str(tmp_path), "GIT_INDEX_FILE": str(tmp_path / "index"), "GIT_EDITOR": "false"}
    yard = make_inline_yard(sandbox={"kind": "none"}, gates={"any": "git status"}, env=stray)
    assert yard.run("a", f"touch a; {SAVE}; touch b; rm .git").state == "landed"
    assert yard.files() == ["README.md", "a", "b"]
    assert not (tmp_path / "index").exists()


def test_edits_that_keep_a_files_size_and_times_are_seen_though_git_hashes_no_untouched_file(
    make_inline_yard,
):
    yard = make_inline_yard({name: f"{name}\n" for name in "abcde"})
    script = 'test -z "$(git diff-files)"; cp -p a b; mv c d; echo x > e; git add -A; git commit -qm work'
    assert yard.run("quick", script, max_rounds=1).state == "landed"
    assert {name: yard.show(name) for name in yard.files()} == {"a": "a", "b": "a", "d": "c", "e": "x"}


@pytest.mark.slow
def test_such_an_edit_is_seen_too_where_setup_has_run_in_the_workspace(make_inline_yard, monkeypatch):
    def as_on_a_fast_machine(collector, paths, real=Collector.note_unread_files):
        """There the checkout, `setup` and the agent's edit all fall in one second."""
        work, owner = collector.workspace.work, collector.workspace.context.sandbox.owner
        time.sleep(1.02 - time.time() % 1)
        (work / "b").chmod(0o644)
        refresh_entries(work.parent / "git" / "index", work, git(work, "rev-parse", "HEAD"), owner)
        real(collector, paths)
        time.sleep(0.02)
        shutil.copy2(work / "a", work / "b")

    monkeypatch.setattr(Collector, "note_unread_files", as_on_a_fast_machine)
    monkeypatch.setattr("treeyard.templates.seed._method_for", lambda _: "setup")
    yard = make_inline_yard({"a": "a\n", "b": "b\n"}, repo={"setup": "true"}, sandbox={"writable": []})
    assert yard.run("quick", "touch c", max_rounds=1).state == "landed"
    assert yard.show("b") == "a"
