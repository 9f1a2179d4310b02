"""Runs command lines in this process, against a real Redis."""

import io
import json
import sys
from dataclasses import dataclass

import pytest

from treeyard.cli.app import exit_status

CONFIG = """\
[repos.app.gates]
[agents.script]
command = "true"
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def treeyard(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Result(exit_status([*map(str, args)]), *capsys.readouterr())

    return run


@pytest.fixture
def config(tmp_path, redis_url):
    file = tmp_path / "treeyard.toml"
    file.write_text(f'redis_url = "{redis_url}"\n{CONFIG}')
    return file
