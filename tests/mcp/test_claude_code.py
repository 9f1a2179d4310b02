"""The real Claude Code, as a person would drive it, with a stand-in for its model."""

import json
import subprocess
import time

import pytest

from tests.agents.harness import CLIS
from tests.agents.standin import Call, Say, StandIn
from tests.support.needs import need
from tests.support.yard import TREEYARD

pytestmark = pytest.mark.agents
PLAN = [
    {"id": "third", "prompt": "grep -q second notes; echo third >>notes", "after": ["second"]},
    {"id": "second", "prompt": "grep -q first notes; echo second >>notes", "after": ["first"]},
    {"id": "first", "prompt": "echo first >notes"},
]


def model(request):
    last = json.dumps(json.loads(request.text)[-1]).replace("\\", "")
    # Claude Code does not wait long for a server to start, and offers its tools once it has.
    if starting := "No such tool available" in last:
        time.sleep(1)
    if starting or not request.after_tool:
        return Call("mcp__treeyard__enqueue_plan", {"contracts": PLAN})
    if '"waiting": false' in last or '"is_error": true' in last:
        return Say(last)
    return Call("mcp__treeyard__wait", {"ids": [contract["id"] for contract in PLAN]})


def test_claude_code_enqueues_a_plan_that_lands_in_order(make_yard, tmp_path):
    need((CLIS / "claude").exists(), "the agent CLIs: run scripts/install-agents")
    yard = make_yard()
    yard.up()
    with StandIn(model) as standin:
        env = {name: yard.env[name] for name in ("PATH", "TREEYARD_CONFIG", "XDG_STATE_HOME")}
        env |= standin.env("claude") | {
            "HOME": str(tmp_path),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

        def claude(*args):
            how = {"cwd": yard.checkout, "env": env, "stdin": subprocess.DEVNULL, "text": True}
            return subprocess.check_output([CLIS / "claude", *args], timeout=150, **how)

        claude("mcp", "add", "treeyard", "--", *TREEYARD, "mcp")
        said = claude("-p", "Hand this to Treeyard.", "--allowedTools", "mcp__treeyard")
    assert said.count('"state": "landed"') == 3, said
    assert yard.landed() == ["first", "second", "third"]
    assert yard.show("notes").split() == ["first", "second", "third"]
