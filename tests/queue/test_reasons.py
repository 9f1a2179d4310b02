"""Every reason that the source can give a task is in the one table of reasons."""

import re
from pathlib import Path

from treeyard_queue.reasons import REASONS

ROOT = Path(__file__).parents[2]
GIVEN = re.compile(
    r"""(?:\b(?:Transient|transient|WorkFailed|MustWait|Fatal|Blocked|AgentHeld|LostRace|TargetMoved|postpone|reason_of)\(
    |send_back\(\s*\w+,|\{\s*code\ =)\s*["'](\w*[a-z])["']""",
    re.VERBOSE,
)


def test_no_reason_is_missing_from_the_table():
    sources = [*ROOT.glob("workers/**/*.py"), *ROOT.glob("queue/**/*.lua")]
    given = {code for source in sources for code in GIVEN.findall(source.read_text())}
    assert {"host_refused", "paths_moved", "waiting_for", "worker_lost"} <= given
    assert given - REASONS.keys() == set()
