import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.needs import need
from treeyard.sandbox.bubblewrap.diagnosis import Machine, explain
from treeyard_queue.errors import TreeyardError

CHECK = """
import sys
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings

open_sandbox(Settings.model_validate({"home": sys.argv[1], "sandbox": {"network": "private"}})).check()
"""


def refusal(harness):
    with pytest.raises(TreeyardError) as caught:
        harness.sandbox.check()
    return caught.value


@pytest.mark.parametrize(
    ("present", "advice"), [([], "apt install bubblewrap"), (["bwrap"], "install slirp4netns")]
)
def test_a_missing_program_is_named(tmp_path, monkeypatch, present, advice):
    harness = SandboxHarness(tmp_path, network="private")
    (tmp_path / "bin").mkdir()
    for name in present:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    error = refusal(harness)
    assert error.code == "sandbox_unavailable"
    assert advice in error.message
    assert 'sandbox.kind = "none"' in error.message


@pytest.mark.parametrize(
    ("breakage", "advice"),
    [
        ("echo 0 > /proc/sys/user/max_user_namespaces", "sysctl -w user.max_user_namespaces="),
        ("mount -t tmpfs none /dev/net", "/dev/net/tun, which is missing"),
    ],
)
def test_a_host_that_lacks_something_is_refused_with_the_fix(tmp_path, breakage, advice):
    need(shutil.which("bwrap") and shutil.which("slirp4netns"), "bubblewrap and slirp4netns")
    # The breakage holds only in these throwaway namespaces.
    argv = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        f'{breakage} && exec "$@"',
        "-",
        sys.executable,
        "-c",
        CHECK,
        tmp_path,
    ]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode != 0
    assert advice in done.stderr.splitlines()[-1]


def test_macos_is_told_what_it_can_do(confined, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "this is macOS" in refusal(confined).message


def test_a_path_that_does_not_exist_is_a_mistake_in_the_config(tmp_path):
    error = refusal(SandboxHarness(tmp_path, writable=["cahce"]))
    assert (error.exit_status, "sandbox.writable" in error.message) == (2, True)


@pytest.mark.parametrize(
    ("failure", "machine", "advice"),
    [
        ("Permission denied: '/proc/self/setgroups'", Machine(apparmor_restricts=True), "AppArmor"),
        ("cannot create a user namespace", Machine(container=True), "seccomp=unconfined"),
        ("cannot mount /proc", Machine(container=True), "systempaths=unconfined"),
        ("slirp4netns did not start", Machine(container=True, has_tun=False), "--device /dev/net/tun"),
        ("slirp4netns did not start", Machine(may_open_tun=False), "chmod 666 /dev/net/tun"),
    ],
)
def test_each_cause_has_its_own_fix(failure, machine, advice):
    message = explain(failure, machine).message
    assert failure in message
    assert advice in message


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        ('File "keeper/mounts.py", line 9, in _enter_namespaces; AttributeError: no such', sys.executable),
        ("bwrap: Can't find source path /mount/data: Permission denied", "sandbox.readable"),
        ("bwrap: Unknown option --perms", "0.6 or later"),
        ("cannot make a file in memory: Too many open files", "knows no fix"),
    ],
)
def test_namespaces_are_not_blamed_for_another_failure(failure, advice):
    for machine in (Machine(), Machine(True, "kernel.unprivileged_userns_clone=1", container=True)):
        message = explain(failure, machine).message.removeprefix(failure)
        assert advice in message
        assert "namespaces" not in message
