import fcntl
import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.personal.conftest import NPM
from tests.support.needs import need
from tests.support.repos import commit, git, write
from tests.support.volumes import free_bytes, mounted
from tests.support.waiting import until
from treeyard.ecosystems.cargo import builds_held_off
from treeyard.personal import seed
from treeyard.personal.config import load_user_settings
from treeyard.personal.create import CreateRequest, create

INSTALLED = NPM | {
    "node_modules/a/index.js": "main",
    "target/debug/.cargo-lock": "",
    "target/CACHEDIR.TAG": "",
    ".venv/bin/python": "",
}


@pytest.fixture
def repo(cli, cow_volume):
    repo = cli.enter(cow_volume / "app")
    write(repo, INSTALLED)
    cli.backdate(60, repo)
    return repo


def test_dependencies_and_listed_folders_are_cloned_but_nothing_durable(cli, repo):
    commit(repo, {"web/app.js": "", "treeyard.toml": '[repos.app]\nreconstructible = ["dist"]\ngates = {}'})
    cli("trust")
    write(
        repo,
        {
            "web/node_modules/.modules.yaml": "",
            "dist/app.js": "",
            ".env": "secret",
            "gone/node_modules/.modules.yaml": "",
        },
    )
    write(repo, {"app.js": "edited in the sibling"})
    cli.backdate(60, repo)
    index = (repo / ".git/index").read_bytes()

    made = cli("create", "--name", "a")

    path = Path(made["path"])
    assert made["seeded"] == ["dist", "node_modules", "target", "web/node_modules"]
    assert (made["seed_waited_ms"], made["seed_unsettled"], made["seed_skipped"]) == (0, False, None)
    assert not {".venv", ".env", "gone"} & set(os.listdir(path))
    assert (path / "web/app.js").stat().st_mtime_ns == (repo / "web/app.js").stat().st_mtime_ns
    assert (path / "app.js").stat().st_mtime > (path / "dist/app.js").stat().st_mtime
    assert git(path, "diff-files") == git(path, "status", "--short") == ""
    assert (repo / ".git/index").read_bytes() == index


def test_the_nearest_sibling_with_the_same_lockfiles_is_the_source(cli, repo):
    near = cli.create("near")
    commit(near, {"app.js": "2"})
    assert cli("create", "--name", "a", "--base", "near")["seed_from"] == str(near)
    cli("remove", near.with_name("a"))

    write(near, {"package-lock.json": "being edited"})
    assert cli("create", "--name", "b", "--base", "near")["seed_from"] == str(repo)

    commit(near, {})
    write(near, {"package-lock.json": "edited again"})
    made = cli("create", "--name", "c", "--base", "near")
    assert (made["seeded"], made["seed_skipped"]) == (["target"], "lockfile_mismatch")


def test_what_the_base_does_not_ignore_is_not_left_there(cli, repo):
    old = commit(repo, {".gitignore": "target/\n"} | dict.fromkeys(p for p in INSTALLED if "target" not in p))
    write(repo, INSTALLED)
    commit(repo, {".gitignore": "target/\nnode_modules/\n.venv/\n"})
    cli.backdate(60, repo)
    made = cli("create", "--name", "a", "--base", old)
    assert (made["seeded"], made["seed_skipped"]) == (["target"], "not_ignored")
    assert git(made["path"], "status", "--short") == ""


@contextmanager
def writing(file, seconds):
    stop = threading.Event()

    def append():
        end = time.monotonic() + seconds
        with file.open("a", buffering=1) as handle:
            while not stop.wait(0.02) and time.monotonic() < end:
                handle.write("more\n")
            handle.write("end\n")

    file.write_text("begun\n")
    thread = threading.Thread(target=append)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_file_being_written_is_waited_for(cli, repo):
    with writing(repo / "node_modules/a/index.js", 1.5):
        made = cli("create", "--name", "a")
    assert Path(made["path"], "node_modules/a/index.js").read_text().endswith("end\n")
    assert made["seed_waited_ms"] > 0
    assert not made["seed_unsettled"]


def test_edits_that_the_sibling_makes_during_the_wait_count(cli, repo, monkeypatch):
    # However long `create` takes to get there, the build must not have settled by then.
    usual = seed.QUIET_NS
    monkeypatch.setattr(seed, "QUIET_NS", 50 * 10**9)

    def say(text):
        if text.startswith("Waiting"):
            monkeypatch.setattr(seed, "QUIET_NS", usual)
            write(repo, {"app.js": "edited", "target/app": "built from the edit", "package-lock.json": "new"})

    write(repo, {"target/app": "being built"})
    made = create(repo, CreateRequest("a"), load_user_settings(), say)
    worktree, seeded = made.worktree, made.contents.seeded
    assert (seeded.paths, seeded.skipped) == (["target"], "lockfile_mismatch")
    assert (worktree.path / "app.js").stat().st_mtime > (worktree.path / "target/app").stat().st_mtime


def test_a_folder_that_never_settles_is_left_out_whole(cli, repo):
    cli.configure('seed_wait = "300ms"')
    with writing(repo / "node_modules/a/index.js", 100):
        made = cli("create", "--name", "a")
    assert (made["seeded"], made["seed_unsettled"], made["seed_skipped"]) == (["target"], True, "unsettled")
    assert not Path(made["path"], "node_modules").exists()

    cli("remove", made["path"])
    cli.backdate(60, repo)
    with (repo / "target/debug/.cargo-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made = cli("create", "--name", "b")
    assert (made["seeded"], made["seed_unsettled"]) == (["node_modules"], True)
    assert made["seed_waited_ms"] >= 300


@pytest.mark.slow
def test_a_copy_stops_at_the_floor_and_leaves_no_half_of_a_folder(cli, monkeypatch):
    with mounted("ext4", 64) as volume:
        write(cli.enter(volume / "app"), INSTALLED | {"target/big": "x" * (16 << 20)})
        cli.backdate(60, volume / "app")
        monkeypatch.setenv("TREEYARD_DISK__FLOOR", str(free_bytes(volume) - (6 << 20)))
        made = cli("create", "--name", "a")
        assert made["seed_skipped"] == "disk_budget"
        assert sorted(os.listdir(made["path"])) == [".git", ".gitignore", "app.js", "package-lock.json"]


def test_a_worktree_on_another_volume_gets_a_copy(cli, repo, tmp_path):
    made = cli("create", "--name", "a", "--path", tmp_path / "far")
    assert (made["seed_method"], made["seeded"]) == ("copy", ["node_modules", "target"])
    assert (tmp_path / "far/node_modules/a/index.js").read_text() == "main"


def crate(name, source, needs=""):
    manifest = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
    manifest += f'{needs} = {{ path = "../{needs}" }}' if needs else ""
    return {
        f"{name}/Cargo.toml": manifest,
        f"{name}/src/{'main' if 'fn main' in source else 'lib'}.rs": source,
    }


CRATES = {
    ".gitignore": "target\n",
    "Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["app", "base", "other"]',
    **crate("base", "pub fn n() -> u8 { 1 }"),
    **crate("app", 'fn main() { print!("{}", base::n()) }', "base"),
    **crate("other", 'include!(concat!(env!("OUT_DIR"), "/made.rs"));'),
    "other/data/a": "",
    "other/build.rs": """fn main() {
        println!("cargo:rerun-if-changed=data");
        let out = std::env::var("OUT_DIR").unwrap();
        println!("cargo:rustc-link-search={out}");
        std::fs::write(out + "/made.rs", "pub fn made() {}").unwrap();
    }""",
}


def cargo(folder, *args):
    """What it compiled, and what it printed."""
    need(shutil.which("cargo"), "cargo")
    done = subprocess.run(["cargo", *args, "--offline"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"Compiling (\S+)", done.stderr)), done.stdout


def test_cargo_compiles_nothing_in_a_fresh_workspace_and_just_enough_after_a_change(cli, cow_volume):
    repo = cli.enter(cow_volume / "app", CRATES)
    cargo(repo, "generate-lockfile")
    old = commit(repo, {})
    commit(repo, {"base/src/lib.rs": "pub fn n() -> u8 { 2 }"})
    assert cargo(repo, "build")[0] == {"app", "base", "other"}

    fresh, older = cli.create("fresh"), cli.create("older", "--base", old)

    assert cargo(fresh, "build")[0] == set()
    assert cargo(older, "build")[0] == {"app", "base"}
    assert [cargo(path, "run")[1] for path in (fresh, older, repo)] == ["2", "1", "2"]


def test_a_unit_with_the_siblings_path_compiled_in_is_rebuilt(cli, cow_volume):
    script = 'fn main() { println!("cargo:rustc-env=HERE={}", std::env::current_dir().unwrap().display()) }'
    files = {
        **crate("base", 'pub const AT: &str = env!("CARGO_MANIFEST_DIR");'),
        **crate("app", 'fn main() { print!("{} {}", base::AT, env!("HERE")) }', "base"),
        "app/build.rs": script,
    }
    repo = cli.enter(cow_volume / "app", CRATES | files)
    cargo(repo, "build")
    commit(repo, {})
    path = cli.create()
    assert cargo(path, "build")[0] == {"app", "base"}
    assert cargo(path, "run")[1] == f"{path}/base {path}/app"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["build", "check"])
def test_a_running_cargo_is_seen_by_its_lock(tmp_path, command):
    need(shutil.which("cargo"), "cargo")
    script = 'fn main() { std::fs::write("begun", "").unwrap(); std::fs::read("gate").unwrap(); }'
    write(tmp_path, crate("app", "") | {"app/build.rs": script})
    root = tmp_path / "app"
    os.mkfifo(root / "gate")
    with subprocess.Popen(["cargo", command, "--offline", "-q"], cwd=root):
        until((root / "begun").exists)
        with builds_held_off(root, ["target"]) as idle_during:
            (root / "gate").write_text("")
    with builds_held_off(root, ["target"]) as idle_after:
        assert (idle_during, idle_after) == (False, True)
