import os
import pty
import subprocess

import pytest

from tests.sandbox.harness import SandboxHarness, keeper_of
from treeyard.base.faults import Transient
from treeyard.sandbox.unconfined.leftovers import ProcessInfo, ProcessMarks, belonging

TRAIL = ProcessMarks(mark="ours", folder="/yard/work", began=100, group=50)


def seen(pid, parent=1, group=0, started=200, mark=None, folder="/", terminal=False):
    return ProcessInfo(pid, parent, group, started, mark, folder, terminal, orphan=parent == 1)


def test_leftovers_are_known_by_group_mark_folder_or_descent():
    ours = [seen(2, group=50), seen(3, mark="ours"), seen(4, folder="/yard/work/src"), seen(5, parent=4)]
    assert belonging(TRAIL, [*ours, seen(6, mark="another"), seen(7, folder="/yard/work2")]) == {2, 3, 4, 5}


def test_what_a_person_runs_in_the_same_folder_is_not_a_leftover():
    here = {"folder": "/yard/work"}
    shell = seen(2, terminal=True, **here)
    older = seen(3, started=10, **here)
    editors_helper = seen(4, parent=99, **here)
    tmux = [seen(5, **here), seen(6, parent=5, terminal=True)]
    assert belonging(TRAIL, [shell, older, editors_helper, *tmux]) == set()


def test_a_persons_shell_in_the_workspace_survives_the_clean_up(tmp_path):
    harness = SandboxHarness(tmp_path, "none")
    screen, terminal = pty.openpty()
    with harness.running("(setsid env -i sleep 600 &); : > ready; sleep 600") as ran:
        harness.wait_for("ready")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        with subprocess.Popen(["setsid", "--ctty", "sh", "-i"], cwd=harness.work, **streams) as shell:
            try:
                keeper_of(os.getpid()).kill()
                with pytest.raises(Transient):
                    ran.result()
                assert [one.pid for one in harness.processes()] == [shell.pid]
            finally:
                shell.kill()
                os.close(screen)
                os.close(terminal)
