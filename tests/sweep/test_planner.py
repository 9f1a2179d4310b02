from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulated_sweep import Simulation, failing
from treeyard.sweep.planner import Policy, horizon, next_step, revised
from treeyard.sweep.progress import NextStep, Progress, Result

policies = st.builds(
    Policy,
    st.sampled_from([1, 3, 8, 64, 64]),
    st.sampled_from([1, 2, 3, 4, 4, 8]),
    st.sampled_from([0, 0.01, 0.1, 0.5, 1]),
    st.sampled_from([False, False, True]),
)
SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 200))]


def span(first, last):
    return tuple(range(first, last + 1))


def green(*run):
    return Result(run, True)


def red(*run, named=()):
    return Result(run, False, frozenset(named))


def plan(size, *results, policy=Policy(64, 4), **more):  # noqa: B008
    return next_step(policy, Progress(size, results=results, **{"target_green": True, **more}))


def test_with_no_recent_failure_only_the_top_is_gated():
    assert plan(32).start == (span(1, 32),)


def test_a_red_top_is_searched_in_groups_apart_or_else_in_prefixes():
    assert plan(30, red(*span(1, 30))).start == (span(1, 6), span(7, 12), span(13, 18), span(19, 24))
    in_order = plan(30, red(*span(1, 30)), policy=Policy(64, 4, in_order=True))
    assert in_order.start == (span(1, 6), span(1, 12), span(1, 18), span(1, 24))


def test_tasks_that_the_output_names_are_tried_in_their_places_while_the_rest_go_on():
    assert plan(6, red(*span(1, 6), named=(2, 4))).start[:3] == ((1, 2), (1, 3, 4), (1, 3, 5, 6))


def test_a_green_run_passes_over_a_task_only_once_that_is_red_in_its_own_place():
    results = [red(1, 2, 3, 4, named=[2]), red(2), green(1, 3, 4)]
    assert plan(4, *results) == NextStep(start=((1, 2),))
    assert plan(4, *results, red(1, 2)) == NextStep(land=(1, 3, 4), culprits=((1, 2),))
    assert plan(4, *results, green(1, 2)) == NextStep(land=(1, 2))


def test_nobody_is_blamed_before_the_target_is_known_to_be_green():
    results = [red(1), red(1), green(2)]
    assert plan(2, *results, target_green=False) == NextStep(check_target=(1,))


def test_the_target_is_not_gated_while_a_run_is_out_that_may_land():
    results = [red(1, 2, 3, named=[2]), red(1, 2, named=[2]), green(1, 3)]
    assert plan(3, *results, target_green=False, running=frozenset({(1,)})) == NextStep()


def test_output_still_counts_against_a_second_task_once_the_first_is_blamed():
    results = [red(1, 2, 3, 4, 5, named=[2, 4]), red(1, 3, 4, named=[4]), green(1, 3, 5)]
    step = plan(5, *results, landed=(1,), blamed=frozenset({2}))
    assert step == NextStep(land=(1, 3, 5), culprits=((1, 3, 4),))


def test_hints_from_an_earlier_train_land_and_blame_nobody():
    step = plan(3, hints=(green(1), red(1, 2), red(1, 2), green(1, 3)))
    assert (step.land, step.culprits, step.start[:2]) == ((), (), ((1, 2), (1, 3)))


def test_a_remembered_run_is_no_second_opinion_on_itself():
    progress = Progress(2, hints=(red(1),), target_green=True)
    assert not next_step(Policy(64, 4), progress.recalling(red(1))).culprits
    assert next_step(Policy(64, 4), progress.having(red(1))).culprits == ((1,),)


def test_a_result_cancels_the_runs_that_no_longer_matter():
    running = frozenset({span(1, 6), span(1, 18), span(1, 24), span(25, 30)})
    step = plan(30, red(*span(1, 20)), landed=span(1, 12), running=running)
    assert step == NextStep(cancel=(span(1, 6), span(1, 24)))


def test_batch_one_gates_in_parallel_but_skips_no_commit():
    assert plan(9, policy=Policy(1, 4)).start == (span(1, 1), span(1, 2), span(1, 3), span(1, 4))
    assert plan(9, green(1, 2), policy=Policy(1, 4), running=frozenset({(1,)})) == NextStep()


def test_stacks_shrink_with_failures_and_grow_again():
    burnt = revised(0, bad=30)
    assert horizon(Policy(64, 1, burnt)) <= 2
    assert horizon(Policy(64, 1, revised(burnt, good=300))) == 64


@given(policies, st.integers(1, 30), st.floats(0, 1), st.integers(0, 2**32))
def test_whatever_the_results_and_their_order_only_green_lands_and_the_search_ends(policy, size, reds, seed):
    dice, progress, running = Random(seed), Progress(size), set()
    for _ in range(40 * size):
        if not progress.waiting:
            break
        step = next_step(policy, replace(progress, running=frozenset(running)))
        assert running.isdisjoint(step.start)
        running = running - set(step.cancel) | set(step.start)
        assert len(running) <= policy.parallel
        seen = {(result.run, result.green) for result in progress.results}
        if step.land:
            assert (step.land, True) in seen
            assert step.land[: len(progress.landed)] == progress.landed
            assert 0 < len(step.land) - len(progress.landed) <= policy.batch
        progress = progress.after(step)
        for *beneath, culprit in step.culprits:
            assert progress.target_green
            assert ((*beneath, culprit), False) in seen
            assert beneath == [task for task in progress.landed if task < culprit]
        if step.check_target:
            progress = replace(progress, target_green=True)
        elif not (step.land or step.culprits):
            run = dice.choice(sorted(running))
            running.remove(run)
            named = dice.sample(run, min(len(run), dice.randrange(3)))
            progress = progress.having(red(*run, named=named) if dice.random() < reds else green(*run))
    assert sorted([*progress.landed, *progress.blamed]) == list(span(1, size))
    assert list(progress.landed) == sorted(progress.landed)


class World:
    """Some tasks are bad, and some fail only beside another. The output of a failure may name anybody."""

    def __init__(self, seed):
        self.dice = dice = Random(seed)
        self.tasks = range(dice.choice([2, 5, 12, 40, 90]))
        self.faults = [{task} for task in self.tasks if dice.random() < 0.05]
        self.faults += [set(dice.sample(self.tasks, 2)) for _ in range(dice.randrange(4))]
        self.output = dice.choice(["silent", "truthful", "random", "the last", "everybody"])
        self.policy = Policy(dice.choice([8, 64]), dice.choice([3, 4, 4, 8]), dice.choice([0, 0.05, 0.3]))
        self.flakes, self.greens, self.runs = lambda: False, [], 0

    def gate(self, tasks):
        self.runs += 1
        broken = [fault for fault in self.faults if fault <= set(tasks)]
        if not broken:
            if self.flakes():
                return set()
            self.greens.append(list(tasks))
            return None
        outputs = {"truthful": broken[0], "random": {self.dice.choice(tasks)}, "the last": {tasks[-1]}}
        return outputs.get(self.output, set(tasks) if self.output == "everybody" else set())

    def one_at_a_time(self):
        landed = []
        for task in self.tasks:
            if not any(fault <= {*landed, task} for fault in self.faults):
                landed.append(task)
        return landed

    def sweep(self):
        result = Simulation(self.gate, self.policy).sweep(self.tasks)
        assert all(result.landed[:count] in self.greens for _, count in result.pushes)
        assert result.landed == sorted(set(self.tasks) - set(result.blamed))
        return result


@pytest.mark.parametrize("seed", SEEDS)
def test_pairs_and_misleading_output_end_as_if_each_task_were_gated_in_turn(seed):
    world = World(seed)
    world.policy = replace(world.policy, parallel=world.dice.choice([1, 2, 4, 4, 8]))
    assert world.sweep().landed == world.one_at_a_time()


@pytest.mark.parametrize("seed", SEEDS)
def test_one_flake_in_any_run_gets_nobody_blamed(seed):
    steady = World(seed)
    steady.sweep()
    for flake in {1, *Random(seed).choices(range(1, steady.runs + 1), k=2)}:
        world = World(seed)
        world.flakes = lambda world=world, flake=flake: world.runs == flake
        assert world.sweep().landed == world.one_at_a_time()


@pytest.mark.slow
def test_with_one_run_in_ten_a_flake_few_good_tasks_are_blamed_and_no_bad_one_lands():
    wronged = tasks = 0
    for seed in range(100):
        world = World(seed)
        world.flakes = lambda world=world: world.dice.random() < 0.1
        result = world.sweep()
        assert not any(fault <= set(result.landed) for fault in world.faults)
        wronged += len(set(result.blamed) - set().union(*world.faults))
        tasks += len(world.tasks)
    assert wronged < tasks / 200


@pytest.mark.parametrize("parallel", [1, 4])
@pytest.mark.parametrize("bad", [0, 13, 40])
def test_output_that_always_names_the_wrong_task_does_not_make_the_search_linear(parallel, bad):
    misled = Simulation(lambda tasks: {tasks[-1]} if bad in tasks else None, Policy(64, parallel))
    silent = Simulation(failing({bad}), Policy(64, parallel))
    assert misled.sweep(range(64)).waves <= silent.sweep(range(64)).waves + 3


@pytest.mark.parametrize(("parallel", "names", "waves"), [(1, False, 12), (4, False, 5), (4, True, 2)])
def test_gate_runs_in_series_for_two_bad_tasks_of_32(parallel, names, waves):
    result = Simulation(failing({11, 23}, names=names), Policy(64, parallel)).sweep(range(1, 33))
    assert (result.waves, result.blamed) == (waves, [11, 23])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("percent", "parallel", "an_hour"), [(1, 4, 150), (5, 4, 50), (30, 4, 10), (5, 1, 18), (30, 1, 3.7)]
)
def test_landings_an_hour_with_ten_minute_gates(percent, parallel, an_hour):
    bad = set(Random(0).sample(range(1000), 10 * percent))
    result = Simulation(failing(bad), Policy(64, parallel)).sweep(range(1000))
    assert set(result.blamed) == bad
    assert 6 * len(result.landed) / result.waves >= an_hour
