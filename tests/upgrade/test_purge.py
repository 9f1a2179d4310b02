import pytest

from tests.support.repos import git
from tests.upgrade.installation import kill
from tests.upgrade.test_tasks import configure, enqueue, start_and_hold, wait

pytestmark = pytest.mark.slow


def test_all_that_a_release_left_is_known_for_treeyards(treeyard):
    folder = treeyard.folder
    configure(folder)
    worker = treeyard.start("worker")
    enqueue(treeyard, "review", "--approve")
    wait(treeyard, "review")
    start_and_hold(treeyard, "running")
    kill(worker)
    treeyard.upgrade()

    done = treeyard.json("purge", "--yes")
    assert {task["id"] for task in done["tasks"]} == {"review", "running"}
    assert not (folder / "home").exists()
    assert git(folder / "app.git", "for-each-ref", "refs/treeyard") == ""
    assert sorted((folder / "released").read_text().split()) == sorted(
        (folder / "acquired").read_text().split()
    )
