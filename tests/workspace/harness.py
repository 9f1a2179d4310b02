"""A repo, a config and a real sandbox, for driving workspaces without a fleet."""

import json
from contextlib import contextmanager

from tests.support.repos import commit, git, make_repo
from treeyard.base.lease_guard import LeaseGuard
from treeyard.git.repository import Repository
from treeyard.sandbox import open_sandbox
from treeyard.settings import load_settings
from treeyard.templates.install import resumed_workspace
from treeyard.templates.seed import seed
from treeyard.workspace import RepoContext, scratch_workspace
from treeyard.workspace.checkout import check_out
from treeyard.workspace.resources import acquire

FILES = {".gitignore": "node_modules\ntarget\n.venv\n*.local\n", "package.json": "one\n", "src/a.txt": "a\n"}
SETUP = "echo ran-setup; mkdir -p node_modules; cp package.json node_modules/dep"


def _table(name, values):
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


class WorkspaceHarness:
    def __init__(self, folder, files=FILES, *, sandbox=None, disk=None, hooks=None, top=None, **repo):
        self.folder = folder
        self.source = make_repo(folder / "source", files)
        self.config = folder / "treeyard.toml"
        self.config.write_text(
            'home = "home"\n'
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in (top or {}).items())
            + _table("repos.app", {"url": "source", **repo})
            + _table("repos.app.gates", {})
            + _table("repos.app.hooks", hooks or {})
            + _table("sandbox", {"network": "none", **(sandbox or {})})
            + _table("disk", {"floor": 0, **(disk or {})})
        )
        self.settings = load_settings(self.config)
        self.home = self.settings.state
        self.context = RepoContext(self.settings, "app", open_sandbox(self.settings))
        self.output = bytearray()
        self.target = self.context.mirror.fetch_target()

    @property
    def setups(self):
        return self.output.count(b"ran-setup")

    def advance(self, files):
        commit(self.source, files)
        self.target = self.context.mirror.fetch_target()
        return self.target

    def candidate(self, files):
        """A commit in the mirror that is not the target's, like the top of a stack."""
        git(self.source, "checkout", "-q", "--detach")
        made = commit(self.source, files)
        git(self.source, "checkout", "-q", "main")
        git(self.source, "update-ref", "refs/treeyard/top", made)
        self.context.mirror.fetch_target("+refs/treeyard/top:refs/treeyard/top")
        return made

    @contextmanager
    def claim(self, task_id="one", guard=None):
        """A task's workspace as provisioning leaves it."""
        with resumed_workspace(self.context, task_id, guard or LeaseGuard()) as workspace:
            check_out(workspace, self.target, f"treeyard/{task_id}")
            acquire(workspace)
            self.seeding = seed(workspace, self.target, self.output.extend, trusted=True)
            yield workspace

    @contextmanager
    def sweep(self, top):
        with scratch_workspace(self.context, top, LeaseGuard()) as workspace:
            self.seeding = seed(workspace, top, self.output.extend, trusted=False, target=self.target)
            yield workspace

    def before_gates(self, workspace):
        """Commit what the agent did, and seed for that commit."""
        made = sh(workspace, "git add -A; git commit -qm work --allow-empty; git rev-parse HEAD", "git")
        return seed(workspace, made, self.output.extend, trusted=False, git=Repository(workspace.work))


def sh(workspace, script, role="agent"):
    said = bytearray()
    ended = workspace.run(role, ("sh", "-euc", script), said.extend, timeout=170)
    text = said.decode(errors="replace").strip()
    assert ended.ok, text
    return text
