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


NPM, CARGO = "node_modules/.package-lock.json", "target/CACHEDIR.TAG"


def test_only_what_is_both_ignored_and_made_by_a_tool_is_reconstructible(tmp_path):
    files = [NPM, "web/node_modules/.modules.yaml", CARGO, ".env", "data/x", "web/dist/y"]
    assert sorted_out(tmp_path, "node_modules\n.env\ndata\ndist\n", files, listed=["web/dist"]) == (
        {"node_modules", "web/node_modules", "web/dist"},
        {".env", "data/"},
    )


def test_a_tracked_file_inside_such_a_folder_is_durable(tmp_path):
    files = [NPM, "node_modules/a/b", "node_modules/patched/other"]
    found, _ = sorted_out(tmp_path, "node_modules/\n", files, tracked=["node_modules/patched/fix.js"])
    assert found == {NPM, "node_modules/a", "node_modules/patched/other"}


def test_a_file_that_an_ignore_rule_lifts_is_durable(tmp_path):
    found, _ = sorted_out(tmp_path, "target/*\n!target/notes\n", [CARGO, "target/notes", "target/debug/app"])
    assert found == {CARGO, "target/debug"}


def test_a_folder_inside_an_ignored_one_is_found_without_its_neighbours(tmp_path):
    files = ["build/cache/x", "build/results.csv", f"build/deep/{NPM}"]
    assert sorted_out(tmp_path, "build\n", files, listed=["build/cache"]) == (
        {"build/cache", "build/deep/node_modules"},
        {"build/results.csv"},
    )


def test_a_venv_that_ignores_itself_is_reconstructible(tmp_path):
    repo = make_repo(tmp_path)
    write(repo, {".venv/.gitignore": "*", ".venv/pyvenv.cfg": ""})
    assert find_ignored(Repository(repo)).reconstructible == (".venv",)


def test_a_file_a_link_or_a_repo_with_such_a_name_is_durable(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "target\nnode_modules\ntrees\n"})
    write(repo, {"target": "a file"})
    (repo / "node_modules").symlink_to(tmp_path)
    make_repo(repo / "trees/target")
    found = find_ignored(Repository(repo))
    assert (found.reconstructible, found.durable) == ((), ("node_modules", "target", "trees/"))


def test_a_name_alone_proves_nothing(tmp_path):
    files = [
        "data/target/labels.csv",
        "node_modules/notes",
        ".venv/mine",
        "target/mine",
        "target/debug/.cargo-lock",
    ]
    assert sorted_out(tmp_path, "*.csv\nnode_modules\n.venv\n/target\n", files) == (
        {"target/debug"},
        {"data/", "node_modules/", ".venv/", "target/mine"},
    )


@pytest.mark.parametrize(
    ("tracked", "stray", "made"),
    [
        (["bun.lock", "web/package.json"], [], True),
        (["bun.lock", "web/package.json"], ["web/node_modules/@s/notes"], False),
        (["web/package.json"], [], False),
        (["bun.lock"], [], False),
    ],
)
def test_an_unmarked_install_is_known_by_holding_only_packages(tmp_path, tracked, stray, made):
    files = [f"web/node_modules/{name}" for name in ("a/package.json", "@s/b/package.json", ".bin/a")]
    found, _ = sorted_out(tmp_path, "node_modules\n", files + stray, tracked=tracked)
    assert found == ({"web/node_modules"} if made else set())


def test_a_templates_record_is_evidence_only_for_the_dependency_folders_that_it_names(tmp_path):
    write(tmp_path, dict.fromkeys(["node_modules/upper", "data/target/labels", "web/node_modules/x"], ""))
    found = classify(tmp_path, ["node_modules/", "data/", "web/"], from_setup=["node_modules", "data"])
    assert (found.reconstructible, found.durable) == (("node_modules",), ("data/", "web/"))


@pytest.mark.parametrize("how", [[], ["--bare"], ["--separate-git-dir", "elsewhere"]])
@pytest.mark.parametrize("folder", ["node_modules", "dist"])
def test_a_folder_that_holds_a_repo_is_spared_whole(tmp_path, folder, how):
    write(tmp_path, {NPM: ""})
    git(tmp_path, "init", "-q", *how, f"{folder}/a/b/lib")
    found = classify(tmp_path, [f"{folder}/"], ["dist"])
    assert (found.reconstructible, found.repos) == ((), {folder: [f"{folder}/a/b/lib"]})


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
