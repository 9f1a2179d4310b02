from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.bench.planner import simulate
from treeyard.sweep.planner import NextStep, Policy, Progress, horizon, next_step, revised

policies = st.builds(Policy, st.integers(1, 40), st.integers(1, 8), st.sampled_from([0, 0.01, 0.1, 0.5, 1]))


def test_with_no_recent_failure_only_the_top_is_gated():
    assert next_step(Policy(64, 4), Progress(32)).start == (32,)


def test_a_red_top_is_searched_in_even_steps():
    assert next_step(Policy(64, 4), Progress(30, green={30: False})).start == (6, 12, 18, 24)


def test_a_result_lands_what_it_can_and_cancels_the_runs_that_no_longer_matter():
    progress = Progress(30, green={30: False, 12: True, 20: False}, running={6, 18, 24})
    assert next_step(Policy(64, 4), progress) == NextStep(land=12, cancel=(6, 24), start=(), culprit=None)


def test_batch_one_gates_in_parallel_but_skips_no_commit():
    assert next_step(Policy(1, 4), Progress(9)).start == (1, 2, 3, 4)
    assert next_step(Policy(1, 4), Progress(9, green={2: True}, running={1})).land == 0


def test_stacks_shrink_with_failures_and_grow_again():
    burnt = revised(0, bad=30)
    assert horizon(Policy(64, 1, burnt)) <= 2
    assert horizon(Policy(64, 1, revised(burnt, good=300))) == 64


@given(policies, st.lists(st.booleans(), min_size=1, max_size=60), st.randoms())
def test_whatever_the_results_and_their_order_only_green_lands_and_the_search_ends(policy, truth, random):
    landed, green, running = 0, {}, set()
    while landed < len(truth):
        step = next_step(policy, Progress(len(truth), landed, dict(green), frozenset(running)))
        assert not set(step.start) & (running | green.keys())
        running = running - set(step.cancel) | set(step.start)
        assert len(running) <= policy.parallel
        if step.land > landed:
            gated = [landed, *sorted(k for k in green if green[k] and landed < k <= step.land)]
            assert gated[-1] == step.land
            assert all(0 < gated[n] - gated[n - 1] <= policy.batch for n in range(1, len(gated)))
        landed = step.land
        if step.culprit:
            assert (step.culprit, green[step.culprit]) == (landed + 1, False)
            return
        if landed < len(truth):
            ended = random.choice(sorted(running))
            running.remove(ended)
            green[ended] = truth[ended - 1]


def test_two_bad_tasks_of_32_take_twelve_runs_one_at_a_time():
    assert simulate([n in (11, 23) for n in range(1, 33)], batch=64, parallel=1).runs == 12


@pytest.mark.parametrize("parallel", [1, 4])
@pytest.mark.parametrize("percent", [0, 5, 10, 20, 30])
def test_the_train_is_never_far_behind_one_at_a_time(percent, parallel):
    bad = Random(0).sample([n < 10 * percent for n in range(1000)], 1000)
    result = simulate(bad, batch=64, parallel=parallel)
    assert result.landed == bad.count(False)
    assert len(bad) / result.waves >= (4 if percent <= 5 and parallel == 4 else 0.9)
