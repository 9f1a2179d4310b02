"""A git that has reftables and hooks in config. Import `recent_git` into a test module."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.repos import git


@pytest.fixture
def recent_git(request, monkeypatch):
    """Puts conda-forge's first on PATH, unless the system's will do."""
    if tuple(map(int, re.findall(r"\d+", git("/", "--version"))[:2])) >= (2, 54):
        return
    prefix = request.config.cache.mkdir("recent-git") / "env"
    if not (prefix / "bin" / "git").exists():
        need(shutil.which("micromamba"), "git 2.54 or later, or micromamba to install it")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "git>=2.54"], check=True
        )
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
