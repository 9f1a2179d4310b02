"""The chaos run's own gate and checker, on a task that is gated only once."""

from dataclasses import replace
from pathlib import Path

import pytest

from scripts.chaos import checker
from tests.support.repos import git


@pytest.mark.slow
def test_the_checker_takes_a_clean_run_of_the_landed_commit_and_not_one_in_the_tasks_own_workspace(
    make_inline_yard,
):
    script = Path(checker.__file__).with_name("gate.sh").read_text()
    yard = make_inline_yard({"gate.sh": script, "done/seed": "good 0\n"})
    record = yard.shared / "record"
    gates = {name: f"CHAOS_RECORD={record} sh gate.sh {name}" for name in checker.GATES}
    yard.config["repos"]["app"]["gates"] = gates
    yard.save()

    def ungated(*commits):
        passed = [row[1:] for row in map(str.split, record.read_text().splitlines()) if row[0] == "passed"]
        seen = checker.Evidence({"pushed": [], "added_gates": {}}, {"passed": passed}, [], [], {}, {}, [])
        return list(checker.ungated_tips(replace(seen, tips=[(commit, 2**40) for commit in commits]))), passed

    for name in ("t1", "t2"):
        yard.add(name, f"echo good 1 > done/{name}")
        yard.run_task()
    passed = ungated()[1]
    first, own = passed[0][2], passed[-1][2]
    assert [len(ungated(commit)[0]) for commit in (first, own)] == [0, 1]

    assert yard.wait("t2").state == "landed"
    tips = git(yard.target, "rev-parse", "main~1", "main").split()
    found, passed = ungated(*tips)
    assert (tips[0], found, len(passed)) == (first, [], 6)
