import subprocess

import pytest

from tests.support.repos import make_repo, write
from treeyard.base.excerpt import Excerpt
from treeyard.gates.scope import DEFAULT_PROTECTED, paths_outside, protected_paths, protected_patterns
from treeyard.git.objects import PathChange
from treeyard.settings import load_settings


def changed(*paths, mode="100644"):
    return [PathChange(path, "000000", mode, "0", "1") for path in paths]


@pytest.mark.parametrize(
    ("allow", "inside", "outside"),
    [
        (["src/app"], ["src/app", "src/app/a/.b"], ["src/app2/a", "x/src/app/a", "SRC/app/a"]),
        (["./src/", "/docs/**"], ["src/a", "docs/a/b"], ["a"]),
        (["*.md"], ["a.md"], ["docs/a.md"]),
        (["**/*.{js,ts}"], ["a.js", "a/b/c.ts"], ["a.json"]),
        (["src/**.py"], ["src/a.py", "src/a/b/c.py"], ["a.py", "src/a.js"]),
        (["app/[id]/**"], ["app/[id]/page"], ["app/other/page"]),
        (["src", "!src/vendor"], ["src/a"], ["src/vendor/a"]),
        (["!docs"], ["src/a"], ["docs/a"]),
        ([], ["anything"], []),
    ],
)
def test_allow_is_anchored_and_a_folder_covers_what_is_beneath_it(allow, inside, outside):
    assert paths_outside(changed(*inside, *outside), allow) == outside


def test_the_defaults_protect_secrets_and_what_runs_outside_the_sandbox():
    protected = [
        ".env",
        "web/.env.local",
        ".GitHub/workflows/ci.yml",
        ".claude/settings.local.json",
        "a/.envrc",
        ".gitlab-ci.yml",
        ".gitmodules",
        "web/.husky/pre-commit",
        "ops/treeyard.toml",
    ]
    free = [".env.example", "web/.env.example", "env", ".claude/notes.md", "docs/.github.md"]
    assert protected_paths(changed(*protected, *free), DEFAULT_PROTECTED) == protected
    assert protected_paths(changed(".claude", "latest", mode="120000"), DEFAULT_PROTECTED) == [".claude"]


def test_files_that_hooks_name_are_protected_and_a_pattern_can_be_lifted(tmp_path):
    config = """
    [repos.app]
    protected = ["deploy/**", "!.github/ISSUE_TEMPLATE"]
    hooks = { acquire = "./db.sh create && python tools/seed.py", release = ["sh", "my tools/drop.sh"] }
    gates = {}
    """
    write(tmp_path, {"fleet.toml": config, "tools/seed.py": "", "my tools/drop.sh": "", "real/db.sh": ""})
    (tmp_path / "db.sh").symlink_to("real/db.sh")
    settings = load_settings(tmp_path / "fleet.toml")
    protected = [
        "db.sh",
        "real/db.sh",
        "tools/seed.py",
        "my tools/drop.sh",
        "fleet.toml",
        "deploy/a",
        ".github/x",
    ]
    paths = changed(*protected, "create", "tools/other.py", ".github/ISSUE_TEMPLATE/bug.md")
    assert protected_paths(paths, protected_patterns(settings, settings.repos["app"])) == protected


def test_a_hooks_file_is_protected_when_the_config_is_in_a_clone_of_the_source(tmp_path):
    config = f'repos.app = {{ url = "{tmp_path}/app.git", gates = {{}}, hooks.acquire = "./db.sh" }}'
    clone = make_repo(tmp_path / "clone", {"ops/treeyard.toml": config, "ops/db.sh": ""})
    settings = load_settings(clone / "ops/treeyard.toml")
    patterns = protected_patterns(settings, settings.repos["app"])
    assert protected_paths(changed("ops/db.sh", "ops/notes"), patterns) == ["ops/db.sh"]


@pytest.mark.parametrize(
    ("wiring", "path"),
    [
        ("git config core.hooksPath .githooks", ".githooks/reference-transaction"),
        ("rm -rf .git/hooks; ln -s ../tools .git/hooks", "tools/pre-receive"),
        ("mkdir -p .git/hooks; ln -s ../../tools/run .git/hooks/post-index-change", "tools/run"),
        ("git config include.path ../team.gitconfig", "team.gitconfig"),
        ("git config filter.strip.clean 'python tools/run'", "tools/run"),
        ("git config filter.strip.clean '\"$(git rev-parse --show-toplevel)\"/tools/run'", "tools/run"),
        ("git config filter.strip.clean '$PWD/tools/run'", "tools/run"),
        ("git config filter.strip.clean 'python3 -u -m tools.strip'", "tools/strip.py"),
        ("git config filter.strip.clean '\"/usr/bin/python3\" -m nbstripout'", "nbstripout/__main__.py"),
    ],
)
def test_what_git_runs_in_the_checkout_is_protected_since_landing_would_run_it(tmp_path, wiring, path):
    make_repo(tmp_path, {"treeyard.toml": "repos.app.gates = {}", "tools/run": ""})
    settings = load_settings(tmp_path / "treeyard.toml")
    assert protected_patterns(settings, settings.repos["app"]) == DEFAULT_PROTECTED
    subprocess.run(["sh", "-ec", wiring], cwd=tmp_path, check=True)
    patterns = protected_patterns(settings, settings.repos["app"])
    assert protected_paths(changed(path, "src/a"), patterns) == [path]


def test_an_excerpt_keeps_both_ends_and_no_terminal_escapes():
    excerpt = Excerpt()
    for chunk in [b"first \x1b[31merror\x1b[0m\n", *[b"x" * 1000] * 1000, b"\x1b]0;title\x07summary\r\n"]:
        excerpt(chunk)
    assert str(excerpt).startswith("first error\n")
    assert str(excerpt).endswith("xsummary\n")
    assert "bytes left out" in str(excerpt)
