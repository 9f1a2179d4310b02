"""What `make test-conda` runs on other builds of Python and Redis."""

import os

import pytest

from tests.support.repos import write
from treeyard.fleet.redis.server import redis_for, server_program
from treeyard.settings import Settings
from treeyard_queue import Client


@pytest.mark.slow
def test_a_task_lands_with_setup_and_a_gate(make_yard):
    yard = make_yard(
        {".gitignore": "deps/\n"},
        repo={"setup": "mkdir deps && echo 42 > deps/answer"},
        gates={"same": "test ! -e answer || cmp answer deps/answer", "installed": "test -s deps/answer"},
        env={"LANG": "xx_XX.UTF-8", "LC_ALL": ""},
    )
    yard.cli("doctor")
    yard.up()
    assert yard.run("a", "cp deps/answer answer").state == "landed"
    assert yard.show("answer") == "42"


def test_the_private_redis_starts_under_a_locale_that_is_not_installed(tmp_path, monkeypatch):
    # Redis 7.0 does not mind, so this refuses as later ones do.
    strict = f'#!/bin/sh\n[ -z "$(locale 2>&1 >/dev/null)" ] || exit 1\nexec {server_program()} "$@"\n'
    write(tmp_path, {"bin/redis-server": strict})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("LANG", "xx_XX.UTF-8")
    monkeypatch.delenv("LC_ALL", raising=False)
    with redis_for(Settings.model_validate({"home": str(tmp_path / "home")})) as url, Client(url) as client:
        assert client.store.redis.ping()
