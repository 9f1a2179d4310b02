"""An agent's conversation, and what it has cost, carry on across an upgrade."""

import pytest

from tests.support.repos import git, make_repo, write
from tests.support.waiting import until
from tests.upgrade.installation import kill

pytestmark = pytest.mark.slow

CONFIG = """
redis_url = "{redis_url}"
disk.floor = 0
sandbox.readable = ["bin"]
repos.app = {{ url = "app.git", gates = {{}} }}
agents.claude = {{ kind = "claude", command = ["{folder}/bin/claude"] }}
"""
# Stands in for Claude Code, which reports the cost of the whole conversation so far.
CLAUDE = r"""#!/bin/sh
cat > /dev/null
say() { echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'$1'"}]}}'; }
echo '{"type":"system","subtype":"init","session_id":"talk-'$TREEYARD_TASK_ID'"}'
say Working
case "$*" in
    *--resume?talk-$TREEYARD_TASK_ID*) cost=3; echo resumed > $TREEYARD_TASK_ID ;;
    *) cost=1; echo began > $TREEYARD_TASK_ID ;;
esac
if [ $TREEYARD_TASK_ID = killed ] && [ ! -e hung ]; then touch hung; say Hanging; sleep 170; fi
echo '{"type":"result","is_error":false,"total_cost_usd":'$cost',"modelUsage":{"m":{"outputTokens":1}}}'
"""


def test_finished_and_interrupted_conversations_are_resumed(treeyard, redis_url):
    folder = treeyard.folder
    git(folder, "clone", "-q", "--bare", make_repo(folder / "app"), "app.git")
    write(folder, {"treeyard.toml": CONFIG.format(redis_url=redis_url, folder=folder), "bin/claude": CLAUDE})
    treeyard.env["ANTHROPIC_API_KEY"] = "not-a-real-key"
    worker = treeyard.start("worker", "--queue", "tasks")
    treeyard.text("enqueue", "Work.", "--id", "finished", "--approve")
    treeyard.text("wait", "finished", "--review", "--timeout", "60s")
    treeyard.text("enqueue", "Work.", "--id", "killed")
    until(lambda: "Hanging" in treeyard.text("logs", "killed"), what="the agent to hang")
    kill(worker)

    treeyard.upgrade()

    treeyard.start("worker")
    treeyard.text("reject", "finished", "--feedback", "Again.")
    treeyard.text("wait", "finished", "killed", "--review", "--timeout", "60s")
    assert "+resumed" in treeyard.text("diff", "finished")
    assert treeyard.json("show", "finished")["usage"]["cost_usd"] == 3
    assert git(folder / "app.git", "show", "main:killed") == "resumed"
