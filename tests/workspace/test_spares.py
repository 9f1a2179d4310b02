"""A checkout that is made from a spare cannot be told from a fresh one, whatever was done to the spare."""

import fcntl
import itertools
import mmap
import os
import random
import shutil
import stat
import struct
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.needs import need
from tests.support.repos import git, make_repo
from tests.support.volumes import mounted
from tests.workspace.harness import FILES, SETUP, WorkspaceHarness, sh
from treeyard.base.faults import Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.tree import delete
from treeyard.disk.inventory import Inventory, keeps_exact_ctimes
from treeyard.maintenance import run_duty
from treeyard.workspace import reuse, scratch_workspace
from treeyard.workspace.spares import clean_spares, spares_of

NAMES = ["a", "b", "c.txt", "d e", "caf\u00e9", "ignored.local"]
RULES = ["*.txt text eol=crlf\n", "* ident\n", "* -text\n", "b text eol=crlf\n"]
SUBMODULES = ("work/module", "work/vendor/lib")
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40


@pytest.fixture(autouse=True)
def _filesystem(tmp_path):
    need(keeps_exact_ctimes(tmp_path), "a temporary folder on ext4, XFS or Btrfs")


@contextmanager
def checkout(host, commit=None):
    with scratch_workspace(host.context, commit or host.target, LeaseGuard(), resources=False) as workspace:
        yield workspace


@contextmanager
def fresh_checkout(host, commit=None):
    aside = host.home.spares.rename(host.folder / "aside")
    with checkout(host, commit) as workspace:
        yield workspace
    shutil.rmtree(host.home.spares)
    aside.rename(host.home.path / "spares")


def everything_in(folder):
    return sorted(
        os.path.join(above, name) for above, folders, files in os.walk(folder) for name in folders + files
    )


def flags_of(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return struct.unpack("i", fcntl.ioctl(descriptor, GET_FLAGS, bytes(4)))[0] & NO_DUMP
    finally:
        os.close(descriptor)


def picture_of(workspace):
    """All that a command could find out. Mtimes are given as distances from the date of the checkout."""
    found, date = {}, workspace.pristine.inventory.date
    for top in ("work", "git", "home", "agent-home", "tmp", "inbox", "outbox"):
        for path in [str(workspace.root / top), *everything_in(workspace.root / top)]:
            status, name = os.lstat(path), os.path.relpath(path, workspace.root)
            facts = [status.st_mode, status.st_uid, status.st_gid, os.listxattr(path, follow_symlinks=False)]
            if stat.S_ISLNK(status.st_mode):
                facts += [os.readlink(path), status.st_nlink]
            elif stat.S_ISREG(status.st_mode) and not name.endswith("/index"):
                with open(path, "rb") as file:
                    facts += [file.read(), status.st_nlink, flags_of(path)]
            elif stat.S_ISDIR(status.st_mode):
                facts += [flags_of(path)]
            if name.startswith("work/") and name != "work/.git" and not name.startswith(SUBMODULES):
                facts.append(status.st_mtime_ns - date)
            found[name] = facts
    return found | {"index": git(workspace.work, "ls-files", "--stage", "-v")}


def inodes_of(workspace):
    return {os.path.relpath(p, workspace.work): os.lstat(p).st_ino for p in everything_in(workspace.work)}


def files_that_git_doubts(workspace):
    """`diff-files` goes by the index's stamps alone. Here on the host, owners look different."""
    rows = git(workspace.work, "ls-files", "-z", "--debug").split("\0")
    names = [rows[0], *(row.split("\n", 5)[5] for row in rows[1:-1])]
    doubted = []
    for name, row in zip(names, rows[1:], strict=True):
        seen = os.lstat(workspace.work / name)
        stamps = [
            "ctime: {}:{}\n".format(*divmod(seen.st_ctime_ns, 10**9)),
            "mtime: {}:{}\n".format(*divmod(seen.st_mtime_ns, 10**9)),
            f"ino: {seen.st_ino & 0xFFFFFFFF}\n",
            f"size: {seen.st_size}\t",
        ]
        doubted += [name] * (not stat.S_ISDIR(seen.st_mode) and not all(stamp in row for stamp in stamps))
    return doubted


def history(dice, host, length):
    """Commits in which files, links, folders and submodules take one another's places."""
    files, stream = {}, ""
    for number in range(length):
        for _ in range(dice.randrange(4) if number else 40):
            path = "/".join(dice.choices(NAMES, k=dice.choice([1, 2, 3, 3, 3, 4])))
            files = {p: v for p, v in files.items() if not f"{p}/".startswith(f"{path}/") or not number}
            if any(f"{p}/".startswith(f"{path}/") for p in files) or dice.random() < 0.2:
                continue
            files = {p: v for p, v in files.items() if not path.startswith(f"{p}/")}
            mode = dice.choice(["100644", "100644", "100755", "120000"])
            files[path] = mode, dice.choice(NAMES) if mode == "120000" else f"$Id$\n{dice.randrange(10)}\n"
        if dice.random() < 0.15:
            files[dice.choice([".gitattributes", "rules/.gitattributes"])] = "100644", dice.choice(RULES)
        stream += f"commit refs/heads/main\ncommitter T <t@t> {number + 1} +0000\ndata 0\n"
        stream += "deleteall\n" if number else f"from {host.target}\ndeleteall\n"
        for path, (mode, text) in (files | {".gitignore": ("100644", "*.local\n")}).items():
            stream += f"M {mode} inline {path}\ndata {len(text.encode())}\n{text}\n"
        stream += f"M 160000 {host.target} module\n" * (dice.random() < 0.3)
    git(host.source, "fast-import", "--quiet", stdin=stream)
    return git(host.source, "rev-list", f"-{length}", "--reverse", host.context.mirror.fetch_target()).split()


def overwrite(path, _):
    with open(path, "r+b") as file:
        file.write(b"X")


def overwrite_by_mapping(path, _):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] ^= 1


def set_flag(path, _):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flags = struct.unpack("i", fcntl.ioctl(descriptor, GET_FLAGS, bytes(4)))[0]
        fcntl.ioctl(descriptor, SET_FLAGS, struct.pack("i", flags | NO_DUMP))
    finally:
        os.close(descriptor)


def swap(path, other):
    os.rename(path, f"{path}~")
    os.rename(other, path)
    os.rename(f"{path}~", other)


def replace_with_copy(path, _):
    subprocess.run(["cp", "-a", path, f"{path}~"], check=True)
    remove(path, None)
    os.rename(f"{path}~", path)


def hide_behind_link(path, _):
    os.rename(path, f"{path}~")
    os.symlink(f"{os.path.basename(path)}~", path)


def remove(path, _):
    delete(os.path.dirname(path), os.path.basename(path))


TAMPERINGS = [
    overwrite,
    overwrite_by_mapping,
    set_flag,
    swap,
    replace_with_copy,
    hide_behind_link,
    remove,
    lambda path, _: os.chmod(path, stat.S_IMODE(os.lstat(path).st_mode) ^ 0o2011),
    lambda path, _: os.chmod(path, 0o500),
    lambda path, _: os.setxattr(path, "user.note", b"x"),
    lambda path, _: os.utime(path, (1, 1)) or True,
    lambda path, _: os.link(path, f"{path}.local"),
    lambda path, _: os.link(path, path[: path.index("/work/")] + "/tmp/link"),
    lambda path, _: os.mkdir(f"{path}/empty"),
    lambda path, _: os.makedirs(f"{path}/.git/hooks"),
    lambda path, _: os.mkfifo(f"{path}/left.local"),
    lambda path, _: os.symlink("/etc", f"{path}/.gitattributes"),
    lambda path, other: os.rename(path, f"{other}/moved"),
]


def tamper(dice, workspace):
    """Each change is followed by putting the mtimes back."""
    for _ in range(dice.randrange(8)):
        paths = [str(workspace.work) + "/.", *everything_in(workspace.work)]
        path, other = dice.choices(paths, k=2)
        with suppress(OSError, ValueError):
            times = {each: os.lstat(each) for each in (path, other, os.path.dirname(path))}
            tampering = dice.choice(TAMPERINGS)
            if path.endswith("/.") and tampering in (replace_with_copy, remove):
                continue
            if (not os.path.islink(path) or tampering in (swap, remove)) and not tampering(path, other):
                for each, seen in times.items():
                    os.utime(each, ns=(seen.st_atime_ns, seen.st_mtime_ns), follow_symlinks=False)
    for name in ("git/index", "git/config", "git/info/attributes", "home/.profile", "agent-home/x", "tmp/x"):
        (workspace.root / name).write_text("* text eol=crlf\n")


def check_against_fresh_ones(folder, seed, rounds):
    dice, host, kept = random.Random(seed), WorkspaceHarness(folder), 0
    commits, before = history(dice, host, rounds), {}
    for number in range(rounds):
        commit = commits[max(0, number - dice.choice([0, 0, 0, 1, 3]))]
        with fresh_checkout(host, commit) as workspace:
            expected = picture_of(workspace)
        with checkout(host, commit) as workspace:
            assert picture_of(workspace) == expected, f"round {number}"
            assert files_that_git_doubts(workspace) == []
            kept += bool(before.items() & (before := inodes_of(workspace)).items())
            tamper(dice, workspace)
        if dice.random() < 0.4:
            clean_spares(host.home)
    assert kept >= rounds // 3, "hardly anything was reused, so this has shown little"


def test_a_reused_checkout_is_like_a_fresh_one_after_any_tampering(tmp_path):
    check_against_fresh_ones(tmp_path, 0, 6)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "seed"), [("ext4", 1), ("xfs", 2), ("btrfs", 3)])
def test_that_holds_over_many_rounds_on_each_filesystem(kind, seed):
    with mounted(kind) as volume:
        check_against_fresh_ones(volume, seed, 50)


def test_no_tampering_goes_unseen(tmp_path):
    for number, tampering in enumerate(TAMPERINGS):
        for victim, other in (("one/file", "two/file"), ("one", "two")):
            work = tmp_path / f"{number}-{len(victim)}" / "work"
            for name in ("one", "two", "../tmp"):
                (work / name).mkdir(parents=True)
                (work / name / "file").write_text("same")
            inventory = Inventory.of_empty(work, 10**18)
            inventory.add(work, ["one/file", "two/file"])
            inventory.save(work.parent / "inventory")
            assert inventory.touched(work) == {""}
            try:
                forged = not tampering(str(work / victim), str(work / other))
            except (NotADirectoryError, IsADirectoryError, PermissionError):
                continue
            if forged and os.path.lexists(work / victim):
                os.utime(work / victim, ns=(10**18, 10**18), follow_symlinks=False)
            assert victim in inventory.touched(work), f"tampering {number}"


@pytest.mark.slow
def test_what_a_command_left_in_the_sandbox_reaches_no_later_one(tmp_path):
    host = WorkspaceHarness(tmp_path, FILES | {"docs/kept.txt": "kept\n"}, setup=SETUP)
    look = "find . $HOME -printf '%p %M %n\\n' | sort; cat src/a.txt node_modules/dep; git status --short"
    with host.sweep(host.target) as workspace:
        expected, inode = sh(workspace, look, "gate"), (workspace.work / "docs/kept.txt").stat().st_ino
        sh(
            workspace,
            """touch -r src/a.txt $HOME/time; echo b >src/a.txt; touch -r $HOME/time src/a.txt
            git update-index --assume-unchanged src/a.txt; rm -r node_modules; mkdir src/empty; chmod 0 src
            (while sleep 0.01; do echo more >>docs/kept.txt; done) </dev/null >/dev/null 2>&1 & kill -STOP $!""",
            "gate",
        )
    with host.sweep(host.target) as workspace:
        assert sh(workspace, look, "gate") == expected
        assert (workspace.work / "docs/kept.txt").stat().st_ino == inode


@pytest.mark.slow
def test_large_files_and_submodules_are_as_in_a_fresh_checkout(tmp_path):
    host = WorkspaceHarness(tmp_path, {".gitattributes": "*.bin filter=lfs -text\n"})
    make_repo(tmp_path / "lib", {"file": "one\n"})
    git(host.source, "lfs", "install", "--local")
    git(host.source, "-c", "protocol.file.allow=always", "submodule", "-q", "add", "../lib", "vendor/lib")
    host.advance({f"art/{name}.bin": name * 2000 for name in ("kept", "edited", "replaced")})
    with checkout(host) as workspace:
        inode = (workspace.work / "art/kept.bin").stat().st_ino
        sh(
            workspace,
            "echo x | tee -a art/edited.bin vendor/lib/file vendor/lib/new; git -C vendor/lib tag t",
        )
    host.advance({"art/replaced.bin": "new", "art/added.bin": "added"})
    with fresh_checkout(host) as workspace:
        expected = picture_of(workspace)
    assert b"added" in expected["work/art/added.bin"]
    assert b"one\n" in expected["work/vendor/lib/file"]
    with checkout(host) as workspace:
        assert picture_of(workspace) == expected
        assert (workspace.work / "art/kept.bin").stat().st_ino == inode
        assert sh(workspace, "git status --short") == ""


@pytest.mark.slow
def test_what_a_hook_did_before_a_template_set_the_dates_is_not_passed_on(tmp_path):
    edit = 'test -e once || { touch once; cd "$TREEYARD_WORKSPACE"; echo two >package.json; git add -u; }'
    host = WorkspaceHarness(tmp_path, warm="true", hooks={"acquire": edit, "release": "true"})
    with host.sweep(host.target) as workspace:
        assert (workspace.work / "package.json").read_text() == "two\n"
    with host.sweep(host.target) as workspace:
        assert sh(workspace, "cat package.json; git status --short") == "one"


@pytest.mark.slow
def test_a_worker_that_dies_at_any_rename_leaves_nothing_that_is_taken_for_clean(tmp_path):
    host = WorkspaceHarness(tmp_path)
    with fresh_checkout(host) as workspace:
        expected = picture_of(workspace)
    for fatal in itertools.count():
        with checkout(host) as workspace:
            (workspace.work / "src/a.txt").write_text("b\n")
        if not (child := os.fork()):
            renames, real = itertools.count(), os.rename
            os.rename = lambda *a, **k: os._exit(9) if next(renames) == fatal else real(*a, **k)  # noqa: B023
            try:
                clean_spares(host.home)
                with checkout(host) as workspace:
                    (workspace.work / "package.json").write_text("two\n")
            finally:
                os._exit(0)
        died = os.waitpid(child, 0)[1]
        with checkout(host) as workspace:
            assert picture_of(workspace) == expected, f"rename {fatal}"
        if not died:
            break
    assert fatal > 10


@pytest.fixture
def host(tmp_path):
    """It has a used spare."""
    host = WorkspaceHarness(tmp_path)
    with checkout(host) as workspace:
        host.born = (workspace.work / "src/a.txt").stat()
    return host


def is_reused(host):
    with checkout(host) as workspace:
        assert (workspace.work / "src/a.txt").read_bytes().rstrip() == b"a"
        return os.path.samestat((workspace.work / "src/a.txt").stat(), host.born)


def test_a_spare_is_not_used_after_a_reboot(host, monkeypatch):
    assert is_reused(host)
    monkeypatch.setattr(reuse, "this_boot", lambda: "another")
    assert not is_reused(host)
    assert len(spares_of(host.home)) == 1


def test_a_spare_is_not_used_for_a_commit_with_other_attributes(host):
    host.advance({".gitattributes": "*.txt text eol=crlf\n"})
    with checkout(host) as workspace:
        assert (workspace.work / "src/a.txt").read_bytes() == b"a\r\n"


@pytest.mark.slow
def test_a_spare_is_not_used_once_the_operator_has_changed_how_files_are_written(host):
    git(host.source, "config", "core.autocrlf", "true")
    with checkout(host) as workspace:
        assert (workspace.work / "src/a.txt").read_bytes() == b"a\r\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["inventory", "index"])
def test_a_damaged_spare_costs_only_a_fresh_checkout(host, name):
    file = spares_of(host.home)[0].folder / name
    file.write_bytes(file.read_bytes()[:50])
    assert not is_reused(host)


@pytest.mark.slow
def test_a_file_deleted_from_a_clean_spare_is_written_again(host):
    clean_spares(host.home)
    (spares_of(host.home)[0].folder / "work/src/a.txt").unlink()
    with checkout(host) as workspace:
        assert (workspace.work / "src/a.txt").read_text() == "a\n"


@pytest.mark.slow
def test_a_workspace_in_which_something_may_still_run_gives_no_spare(host, tmp_path, monkeypatch):
    with checkout(host) as workspace:
        shell = subprocess.Popen(["cat"], cwd=workspace.work / "src", stdin=subprocess.PIPE)
    with shell:
        assert spares_of(host.home) == []

    def lose_keeper(*_):
        raise Transient("sandbox_failed", "The keeper was killed.")

    monkeypatch.setattr(host.context.sandbox, "run", lose_keeper)
    with checkout(host) as workspace, pytest.raises(Transient):
        sh(workspace, "true")
    assert spares_of(host.home) == []

    unreleased = WorkspaceHarness(tmp_path / "hook", hooks={"release": "false"})
    with unreleased.sweep(unreleased.target):
        pass
    unconfined = WorkspaceHarness(tmp_path / "none", sandbox={"kind": "none"})
    with checkout(unconfined):
        pass
    assert spares_of(unreleased.home) == spares_of(unconfined.home) == []


@pytest.mark.slow
def test_files_are_newer_than_anything_in_a_cache_that_tasks_share(tmp_path):
    (cache := tmp_path / "cache").mkdir()
    host = WorkspaceHarness(tmp_path, sandbox={"writable": [str(cache)]})
    with checkout(host) as workspace:
        host.born = (workspace.work / "src/a.txt").stat()
        (cache / "built").touch()
    with checkout(host) as workspace:
        now = (workspace.work / "src/a.txt").stat()
    assert now.st_ino == host.born.st_ino
    assert now.st_mtime_ns >= (cache / "built").stat().st_mtime_ns


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        {"hooks": {"acquire": "true", "release": "true"}},
        {"sandbox": {"host_ports": [5432]}},
        {"sandbox": {"network": "filtered", "allow_hosts": ["build.example.com"]}},
        {"sandbox": {"network": "private"}},
        {"sandbox": {"network": "host"}},
    ],
    ids=["hook", "host_ports", "allow_hosts", "private", "host"],
)
def test_a_service_that_goes_by_size_and_mtime_sees_that_a_file_has_changed(tmp_path, config):
    host, seen = WorkspaceHarness(tmp_path, **config), set()
    for commit in (host.target, host.candidate({"src/a.txt": "b\n"}), host.target):
        with checkout(host, commit) as workspace:
            status = (workspace.work / "src/a.txt").stat()
            seen.add((status.st_size, status.st_mtime_ns))
    assert len(seen) == 3


@pytest.mark.slow
def test_what_acquire_started_and_no_hook_stops_cannot_write_to_a_later_checkout(tmp_path):
    host = WorkspaceHarness(tmp_path, hooks={"acquire": "true"})
    with host.sweep(host.target) as workspace:
        # As a container's bind mount does, this follows the folder wherever it is moved.
        folder = os.open(workspace.work / "src", os.O_RDONLY)
    try:
        with host.sweep(host.target) as workspace:
            with suppress(FileNotFoundError):
                os.mkdir("generated", dir_fd=folder)
            assert os.listdir(workspace.work / "src") == ["a.txt"]
    finally:
        os.close(folder)


def test_maintenance_deletes_leftovers_and_then_leaves_a_spare_alone(host, client):
    with checkout(host) as workspace:
        (workspace.work / "src/secret.local").write_text("secret")
    run_duty("trash", host.settings, client.store, host.context.sandbox)
    assert not list(host.home.path.rglob("secret.local"))
    stamps = {path: os.lstat(path).st_ctime_ns for path in everything_in(host.home.spares)}
    for duty in ("trash", "evict"):
        assert run_duty(duty, host.settings, client.store, host.context.sandbox).actions == []
    assert {path: os.lstat(path).st_ctime_ns for path in everything_in(host.home.spares)} == stamps
    assert is_reused(host)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("disk", "idle", "left"),
    [({}, 0, 3), ({}, 700, 2), ({"idle_ttl": "1h"}, 3700, 0), ({"floor": "1000 TB"}, 0, 0)],
)
def test_spares_are_evicted_when_idle_and_below_the_floor(tmp_path, client, disk, idle, left):
    host = WorkspaceHarness(tmp_path, disk=disk)
    with checkout(host), checkout(host), checkout(host):
        pass
    for spare in spares_of(host.home):
        earlier = int((spare.since - idle) * 1e9)
        spare.folder.rename(host.home.spares / f"{spare.mirror}-{spare.recipe}-{earlier:016x}.used")
    run_duty("evict", host.settings, client.store, host.context.sandbox)
    assert len(spares_of(host.home)) == left


def test_the_sandbox_refuses_the_calls_that_swap_blocks_between_files(host):
    ask = """
import fcntl, os
for request in (0xC028660F, 0xC0C0586D, 0x80086601):
    try:
        fcntl.ioctl(os.pipe()[0], request, 0)
    except OSError as error:
        print(type(error).__name__)
"""
    with checkout(host) as workspace:
        answers = sh(workspace, f"python3 -IS -c '{ask}'").split()
    assert answers == ["PermissionError", "PermissionError", "OSError"]


def test_a_spare_that_is_at_the_wanted_commit_is_taken_before_a_newer_one(tmp_path):
    host = WorkspaceHarness(tmp_path)
    old, new = host.target, host.advance({"src/a.txt": "b\n"})
    with checkout(host, new), checkout(host, old) as workspace:
        born = (workspace.work / "package.json").stat()
    with checkout(host, old) as workspace:
        assert os.path.samestat((workspace.work / "package.json").stat(), born)
