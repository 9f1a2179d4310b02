"""What a command may do in a workspace, by whom it runs for."""

import os

from tests.workspace.harness import WorkspaceHarness, sh


def test_the_agent_can_read_its_inbox_but_not_change_it(tmp_path):
    # The host writes there between rounds, and would follow a link that the agent had left.
    with WorkspaceHarness(tmp_path).claim() as workspace:
        prompt = workspace.give("prompt", b"Do it")
        assert sh(workspace, f"cat {prompt}") == "Do it"
        assert "Read-only file system" in sh(workspace, f"! touch {prompt}")


def test_treeyards_own_git_work_has_no_part_in_the_network_that_the_agent_has(tmp_path):
    hosts, script = os.readlink("/proc/self/ns/net"), "readlink /proc/self/ns/net"
    with WorkspaceHarness(tmp_path, sandbox={"network": "host"}).claim() as workspace:
        assert sh(workspace, script, "agent") == hosts
        assert sh(workspace, script, "git") != hosts
