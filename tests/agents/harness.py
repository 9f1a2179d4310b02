"""One task's real workspace and sandbox, for running rounds without a fleet."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path

from tests.support.repos import make_repo
from treeyard.agents import Round, Transcript, run_round
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import open_sandbox
from treeyard.settings import AgentSettings, load_settings
from treeyard.workspace import RepoContext, task_workspace
from treeyard.workspace.checkout import check_out

ROOT = Path(__file__).parents[2]
CLIS = ROOT / ".cache/agents/node_modules/.bin"
STREAMS = Path(__file__).parent / "streams"
RECORDING = bool(os.environ.get("RECORD_STREAMS"))
KINDS = ("claude", "codex", "gemini", "opencode")
ROUND = {
    "task_id": "one",
    "number": 1,
    "prompt": "Write the answer down",
    "allow": ("answer.txt",),
    "protected": (".env", "!.env.example"),
    "gates": {"check": "grep 42 answer.txt"},
    "feedback": None,
    "timeout": 150,
}


def recording(kind, name):
    """What a CLI printed in one run, and its exit status."""
    stream, _, status = (STREAMS / kind / f"{name}.log").read_text().rpartition("[exit ")
    return stream, int(status.strip().rstrip("]"))


def replaying(kind, name):
    """Shell code that does as the CLI did. One that had to be ended goes on waiting."""
    stream, status = recording(kind, name)
    return f"printf %s {shlex.quote(stream)}; " + ("sleep 600" if status < 0 else f"exit {status}")


class Ledger:
    """A budget that is handed out a `share` at a time."""

    def __init__(self, budget, share):
        self.runs, self._budget, self._share = {}, budget, share

    @property
    def cost(self):
        return sum(usage.get("cost_usd", 0) for usage in self.runs.values())

    def count(self, run, usage):
        self.runs[run] = usage

    def allowance(self):
        return self._budget and round(min(self._budget - self.cost, self._share or self._budget), 6)


class AgentHarness(ExitStack):
    """By default the sandbox has no way out, but for the relay and the ports given."""

    def __init__(self, folder, port=None, files=None, *, sandbox="bubblewrap", network="none", more_ports=()):
        super().__init__()
        make_repo(folder / "source", files)
        config = folder / "treeyard.toml"
        config.write_text(
            'home = "home"\ndisk.floor = 0\n[repos.app]\nurl = "source"\ngates = {}\n'
            f'[sandbox]\nkind = "{sandbox}"\nnetwork = "{network}"\n'
            f"host_ports = {[port, *more_ports] if port else []}\n"
        )
        settings = load_settings(config)
        context = RepoContext(settings, "app", _Watched(open_sandbox(settings)))
        self.exits, self.refused = context.sandbox.exits, context.sandbox.refused
        self.guard = LeaseGuard()
        self.workspace = self.enter_context(task_workspace(context, "one", self.guard))
        check_out(self.workspace, context.mirror.fetch_target(), "treeyard/one")
        self.memory = {}

    def run(self, agent, transcript=None, budget_usd=None, share=None, **round):
        """Run a round as the pipeline would, handing on what the last one remembered."""
        self.activity, self.raw = bytearray(), bytearray()
        self.exits.clear()
        self.ledger = Ledger(budget_usd, share)
        outcome = run_round(
            AgentSettings.model_validate(agent),
            Round(**ROUND | {"memory": self.memory, "ledger": self.ledger} | round),
            self.workspace,
            transcript or Transcript(self.activity.extend, self.raw.extend),
        )
        self.memory = outcome.memory
        return outcome

    def read(self, name):
        return (self.workspace.work / name).read_text()

    def record(self, kind, name):
        """With RECORD_STREAMS=1, keep the last round's stream for the tests that replay it."""
        if RECORDING:
            lines = [line for line in self.raw.decode().splitlines() if str(ROOT) not in line]
            (STREAMS / kind).mkdir(parents=True, exist_ok=True)
            (STREAMS / kind / f"{name}.log").write_text("\n".join([*lines, f"[exit {self.exits[0]}]\n"]))


class _Watched:
    """A sandbox that notes each exit status, or -1 for a command that was ended."""

    def __init__(self, sandbox):
        self._sandbox, self.exits, self.refused = sandbox, [], []

    def __getattr__(self, name):
        return getattr(self._sandbox, name)

    def run(self, *arguments):
        self.exits.append(-1)
        ended = self._sandbox.run(*arguments)
        self.exits[-1] = ended.status if ended.cause == "exited" else -1
        self.refused += [one.host for one in ended.refused]
        return ended
