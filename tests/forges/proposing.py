"""An `InlineYard` whose repo has `land = "pr"`, with a poller that runs when the test says so."""

import time

from tests.support.repos import git
from tests.support.waiting import until
from treeyard.fleet.poller import Poller

# It logs each round's feedback. In its first round it runs the prompt, and in later ones what `next_round` left.
AGENT = """
if [ -s "$TREEYARD_FEEDBACK_FILE" ]; then
  { cat "$TREEYARD_FEEDBACK_FILE"; printf '\\n=====\\n'; } >> {shared}/heard
  if [ -e {shared}/next ]; then mv {shared}/next {shared}/now; sh -e {shared}/now; fi
else
  sh -e "$TREEYARD_PROMPT_FILE"
fi
"""
POLL = 0.05


class Proposing:
    def __init__(self, make_yard, files=None, *, forge=None, repo=None, **config):
        self.yard = yard = make_yard(files, forge={"poll": POLL, **(forge or {})}, repo=repo, **config)
        self.site, self.client = yard.site, yard.client
        yard.config["repos"]["app"]["land"] = "pr"
        yard.config["agents"]["script"]["command"] = AGENT.replace("{shared}", str(yard.shared))
        yard.save()
        self.restart()

    def restart(self):
        """As after a kill: the poller remembers nothing."""
        self._poller = Poller("app", self.client)

    def poll(self):
        self.yard._pulse()
        with self.yard._environment():
            self._poller.poll(self.yard.settings)

    def next_round(self, script):
        (self.yard.shared / "next").write_text(script)

    @property
    def heard(self):
        """The feedback of each round that had any."""
        file = self.yard.shared / "heard"
        return file.read_text().split("\n=====\n")[:-1] if file.exists() else []

    def work(self):
        """All that the workers can do, with no poll."""
        while self.yard.run_task() or self.yard.run_sweep():
            pass

    def until(self, task_id, state, code=None, *, work=True):
        """Poll and work until the task is in that state, and has that reason if one is given."""

        def step():
            if work:
                self.yard.skip_delays()
                self.work()
            self.poll()
            task = self.client.get(task_id)
            return task.state == state and code in (None, task.reason and task.reason.code) and task

        try:
            return until(step, timeout=30)
        except AssertionError:
            task = self.client.get(task_id)
            raise AssertionError(f"{task.state} {task.reason}\n{self.yard.log(task_id)}") from None

    def propose(self, task_id="a", script="echo one > a.txt", **terms):
        """Returns the number of its pull request."""
        self.yard.add(task_id, script, **terms)
        return self.until(task_id, "proposed").pull_request.number

    def propose_unchecked(self):
        """Under `merge = true`. Its check "build" is running, so that no poll merges it before the test acts."""
        self.yard.add("a", "echo one > a.txt")
        self.work()
        self.site.report(self.head(), "build", "pending")
        return self.until("a", "proposed").pull_request.number

    def stays(self, task_id="a", polls=4):
        """The task's state and reason, once some polls have changed neither its state nor its round."""
        before = self.client.get(task_id)
        for _ in range(polls):
            time.sleep(POLL)
            self.poll()
        task = self.client.get(task_id)
        assert (task.state, task.round) == (before.state, before.round)
        return task.state, task.reason and task.reason.code

    def head(self, task_id="a"):
        return self.site.tip(f"treeyard/{task_id}")

    def show(self, path, task_id="a"):
        return self.yard.show(path, self.head(task_id))

    def has(self, commit, task_id="a"):
        return commit in git(self.site.bare, "rev-list", self.head(task_id)).split()

    def said(self, number):
        """Treeyard's comments."""
        return [comment.text for comment in self.site.comments(number) if comment.author == "bot"]

    def back_up(self):
        """Returns a function that restores Redis to now."""
        redis = self.client.store.redis
        # A key may expire between the listing and its dump.
        saved = {name: value for name in redis.keys("treeyard:*") if (value := redis.dump(name))}

        def restore():
            redis.flushall()
            for name, value in saved.items():
                redis.restore(name, 0, value)
            self.restart()

        return restore
