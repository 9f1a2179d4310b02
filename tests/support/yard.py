"""A whole Treeyard for end-to-end tests: a real repo, config, Redis and workers.

Starting workers takes seconds. A test that needs none should use `InlineYard`.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import cached_property

from tests.support.processes import descendants, send
from tests.support.repos import GIT_ENV, git, make_repo
from tests.support.waiting import until
from treeyard.fleet.redis.server import redis_for
from treeyard.settings import load_settings
from treeyard_queue import Client, Contract

TREEYARD = [sys.executable, "-P", "-m", "treeyard"]


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value if isinstance(value, int | float) else str(value), ensure_ascii=False)


class Yard:
    """Its one agent, `script`, runs the prompt as a shell script.

    `repo` is merged into `[repos.app]` and `top` into the top level. `shared` is a folder that every
    sandbox may write, for agents and gates to signal through. With `bare`, the target is a bare clone
    of `checkout`; otherwise it is `checkout` itself.
    """

    def __init__(self, folder, files=None, *, gates=None, repo=None, bare=False, env=None, **top):
        self.folder = folder
        self.checkout = self.target = make_repo(folder / "app", files)
        if bare:
            self.target = folder / "app.git"
            git(folder, "clone", "-q", "--bare", self.checkout, self.target)
            git(self.checkout, "remote", "add", "origin", self.target)
        self.home, self.shared, self.file = folder / "home", folder / "shared", folder / "treeyard.toml"
        self.shared.mkdir()
        self.env = {**os.environ, **GIT_ENV, "TREEYARD_CONFIG": str(self.file), **(env or {})}
        self.config = {
            "workers": 2,
            "home": self.home,
            "drain_timeout": 5,
            "repos": {"app": {"url": self.target, "gates": gates or {}, **(repo or {})}},
            "agents": {"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"'}},
            "http": {"bind": "127.0.0.1:0"},
            "disk": {"floor": 0},
            **top,
            "sandbox": {"writable": [self.shared], **top.get("sandbox", {})},
        }
        self.save()
        self._stack = ExitStack()
        self._started = []

    def save(self):
        """Write `config` again. Workers read it when they start."""
        self.file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in self.config.items()))

    @property
    def settings(self):
        return load_settings(self.file)

    @cached_property
    def redis_url(self):
        return self._stack.enter_context(redis_for(self.settings))

    @cached_property
    def client(self):
        return self._stack.enter_context(Client(self.redis_url))

    def cli(self, *args, status=0, stdin=None, env=None):
        """Run a command to its end, and check its exit status unless that is None."""
        argv = [*TREEYARD, *map(str, args)]
        done = subprocess.run(argv, env=self.env | (env or {}), input=stdin, capture_output=True, text=True)
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **how):
        return json.loads(self.cli(*args, "--json", **how).stdout)

    def start(self, *args, env=None, argv=TREEYARD):
        """Start a command, such as `worker` or `up`, that is stopped when the test ends."""
        with (self.folder / "processes.log").open("ab") as log:
            started = subprocess.Popen(
                [*argv, *map(str, args)],
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(started)
        return started

    def up(self, *args, env=None):
        """Start a supervisor, and wait for its sweep worker."""
        before = {worker.name for worker in self.client.status().workers}
        started = self.start("up", *args, env=env)

        def ready():
            assert started.poll() is None, self.process_log
            return any(w.name not in before and "sweep" in w.queues for w in self.client.status().workers)

        until(ready, what="the workers")
        return started

    @property
    def process_log(self):
        log = self.folder / "processes.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def add(self, task_id, script, **terms):
        return self.client.enqueue(Contract(**{"id": task_id, "prompt": script, "title": task_id, **terms}))

    def wait(self, task_id, *also, timeout=90):
        """Until the task has ended, or is in one of the states `also`."""
        return self.client.wait(task_id, timeout, also=also)

    def run(self, task_id, script, **terms):
        self.add(task_id, script, **terms)
        return self.wait(task_id)

    def wait_for_reason(self, task_id, code):
        def waiting():
            task = self.client.get(task_id)
            return task.reason and task.reason.code == code and task

        return self._until(waiting, f"{task_id} to show {code}")

    def _until(self, condition, what):
        return until(condition, what=what)

    def log(self, task_id):
        return "".join(chunk.text for chunk in self.client.logs(task_id))

    def show(self, path, ref="main"):
        """A file's text on the target."""
        return git(self.target, "show", f"{ref}:{path}")

    def files(self, ref="main"):
        return git(self.target, "ls-tree", "-r", "--name-only", ref).splitlines()

    def landed(self):
        """The ids in the target's first-parent trailers, oldest first."""
        trailer = "--format=%(trailers:key=Treeyard-Task,valueonly)"
        return git(self.target, "log", "--first-parent", "--reverse", trailer, "main").split()

    def stop(self):
        """Stop all that `start` started, handing back what runs."""
        alive = [started for started in self._started if started.poll() is None]
        send(signal.SIGCONT, [child for started in alive for child in descendants(started.pid)])
        for started in alive:
            started.send_signal(signal.SIGCONT)
            started.send_signal(signal.SIGQUIT)
        for started in alive:
            started.wait(60)

    def close(self):
        self.stop()
        self._stack.close()
        if "PYTEST_CURRENT_TEST" in os.environ:
            print(self.process_log)  # Shown only where the test failed.
