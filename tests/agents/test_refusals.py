"""A provider refuses one task's request, or all of them."""

import pytest

from tests.agents.harness import replaying
from tests.agents.test_fleet import WORK, add, config
from treeyard.agents import Outcome
from treeyard.agents.failures import failure_of
from treeyard.pipeline.provider import ProviderRecord

TOO_LARGE = Outcome("request_refused")
LIMIT = Outcome("rate_limited", http_status=429)
FORBIDDEN = Outcome("bad_credentials", http_status=403)


def play(tasks, refusal_for, hours=6):
    """One worker takes tasks in order, as the queue would. Returns when each was served, and who failed."""
    record, now, held_until, due, served, failed = ProviderRecord(), 1e9, 0, dict.fromkeys(tasks, 0), {}, []
    while due and now < 1e9 + hours * 3600:
        now = max(now, held_until, min(due.values())) + 1
        task = next(name for name in due if due[name] <= now)
        if not (refusal := refusal_for(task, now - 1e9)):
            record.served(task, now, now + 20)
            now, served[task] = now + 20, now - 1e9
            del due[task]
        elif (ruling := record.refused(task, refusal, now)).action == "fail":
            failed.append(task)
            del due[task]
        elif ruling.action == "hold":
            held_until = now + ruling.seconds
        else:
            due[task] = now + ruling.seconds
    return served, failed


@pytest.mark.parametrize("refusal", [TOO_LARGE, FORBIDDEN, LIMIT], ids=lambda each: each.code)
@pytest.mark.parametrize("bad", [1, 2, 5])
def test_tasks_that_are_always_refused_step_aside_and_fail(refusal, bad):
    served, failed = play(range(300), lambda task, _: task < bad and refusal)
    assert (sorted(failed), len(served)) == (list(range(bad)), 300 - bad)
    assert min(served.values()) < (70 if bad == 1 else 900)


@pytest.mark.parametrize("refusal", [TOO_LARGE, FORBIDDEN, LIMIT, Outcome("bad_credentials")], ids=repr)
def test_a_refusal_of_every_request_fails_no_task_and_is_not_met_by_all(refusal):
    asked = set()
    served, failed = play(range(300), lambda task, at: at < 7200 and (asked.add(task) or refusal))
    assert (failed, len(served)) == ([], 300)
    assert len(asked) < 50


@pytest.mark.parametrize("refusal", [FORBIDDEN, LIMIT], ids=lambda each: each.code)
def test_a_refusal_that_sets_in_after_others_were_served_fails_no_task(refusal):
    served, failed = play(range(50), lambda _, at: 100 < at < 7200 and refusal)
    assert (failed, len(served)) == ([], 50)


@pytest.mark.parametrize("period", [45, 61, 130, 300, 900])
def test_a_limit_that_comes_and_goes_fails_no_task(period):
    _, failed = play(range(200), lambda _, at: at % period > 25 and LIMIT)
    assert failed == []


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (429, "Request too large for the model on tokens per min (TPM): Limit 30000, Requested 45000.", True),
        (403, "The model requires moderation. Your input was flagged.", True),
        (429, "Rate limit reached on tokens per min.", False),
        (403, "This organization has been disabled.", False),
        (400, "The prompt is too long.", False),
    ],
)
def test_which_refusals_name_the_request(status, message, expected):
    assert failure_of(message, status).names_the_request == expected


@pytest.fixture
def yard(make_inline_yard, tmp_path):
    return make_inline_yard(**config(tmp_path / "yard"))


@pytest.mark.slow
def test_a_request_that_is_too_large_holds_nobody_and_fails_with_the_providers_words(yard):
    add(
        yard,
        "large",
        "plain",
        replaying("claude", "429").replace("refused by the stand-in", "Request too large"),
    )
    add(yard, "small", "plain", WORK + replaying("claude", "first"))
    assert (yard.run_task(), yard.run_task()) == (True, True)
    assert [yard.client.get(name).state for name in ("large", "small")] == ["queued", "merging"]
    task = yard.wait("large")
    assert (task.state, task.round, task.reason.code) == ("failed", 1, "request_refused")
    assert "Request too large" in task.reason.message


@pytest.mark.slow
def test_resume_ends_the_wait_of_a_task_that_stepped_aside(yard):
    add(yard, "one", "plain", replaying("claude", "401").replace("401", "403"))
    yard.run_task()
    assert not yard.client.store.redis.exists("treeyard:holds")
    assert not yard.run_task()
    yard.client.resume()
    assert yard.run_task()
