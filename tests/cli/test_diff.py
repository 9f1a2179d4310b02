import sys

from tests.support.simulated_fleet import SimulatedFleet

PATCH = "diff --git a/a b/a\n@@ -1 +1 @@\n-x = 1\n+x\u3164 = 1\r\n"


def test_a_terminal_is_shown_what_is_invisible_and_a_pipe_gets_the_patch(
    treeyard, config, client, monkeypatch
):
    fleet = SimulatedFleet(client)
    fleet.add("a")
    claim = fleet.claim()
    claim.progress(diff=PATCH)
    assert treeyard("diff", "a").out == PATCH

    claim.next_round("gate_failed", "Red.", "Mend it.")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = treeyard("diff", "a")
    assert shown.out.endswith("+x\\u3164 = 1\\r\n")
    assert "as round 1 left it" in shown.err
