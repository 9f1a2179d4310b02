"""Counting one run's spending, whatever order the news of it comes in."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.agents.harness import Ledger
from treeyard.agents import spending
from treeyard.agents.report import Report
from treeyard.agents.spending import ConversationState, Tab


@pytest.mark.parametrize(("cost", "admitted"), [(0.5, True), (1.5, False)])
def test_a_request_waits_for_the_cost_of_the_last_reply(tmp_path, monkeypatch, cost, admitted):
    monkeypatch.setattr(spending, "_REPORT_WAIT", 60)
    tab = Tab(ConversationState(), tmp_path / "note", Ledger(1, None), budgeted=True)
    assert tab.admits(awaits_cost=True)
    with ThreadPoolExecutor() as pool:
        second = pool.submit(tab.admits, awaits_cost=True)
        assert not wait([second], 0.05).done
        with tab.lock:
            tab.record(report := Report(spent={"cost_usd": cost}, replies=1))
            tab.check(report)
        assert second.result(10) == admitted


@pytest.mark.parametrize("remembered", [3, 1], ids=["it saved its count", "it was killed before it could"])
def test_a_killed_runs_replies_are_counted_once_when_the_conversation_goes_on(remembered):
    state = ConversationState(conversation="one", totals={"cost_usd": 1})
    state = state.after(Report(worked=True, metered={"cost_usd": 2}))
    state = state.after(Report(totals={"cost_usd": remembered}))
    state = state.after(Report(worked=True, metered={"cost_usd": 4}, totals={"cost_usd": remembered + 4}))
    assert state.spent == {"cost_usd": 6}
