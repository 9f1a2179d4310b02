from types import SimpleNamespace

import pytest

from treeyard.base.home import Home
from treeyard.maintenance.duties import dedup


@pytest.mark.parametrize(
    ("niceness", "tasks_run", "rests"), [(19, True, [36, 24]), (19, False, []), (0, True, [])]
)
def test_a_background_duty_rests_only_while_tasks_run_and_not_for_ever(
    tmp_path, monkeypatch, niceness, tasks_run, rests
):
    home, worked, slept = Home.open(tmp_path), [], []
    monkeypatch.setattr(
        dedup, "time", SimpleNamespace(monotonic=lambda: sum(worked + slept), sleep=slept.append)
    )
    monkeypatch.setattr(dedup, "os", SimpleNamespace(nice=lambda _: niceness))
    if tasks_run:
        (home.leases / "holder").touch()
    paced = dedup.Throttle(home)
    for _ in range(4):
        worked.append(4)
        paced.rest()
    assert slept == rests
