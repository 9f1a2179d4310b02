"""Git answers in a workspace as it does in the operator's own clone."""

import json
import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.recent_git import recent_git  # noqa: F401
from tests.support.repos import commit, git, write
from treeyard.git.mirror import Mirror

NAMES = "main origin/main origin/HEAD origin '@{upstream}' 'main@{upstream}'"


@pytest.fixture(params=["system", pytest.param("recent", marks=pytest.mark.slow)])
def any_git(request):
    if request.param == "recent":
        request.getfixturevalue("recent_git")


@pytest.mark.slow
@pytest.mark.usefixtures("any_git")
def test_the_targets_names_mean_the_target_everywhere_and_after_a_fetch(make_inline_yard):
    yard = make_inline_yard(
        sandbox={"kind": "none"}, gates={"names": "sh names.sh"}, repo={"setup": "sh names.sh"}
    )
    look = f"""set -e; git fetch -q origin main; git fetch -q --tags --prune
    echo $(git rev-parse {NAMES} | uniq) $(git diff --name-only origin/main...HEAD) >> {yard.shared}/seen
    """
    target = commit(yard.checkout, {"names.sh": look})
    script = (
        "touch a; git add a; git commit -qm a; git branch -f main; git update-ref refs/remotes/origin/main @"
    )
    assert yard.run("a", f"{script}; git push origin @:main && exit 1; true", max_rounds=1).state == "landed"
    seen = (yard.shared / "seen").read_text().splitlines()
    assert seen[0] == target
    assert set(seen) == {target, f"{target} a"}
    assert seen[-1] == f"{target} a"
    assert "Nothing is pushed from a workspace" in yard.log("a")


@pytest.mark.slow
def test_turbo_finds_the_affected_packages_in_the_sweep(make_inline_yard):
    need(shutil.which("npm"), "npm")
    root = {"name": "root", "workspaces": ["packages/*"], "packageManager": "npm@10.0.0"}
    check = 'for name in $(cat *.uses); do grep -qx "$name" ../lib/exports || exit 1; done'
    files = {
        ".gitignore": "node_modules\n.turbo\n",
        "package.json": json.dumps(root | {"devDependencies": {"turbo": "2.5.8"}}),
        "turbo.json": json.dumps({"tasks": {"test": {"cache": False}}}),
        "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0"}),
        "packages/lib/exports": "alpha\nbeta\n",
        "packages/app/package.json": json.dumps(
            {"name": "app", "version": "1.0.0", "dependencies": {"lib": "*"}, "scripts": {"test": check}}
        ),
        "packages/app/first.uses": "alpha\n",
    }
    gate = "TURBO_TELEMETRY_DISABLED=1 npx turbo run test --affected --no-daemon --no-update-notifier"
    yard = make_inline_yard(
        files, repo={"setup": "npm ci"}, gates={"test": gate}, sandbox={"network": "host"}
    )
    subprocess.run(
        ["npm", "install", "--package-lock-only"], cwd=yard.checkout, check=True, capture_output=True
    )
    commit(yard.checkout, {})
    yard.add("drop", "echo alpha > packages/lib/exports")
    yard.add("use", "echo beta > packages/app/second.uses", max_rounds=1)
    assert yard.run_task()
    assert yard.run_task()
    assert [yard.client.get(name).state for name in ("drop", "use")] == ["merging"] * 2
    assert yard.wait("drop").state == "landed"
    assert yard.wait("use").reason.code == "gate_failed"
    assert "packages/app/second.uses" not in yard.files()


def test_the_clones_own_rules_and_settings_hold(make_inline_yard, tmp_path):
    write(tmp_path, {"xdg/git/ignore": "\ufeff*.swp\r\n*.keep", "xdg/git/attributes": "*.txt who=global a\n"})
    files = {".gitattributes": "*.txt who=repo\n", "a.txt": "one\n"}
    yard = make_inline_yard(files, env={"XDG_CONFIG_HOME": str(tmp_path / "xdg")})
    write(yard.checkout, {".git/info/exclude": "notes/\n!*.keep", ".git/info/attributes": "*.txt b\n"})
    git(yard.checkout, "remote", "add", "up", "https://me:hunter2@example.invalid/app.git?token=hunter2")
    git(yard.checkout, "config", "branch.main.remote", "up")
    git(yard.checkout, "config", "core.autocrlf", "true")
    script = f"""
    mkdir notes; touch notes/n x.swp x.keep; printf 'two\\r\\n' >> a.txt
    (git check-attr who a b -- a.txt; git remote get-url up; git rev-parse --abbrev-ref @{{u}}; wc -c < a.txt
    grep -r hunter2 ../git || true) > {yard.shared}/seen
    """
    task = yard.run("a", script, max_rounds=1)
    assert task.state == "landed", task.reason
    assert (yard.shared / "seen").read_text().splitlines() == [
        *("a.txt: who: repo", "a.txt: a: set", "a.txt: b: set"),
        *("https://example.invalid/app.git", "up/main", "10"),
    ]
    assert yard.files() == [".gitattributes", "a.txt", "x.keep"]
    assert git(yard.target, "cat-file", "-s", "main:a.txt") == "8"


@pytest.mark.slow
def test_a_task_that_is_sent_back_gets_the_tags_made_since(make_inline_yard):
    yard = make_inline_yard({".gitignore": "version\n"}, repo={"setup": "git describe --always > version"})
    yard.config["repos"]["app"]["gates"] = {"look": f"echo $(cat version) $(git tag) > {yard.shared}/seen"}
    yard.save()
    yard.add("a", "echo more >> a; git pack-refs --all", approve=True)
    yard.wait("a", "review")
    git(yard.checkout, "tag", "-am", "release", "v2")
    Mirror.of(yard.settings.state, yard.settings.repos["app"]).fetch_target()
    yard.client.reject("a", "Again.")
    yard.wait("a", "review")
    assert (yard.shared / "seen").read_text() == "v2 v2\n"


@pytest.mark.slow
@pytest.mark.usefixtures("recent_git")
def test_a_hook_in_the_operators_config_does_not_run_in_the_mirror(make_inline_yard, tmp_path):
    hook = (
        f'[hook "mine"]\nevent = pre-push\nevent = reference-transaction\ncommand = pwd >> {tmp_path}/ran #\n'
    )
    write(tmp_path, {"gitconfig": hook.replace("pwd", '"pwd').replace("#", '#"')})
    yard = make_inline_yard(bare=True, env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")})
    assert yard.run("a", "touch a").state == "landed"
    assert set((tmp_path / "ran").read_text().split()) == {str(yard.target)}


@pytest.mark.parametrize("side", ["transfer", "uploadpack"])
@pytest.mark.slow
def test_a_remote_that_hides_candidates_is_named_with_the_cure(make_inline_yard, side):
    yard = make_inline_yard(bare=True)
    git(yard.target, "config", f"{side}.hideRefs", "refs/treeyard")
    yard.add("a", "touch a")
    yard.wait_for_reason("a", "push_refused")
    assert "hideRefs" in yard.client.get("a").reason.message
    git(yard.target, "config", "--add", "transfer.hideRefs", "!refs/treeyard")
    assert yard.wait("a").state == "landed"


@pytest.mark.slow
def test_a_nested_repository_lands_as_files_once_it_is_no_repository(yard):
    script = """
    if [ -d web ]; then rm -rf web/.git; exit; fi
    git init -q web; cd web; touch index.js; git add .; git -c user.name=a -c user.email=a commit -qm a
    """
    assert yard.run("nested", script, max_rounds=2).state == "landed"
    assert "web/index.js" in yard.files()


@pytest.mark.parametrize("script", ["ln -s src build", "ln -s ../docs src/node_modules"])
def test_no_link_lands_in_the_place_of_an_ignored_or_dependency_folder(yard, script):
    assert yard.run("link", script, max_rounds=1).reason.code == "ignored_file"


def test_a_link_that_leaves_the_repo_waits_for_approval(yard):
    yard.add("out", "ln -s ../../elsewhere src/out; ln -s ../docs src/in")
    task = yard.wait("out", "review")
    assert task.state == "review"
    assert task.reason.message.endswith("out of the repo: src/out.")
