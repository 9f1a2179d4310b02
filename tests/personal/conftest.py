import io
import json
import os
import sys
import time
from pathlib import Path

import pytest

from tests.support.repos import GIT_ENV, make_repo
from tests.support.volumes import cow_volume  # noqa: F401
from treeyard.cli.app import exit_status
from treeyard.personal.background import stop_background_maintenance

FILES = {
    ".gitignore": "node_modules/\ntarget/\n.venv/\n.env\ndist/\n",
    "app.js": "1\n",
    "package-lock.json": "{}",
}
MARKED = {"node_modules/.package-lock.json": "{}", "target/CACHEDIR.TAG": "", ".venv/pyvenv.cfg": ""}
"""What npm, Cargo and Python leave in the folders that they make."""
NPM = {"node_modules/.package-lock.json": "{}"}


class WorkspaceCli:
    """Runs `treeyard workspace` in this process, for a user with an empty home folder."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys

    def enter(self, folder, files=FILES):
        """Make a repo and go there."""
        self.monkeypatch.chdir(make_repo(folder, files))
        return folder

    def run(self, *args, stdin=""):
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = exit_status(["workspace", *map(str, args)])
        return status, *self.capsys.readouterr()

    def __call__(self, *args, **options):
        status, out, err = self.run(*args, "--json", **options)
        assert status == 0, out + err
        return json.loads(out)

    def refused(self, *args, **options):
        status, out, _ = self.run(*args, "--json", **options)
        assert status in (1, 2), out
        return json.loads(out)["error"]

    def create(self, name="task", *args):
        return Path(self("create", "--name", name, *args)["path"])

    def configure(self, text):
        file = Path(os.environ["XDG_CONFIG_HOME"], "treeyard/workspace.toml")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def backdate(self, seconds, *folders):
        """Make it look as though that much time has passed in these folders."""
        for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
            then = min(path.lstat().st_mtime_ns, time.time_ns()) - int(seconds * 1e9)
            os.utime(path, ns=(then, then), follow_symlinks=False)


@pytest.fixture
def cli(_own_environment, monkeypatch, capsys, tmp_path):
    for name, default in (("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")):
        monkeypatch.setenv(name, os.environ.get(name) or str(Path.home() / default))
    home = tmp_path / "home"
    home.mkdir()
    for name, value in (GIT_ENV | {"HOME": home, "XDG_CONFIG_HOME": home / ".config"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.setenv("TREEYARD_BACKGROUND_MAINTENANCE", "false")
    monkeypatch.setenv("TREEYARD_DISK__FLOOR", "0")
    yield WorkspaceCli(monkeypatch, capsys)
    stop_background_maintenance()


@pytest.fixture
def repo(cli, tmp_path):
    return cli.enter(tmp_path / "app")
