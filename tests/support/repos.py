"""Real git repos for tests."""

import os
import subprocess
from pathlib import Path

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(folder, *args, stdin=None):
    # A test's thread may get here while an `InlineYard` swaps the environment, so a name may be gone.
    inherited = ((name, os.environ.get(name)) for name in os.environ if not name.startswith("GIT_"))
    env = {name: value for name, value in inherited if value is not None} | GIT_ENV
    # Left alone, every commit and fetch would start one more git, to look for garbage.
    argv = ["git", "-c", "maintenance.auto=false", *map(str, args)]
    done = subprocess.run(argv, cwd=folder, env=env, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"git {args}: {done.stderr}"
    return done.stdout.strip()


def write(folder, files):
    """Write `{path: text}`. None deletes, and text that starts with `#!` is made executable."""
    for name, text in files.items():
        path = Path(folder, name)
        if text is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def commit(folder, files, message="change"):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def make_repo(folder, files=None):
    """A checkout with one commit on `main`."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, {"README.md": "hello\n"} if files is None else files, "base")
    return folder
