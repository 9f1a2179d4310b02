import psutil
import pytest

from tests.support.processes import alive
from tests.support.repos import git
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_a_running_fleet_is_stopped_and_nothing_of_it_is_left(make_yard, tmp_path):
    hooks = {"acquire": "touch held-$TREEYARD_WORKSPACE_ID", "release": "rm -f held-$TREEYARD_WORKSPACE_ID"}
    repo = {"land": "branch", "hooks": hooks, "setup": "mkdir node_modules"}
    yard = make_yard(gates={"test": "true"}, repo=repo, workers=1)
    # The default home, and too deep for a socket's path.
    del yard.config["home"]
    yard.save()
    state = tmp_path / ("deep" * 20)
    yard.env["XDG_STATE_HOME"] = str(state)
    supervisor = psutil.Process(yard.json("up", "--detach")["pid"])
    try:
        yard.cli("run", "--id", "published", "touch published")
        yard.cli("gc")
        yard.cli("enqueue", "--id", "busy", f"touch {yard.shared}/began; sleep 600")
        until((yard.shared / "began").exists)
        family = [supervisor, *supervisor.children(recursive=True)]
        assert list(yard.folder.glob("held-*"))

        done = yard.json("purge", "--yes")
    except BaseException:
        yard.cli("down", "--now")
        raise

    assert (done["running"], done["kept_paths"]) == (True, [])
    assert [task["id"] for task in done["tasks"]] == ["busy"]
    until(lambda: not alive(family))
    assert list(yard.folder.glob("held-*")) == []
    assert [path.name for path in state.rglob("*")] == ["treeyard", "configs"]
    names = git(yard.target, "for-each-ref", "--format=%(refname)").split()
    assert names == ["refs/heads/main", "refs/heads/treeyard/published"]
