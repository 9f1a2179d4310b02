"""A release stores tasks, and today's code carries on with them.

The release runs these commands and reads this config too, so they keep to what its manual describes.
"""

import json
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import redis

from tests.support.repos import git, make_repo
from tests.support.waiting import until
from tests.upgrade.comparing import assert_kept
from tests.upgrade.installation import has_ended, kill
from treeyard_queue import Client

pytestmark = pytest.mark.slow

CONFIG = """
home = "home"
workers = 2
disk.floor = 0
http.bind = "127.0.0.1:0"
sandbox.writable = ["signals"]
agents.script.command = 'sh -e "$TREEYARD_PROMPT_FILE"'

[repos.app]
url = "app.git"
setup = "mkdir node_modules && cat /proc/sys/kernel/random/uuid > node_modules/build"
gates.finished = "test ! -e unfinished"
hooks.acquire = 'echo "LOAN=$TREEYARD_TASK_ID:$$" | tee -a acquired'
hooks.release = 'test ! -e "$TREEYARD_TASK_ID.sh" || . "./$TREEYARD_TASK_ID.sh"; echo "LOAN=$LOAN" >> released'

[repos.lib]
url = "lib.git"
land = "branch"
gates = {}
"""
STORED = {
    "landed": "landed",
    "published": "published",
    "review": "review",
    "failed": "failed",
    "cancelled": "cancelled",
    "merging": "merging",
    "running": "running",
    "queued": "queued",
    "follower": "queued",
}
"""Each task's state at the upgrade."""


def configure(folder, redis_url=None):
    for name in ("app", "lib"):
        checkout = make_repo(folder / name, {".gitignore": "node_modules/\n*.local\n"})
        git(folder, "clone", "-q", "--bare", checkout, f"{name}.git")
    (folder / "signals").mkdir()
    (folder / "treeyard.toml").write_text((f'redis_url = "{redis_url}"' if redis_url else "") + CONFIG)


def enqueue(treeyard, name, *options, repo="app", script=""):
    """Each run of the agent adds a line to the task's file: which run of `setup` made its dependencies."""
    prompt = f"echo agent of {name}\n(cat node_modules/build || echo none) >> {name}.txt\n{script}"
    treeyard.text("enqueue", prompt, "--id", name, "--repo", repo, "--label", f"kind={name}", *options)


def wait(treeyard, *names, status=0):
    treeyard.text("wait", *names, "--review", "--timeout", "60s", status=status)


def start_and_hold(treeyard, name):
    """Its agent does some work and then hangs, unless it finds that it has been here before."""
    signal = treeyard.folder / "signals" / name
    enqueue(treeyard, name, script=f"test -e {signal} || {{ touch {signal}; sleep 170; }}")
    until(signal.exists, what=f"the agent of {name}")


def store_tasks(treeyard):
    worker = treeyard.start("worker", "--queue", "tasks")
    sweeper = treeyard.start("worker", "--queue", "sweep")
    enqueue(treeyard, "landed")
    enqueue(treeyard, "published", repo="lib")
    enqueue(treeyard, "review", "--approve", "--allow", "*.txt", "--priority", "3", "--timeout", "20m")
    wait(treeyard, "landed", "published", "review")
    # The first round leaves a commit, a new file and an ignored one. Only a round that finds them passes.
    script = """
        if test -e unfinished; then mv unfinished finished; cp notes.local notes; exit; fi
        git add -A; git commit -qm draft; echo uncommitted > unfinished; echo ignored > notes.local
    """
    enqueue(treeyard, "failed", "--max-rounds", "1", script=script)
    wait(treeyard, "failed", status=1)
    sweeper.terminate()
    sweeper.wait()

    before_release = treeyard.folder / "cancelled.sh"
    before_release.write_text("exit 1")
    start_and_hold(treeyard, "cancelled")
    treeyard.text("cancel", "cancelled")
    enqueue(treeyard, "merging")
    start_and_hold(treeyard, "running")
    enqueue(treeyard, "queued")
    enqueue(treeyard, "follower", "--after", "review", "--after", "landed", script="test -e review.txt")
    treeyard.text("limit", "7")
    # Maintenance hangs in the hook that is owed, so the tickets of its other duties stay in the queue.
    before_release.write_text("touch signals/release; sleep 170")
    maintainer = treeyard.start("worker", "--queue", "maintenance")
    until((treeyard.folder / "signals/release").exists, what="maintenance to run the release hook")
    kill(maintainer)
    kill(worker)
    before_release.unlink()


def look(treeyard):
    """All that a user can read about each task."""
    seen = {"list": treeyard.json("list")}
    for name in STORED:
        seen[name] = {"show": treeyard.json("show", name)}
        seen[name] |= {command: treeyard.text(command, name) for command in ("logs", "diff")}
    for task in [*seen["list"], *(seen[name]["show"] for name in STORED)]:
        if task["state"] == "queued":
            del task["reason"]  # Not stored: it is worked out from the fleet's state at each look.
    return seen


def tickets(redis_url):
    """The job and the arguments of each ticket that waits in an RQ queue, by the ticket's id."""
    with redis.Redis.from_url(redis_url, decode_responses=True) as server:
        ids = [each for queue in server.keys("rq:queue:*") for each in server.lrange(queue, 0, -1)]
        return {each: server.hget(f"rq:job:{each}", "data") for each in ids}


def lines(file):
    return set(file.read_text().splitlines())


@pytest.mark.timeout(600)
def test_tasks_in_every_state_carry_on(treeyard, redis_url):
    folder, target = treeyard.folder, treeyard.folder / "app.git"
    configure(folder, redis_url)
    store_tasks(treeyard)
    before, old_tickets = look(treeyard), tickets(redis_url)
    build = git(target, "show", "main:landed.txt")
    owed = lines(folder / "acquired") - lines(folder / "released")
    assert {task["id"]: task["state"] for task in before["list"]} == STORED
    jobs = [json.loads(ticket)[0] for ticket in old_tickets.values()]
    assert set(jobs) == {"task", "sweep", "duty"}
    assert jobs.count("duty") > 1
    assert {loan.partition(":")[0] for loan in owed} == {"LOAN=cancelled", "LOAN=running"}
    assert "agent of failed" in before["failed"]["logs"]
    assert "+uncommitted" in before["failed"]["diff"]
    assert build != "none"

    treeyard.upgrade()

    assert_kept(before, look(treeyard))
    with Client(redis_url) as client:
        assert {task.id: task.state for task in client.list()} == STORED
        assert client.status().slots.limit == 7
        assert client.history("landed")[-1].state == "landed"
        events = client.read_events("0")
        assert set(STORED.items()) <= {(event.task, event.state) for event in events}
    # The same contract again is the same task, so it cannot land twice.
    enqueue(treeyard, "landed")

    treeyard.log.write_text("")
    treeyard.start("up")
    wait(treeyard, "queued", "running", "merging")
    until(lambda: owed <= lines(folder / "released"), what="the release hooks that were owed")
    until(lambda: not old_tickets.keys() & tickets(redis_url), what="workers to take the old tickets")
    assert treeyard.json("show", "follower")["reason"]["code"] == "waiting_for"
    treeyard.text("approve", "review", "--change", before["review"]["show"]["change"])
    treeyard.text("retry", "failed")
    treeyard.text("tell", "cancelled", "Carry on.")
    assert [
        step["said"]["text"] for step in treeyard.json("show", "cancelled")["history"] if step["said"]
    ] == ["Carry on."]
    wait(treeyard, *STORED)
    treeyard.text("down")
    treeyard.text("gc")

    # A ticket that cannot run is replaced, so its task lands all the same. Only the log tells.
    assert "Traceback" not in treeyard.log.read_text()
    trailers = git(target, "log", "--format=%(trailers:key=Treeyard-Task,valueonly)", "main").split()
    assert sorted(trailers) == sorted(STORED.keys() - {"published"})
    assert git(folder / "lib.git", "rev-parse", "treeyard/published") == before["published"]["show"]["commit"]
    # One line: no finished round ran again. Two: the files of the first run were kept. All from one `setup`.
    for name in trailers:
        runs = 2 if name in ("running", "failed", "cancelled") else 1
        assert git(target, "show", f"main:{name}.txt").split() == [build] * runs, name
    assert git(target, "show", "main:finished", "main:notes").split() == ["uncommitted", "ignored"]


def test_a_host_with_a_private_redis_is_upgraded_while_it_is_up(treeyard):
    configure(treeyard.folder)
    # With no `home`, the folder is worked out from the config's path, and must come out the same.
    config = treeyard.folder / "treeyard.toml"
    config.write_text(config.read_text().replace('home = "home"', ""))
    old = treeyard.json("up", "--detach")
    enqueue(treeyard, "review", "--approve")
    wait(treeyard, "review")
    before, hosts = treeyard.json("show", "review"), treeyard.json("status")["hosts"]
    treeyard.text("gc")

    treeyard.upgrade()

    assert treeyard.json("up", "--detach")["pid"] == old["pid"]
    treeyard.text("down")
    until(lambda: has_ended(old["pid"]), what="the old supervisor to end")
    new = treeyard.json("up", "--detach")
    assert_kept(before, treeyard.json("show", "review"))
    assert treeyard.json("status")["hosts"].keys() == hosts.keys()
    token = old["sign_in"].rpartition("=")[2]
    approval = Request(f"{new['url'].rstrip('/')}/v1/tasks/review/approve", method="POST")
    approval.add_header("Authorization", f"Bearer {token}")
    build_opener(ProxyHandler({})).open(approval).close()
    wait(treeyard, "review")
    assert treeyard.json("show", "review")["commit"] == git(treeyard.folder / "app.git", "rev-parse", "main")
    treeyard.text("gc")
