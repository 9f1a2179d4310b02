import pytest

from tests.support.repos import git, make_repo, write
from treeyard.ecosystems.known import is_input, lockfile_governs
from treeyard.ecosystems.reconstructible import classify, find_ignored
from treeyard.git.repository import Repository


def sorted_out(tmp_path, ignore, files, *, tracked=(), listed=()):
    repo = make_repo(tmp_path / "repo", {".gitignore": ignore, "web/app.js": ""})
    write(repo, dict.fromkeys([*files, *tracked], "x"))
    if tracked:
        git(repo, "add", "-f", *tracked)
    found = find_ignored(Repository(repo), listed)
    return set(found.reconstructible), set(found.durable)


def test_only_what_is_both_ignored_and_in_a_known_folder_is_reconstructible(tmp_path):
    files = ["node_modules/a/b", "web/node_modules/c", "target/not-ignored", ".env", "data/x", "web/dist/y"]
    assert sorted_out(tmp_path, "node_modules\n.env\ndata\ndist\n", files, listed=["web/dist"]) == (
        {"node_modules", "web/node_modules", "web/dist"},
        {".env", "data/"},
    )


def test_a_tracked_file_inside_such_a_folder_is_durable(tmp_path):
    files = ["node_modules/a/b", "node_modules/patched/other"]
    found, _ = sorted_out(tmp_path, "node_modules/\n", files, tracked=["node_modules/patched/fix.js"])
    assert found == {"node_modules/a", "node_modules/patched/other"}


def test_a_file_that_an_ignore_rule_lifts_is_durable(tmp_path):
    found, _ = sorted_out(tmp_path, "target/*\n!target/notes\n", ["target/notes", "target/debug/app"])
    assert found == {"target/debug"}


def test_a_folder_inside_an_ignored_one_is_found_without_its_neighbours(tmp_path):
    files = ["build/cache/x", "build/results.csv", "build/deep/node_modules/y"]
    assert sorted_out(tmp_path, "build\n", files, listed=["build/cache"]) == (
        {"build/cache", "build/deep/node_modules"},
        {"build/results.csv"},
    )


def test_a_venv_that_ignores_itself_is_reconstructible(tmp_path):
    repo = make_repo(tmp_path)
    write(repo, {".venv/.gitignore": "*", ".venv/bin/python": ""})
    assert find_ignored(Repository(repo)).reconstructible == (".venv",)


def test_a_file_a_link_or_a_repo_with_such_a_name_is_durable(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "target\nnode_modules\ntrees\n"})
    write(repo, {"target": "a file"})
    (repo / "node_modules").symlink_to(tmp_path)
    make_repo(repo / "trees/target")
    found = find_ignored(Repository(repo))
    assert (found.reconstructible, found.durable) == ((), ("node_modules", "target", "trees/"))


def test_a_listing_cannot_name_what_is_outside(tmp_path):
    assert classify(tmp_path, ["../target/", "/target/", "target/../../x", ""]).reconstructible == ()


@pytest.mark.parametrize(
    "path", ["a/package.json", "Cargo.lock", "requirements/dev.txt", ".cargo/config.toml"]
)
def test_lockfiles_and_manifests_are_inputs(path):
    assert is_input(path)
    assert not is_input(f"{path}.md")


def test_a_lockfile_has_a_say_only_in_folders_of_its_kind_beside_or_beneath_it():
    assert lockfile_governs("pnpm-lock.yaml", "packages/a/node_modules")
    assert not lockfile_governs("Cargo.lock", "node_modules")
    assert not lockfile_governs("web/yarn.lock", "web2/node_modules")
    assert lockfile_governs("uv.lock", "docs/build")
