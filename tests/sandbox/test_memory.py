"""What happens by default when memory runs short. A control group's files stand in for a small host."""

import sys

import pytest

from tests.sandbox.harness import SandboxHarness
from treeyard.sandbox import runner
from treeyard.sandbox.host.control_group import memory_limit
from treeyard.sandbox.keeper import memory

MIB = 1 << 20


def test_the_kernel_is_told_to_kill_a_command_first(tmp_path, kind):
    assert SandboxHarness(tmp_path, kind).says("cat /proc/self/oom_score_adj") == "1000"


@pytest.mark.parametrize(("holds", "host_uses", "ended"), [(70, 95, True), (10, 95, False), (70, 80, False)])
def test_the_command_that_holds_most_of_a_full_hosts_memory_is_ended(
    tmp_path, monkeypatch, holds, host_uses, ended
):
    (tmp_path / "memory.stat").write_text(f"anon {host_uses * MIB}\nanon_thp {50 * MIB}\nfile {5 * MIB}\n")
    monkeypatch.setattr(runner, "memory_limit", lambda: (100 * MIB, str(tmp_path / "memory.stat")))
    script = f"import time; held = b'x' * {holds * MIB}; time.sleep({60 if ended else 0.5})"
    exit = SandboxHarness(tmp_path, "none").run(f'{sys.executable} -IS -c "{script}"').exit
    assert (exit.cause == "limit", "of its 100 MiB" in exit.limit) == (ended, ended)


def test_after_the_kernel_has_killed_the_blame_goes_by_size(monkeypatch):
    host = memory.HostMemory((1 << 40, "unread"))
    monkeypatch.setattr(memory, "_kills", lambda: host.kills)
    assert host.verdict(137) is None
    monkeypatch.setattr(memory, "_kills", lambda: host.kills + 1)
    assert (host.verdict(137)[0], host.verdict(1)) == ("starved", None)
    host.peak = 1 << 39
    assert host.verdict(1)[0] == "limit"


@pytest.mark.parametrize(
    ("line", "top", "name", "no_limit"),
    [("0::/a/b", "", "memory.max", "max"), ("4:memory:/a/b", "memory", "memory.limit_in_bytes", str(2**63))],
)
def test_the_lowest_limit_above_the_worker_counts(tmp_path, line, top, name, no_limit):
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    (tmp_path / top / "a/b").mkdir(parents=True)
    (tmp_path / top / "a/b" / name).write_text(f"{no_limit}\n")
    assert memory_limit(tmp_path, tmp_path / "own") is None
    (tmp_path / top / "a" / name).write_text(f"{MIB}\n")
    assert memory_limit(tmp_path, tmp_path / "own") == (MIB, str(tmp_path / top / "a/memory.stat"))
