"""One installation of Treeyard, which starts as a released commit and is upgraded in place."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.needs import need
from tests.support.processes import alive, send
from tests.support.repos import GIT_ENV, git
from tests.support.waiting import until

PROJECT = Path(__file__).parents[2]
WHERE_FROM = "import treeyard, treeyard_queue; print(*treeyard.__path__, *treeyard_queue.__path__, sep='\\n')"


class Installation:
    """A virtual environment of its own, so each version runs with the dependencies that it locked."""

    def __init__(self, folder):
        self.folder, self.venv, self.log = folder, folder / "venv", folder / "processes.log"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        self.env |= GIT_ENV | {"CLAUDE_CONFIG_DIR": str(folder / "claude")}
        self.env["PATH"] = f"{self.venv}/bin:{os.environ['PATH']}"
        self._started = []

    def install(self, commit):
        # In CI the checkout may belong to another user, and git would then refuse to read it.
        history = ["git", "-c", f"safe.directory={PROJECT}", "-C", PROJECT]
        found = subprocess.run([*history, "cat-file", "-e", commit], capture_output=True)
        need(found.returncode == 0, f"commit {commit} in git's history (git fetch --unshallow)")
        source, archive = self.folder / "source", self.folder / "source.tar"
        source.mkdir()
        git(PROJECT, *history[1:], "archive", "--output", archive, commit)
        self.run("tar", "-xf", archive, "-C", source)
        self.run(sys.executable, "-m", "venv", "--without-pip", self.venv)
        self._install_from(source)

    def upgrade(self):
        """To the code in this checkout, committed or not."""
        self._install_from(PROJECT)

    def _install_from(self, source):
        python = self.venv / "bin/python"
        wanted = ["--quiet", "--constraint", source / "requirements.lock", source]
        uv = [sys.executable, "-m", "uv", "pip", "install", "--python", python, "--compile-bytecode"]
        # As in scripts/bootstrap: uv is faster, but only pip knows a mirror that is set in pip's config.
        if self.run(*uv, "--reinstall-package", "treeyard", *wanted, status=None).returncode:
            self.run(sys.executable, "-m", "pip", "--python", python, "install", *wanted)

        # Both versions may carry one version number, so only the files can tell which of them runs.
        for package in map(Path, self.run(python, "-c", WHERE_FROM).stdout.splitlines()):
            assert package.is_relative_to(self.venv)
            (original,) = source.glob(f"*/{package.name}/__init__.py")
            assert _code_in(package) == _code_in(original.parent), f"{package} is not from {source}"

    def run(self, *argv, status=0, stdin="", cwd=None):
        """Run a program to its end, and check its exit status unless that is None."""
        argv = list(map(str, argv))
        done = subprocess.run(
            argv, cwd=cwd or self.folder, env=self.env, input=stdin, capture_output=True, text=True
        )
        assert status in (None, done.returncode), f"{argv}: {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def text(self, *args, **how):
        return self.run(self.venv / "bin/treeyard", *args, **how).stdout

    def json(self, *args, **how):
        return json.loads(self.text(*args, "--json", **how))

    def start(self, *args):
        with self.log.open("ab") as log:
            started = subprocess.Popen(
                [self.venv / "bin/treeyard", *args],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(started)
        return started

    def close(self):
        for started in self._started:
            if started.poll() is None:
                kill(started)
        if (self.venv / "bin/treeyard").exists():
            self.text("down", "--now", status=None)
        if self.log.exists():
            print(self.log.read_text(errors="replace"))  # Shown only where the test failed.


def kill(started):
    """End a process and all beneath it. All are frozen first, so that none tidies up after another."""
    top = psutil.Process(started.pid)
    top.suspend()
    family = [top, *top.children(recursive=True)]
    send(signal.SIGSTOP, family)
    send(signal.SIGKILL, family)
    started.wait()
    until(lambda: not alive(family), what="the killed processes to end")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _code_in(package):
    files = [file for pattern in ("*.py", "*.lua") for file in package.rglob(pattern)]
    return {file.relative_to(package): file.read_bytes() for file in files}
