"""One host at a time polls a repo's forge."""

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue.errors import LeaseLost
from treeyard_queue.polls import PollTurn
from treeyard_queue.pulls import Followed, Pulls


def test_a_host_whose_poll_is_blocked_lets_another_try_and_can_then_move_nothing(client):
    here, there = (
        PollTurn(SimulatedFleet(client, host=host).store, "app", host) for host in ("here", "there")
    )
    here.take()
    with pytest.raises(LeaseLost):
        there.take()

    here.report(("forge_denied", "No token."))
    assert [(each.subject, each.code) for each in client.status().blockers] == [("forge app", "forge_denied")]
    there.take()
    there.report(None)
    assert client.status().blockers == []
    task = Followed(id="a", state="proposed", since="0", rank=1, head="c")
    for late in (here.keep, lambda: Pulls(here).merged(task, "c")):
        with pytest.raises(LeaseLost):
            late()
