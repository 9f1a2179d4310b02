"""What the fleet does with an agent's outcomes. A fake CLI runs the script that its task's id names."""

import re
import shlex
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.agents.harness import recording, replaying
from tests.support.yard import Yard

WORK = 'echo "$TREEYARD_ROUND" > "$TREEYARD_TASK_ID"; '


def config(folder):
    command = ["sh", "-c", f'. {shlex.quote(str(folder))}/shared/"$TREEYARD_TASK_ID"', "cli"]
    agents = {name: {"kind": "claude", "command": command} for name in ("plain", "limited", "locked")}
    agents["daily"] = {"kind": "claude", "command": command, "daily_budget_usd": 0.01}
    agents["single"] = {"kind": "claude", "command": command, "max_concurrent": 1}
    agents |= {kind: {"kind": kind, "command": command} for kind in ("codex", "opencode")}
    agents["keyed"] = {"command": 'echo "$MY_KEY" > leak', "env": ["MY_KEY"]}
    return {
        "agents": agents,
        "gates": {"second-go": "! grep -sqx 1 mended costly"},
        "env": {"MY_KEY": "a-key-of-its-own"},
        "sandbox": {"network": "none"},
    }


@pytest.fixture
def yard(make_inline_yard, tmp_path):
    return make_inline_yard(**config(tmp_path / "yard"))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Running workers, for the tests of what happens with time, or side by side."""
    folder = tmp_path_factory.mktemp("fleet")
    with closing(Yard(folder, **config(folder))) as yard:
        yard.up()
        yield yard


def add(yard, task_id, agent, script, **terms):
    (yard.shared / task_id).write_text(script)
    return yard.add(task_id, "Do the work", agent=agent, **terms)


def test_cost_is_counted_once_across_rounds(yard):
    script = f'if [ "$TREEYARD_ROUND" = 1 ]; then {replaying("claude", "first")}; fi; '
    add(yard, "mended", "plain", WORK + script + replaying("claude", "second"))
    task = yard.wait("mended")
    assert (task.state, task.round, task.last_message) == ("landed", 2, "Mended.")
    assert task.usage == pytest.approx({"cost_usd": 0.024, "input_tokens": 4000, "output_tokens": 400})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "stream", "code"), [("limited", "429", "rate_limited"), ("locked", "401", "bad_credentials")]
)
def test_a_refusal_holds_that_agent_alone_and_spends_no_round(yard, agent, stream, code):
    first, second, other = (f"{agent}-{name}" for name in ("first", "second", "other"))
    add(yard, first, agent, WORK + replaying("claude", stream), max_rounds=1)
    assert yard.wait_for_reason(first, code).reason.resumes_at > datetime.now(UTC)
    add(yard, second, agent, WORK + replaying("claude", "first"))
    add(yard, other, "plain", WORK + replaying("claude", "first"))

    assert yard.wait(other).state == "landed"
    assert yard.wait_for_reason(second, code).attempt == 0

    (yard.shared / first).write_text(replaying("claude", "first"))
    yard.client.retry(first)
    assert [(task.state, task.round) for task in map(yard.wait, (first, second))] == [("landed", 1)] * 2
    assert first in yard.files()


def test_a_task_that_has_spent_its_budget_gets_no_further_round(yard):
    add(yard, "costly", "plain", WORK + replaying("claude", "first"), budget_usd=0.01)
    task = yard.wait("costly")
    assert (task.state, task.reason.code, task.usage["cost_usd"]) == (
        "failed",
        "budget",
        pytest.approx(0.012),
    )


@pytest.mark.usefixtures("within_one_day")
def test_a_daily_budget_bounds_a_run_and_once_spent_holds_the_agents_next_task(yard):
    add(yard, "today", "daily", f'echo "$@" > argv; {replaying("claude", "first")}')
    assert yard.wait("today").state == "landed"
    assert "--max-budget-usd=0.01" in yard.show("argv").split()
    add(yard, "tomorrow", "daily", WORK + replaying("claude", "first"))
    assert not yard.run_task()
    waiting = yard.client.get("tomorrow").reason
    assert "budget" in waiting.code
    assert yard.client.get("tomorrow").attempt == 0


def test_a_budget_that_could_not_be_kept_is_refused(yard):
    refused = yard.json("enqueue", "Do the work", "--agent", "codex", "--budget-usd", 1, status=2)
    assert "cost" in refused["error"]["message"]
    unpriced = re.sub(r'"cost":[\d.]+', '"cost":0', recording("opencode", "first")[0])
    add(yard, "unpriced", "opencode", f"{WORK}printf %s {shlex.quote(unpriced)}", budget_usd=1)
    task = yard.wait("unpriced")
    assert (task.state, task.reason.code) == ("failed", "budget")
    assert "reports no cost" in task.reason.message


@pytest.mark.slow
def test_a_good_run_that_changed_nothing_or_wrote_its_key_down_does_not_land(yard):
    add(yard, "idle", "plain", replaying("claude", "first"), max_rounds=1)
    add(yard, "leaky", "keyed", "", max_rounds=1)
    assert [yard.wait(name).reason.code for name in ("idle", "leaky")] == ["no_changes", "secret"]


def test_an_agents_own_cap_holds(fleet):
    go = shlex.quote(str(fleet.shared / "go"))
    for name in ("single-a", "single-b"):
        add(
            fleet,
            name,
            "single",
            f"until [ -e {go} ]; do sleep 0.05; done; {WORK}{replaying('claude', 'first')}",
        )
    add(fleet, "behind", "plain", WORK + replaying("claude", "first"))
    assert fleet.wait("behind").state == "landed"
    assert [fleet.client.get(name).state for name in ("single-a", "single-b")] == ["running", "queued"]
    (fleet.shared / "go").touch()
    assert fleet.wait("single-b").state == "landed"


def test_a_rate_limit_lifts_by_itself(fleet):
    limited = re.sub("refused by the stand-in", "try again in 1s", replaying("claude", "429"))
    add(
        fleet,
        "lifts",
        "plain",
        f"if [ ! -e lifts ]; then {WORK}{limited}; fi; {replaying('claude', 'first')}",
    )
    task = fleet.wait("lifts", timeout=45)
    assert (task.state, task.round, task.attempt) == ("landed", 1, 2)
