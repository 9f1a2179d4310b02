import pytest

from tests.support.repos import git, write

SECRET = "sk-very-secret"
FILES = {".gitignore": "deps/\n", "a.txt": "one\ntwo\nthree\n", "b.txt": "b\n"}
GATES = {"good": "echo ran > dropping.txt; ! grep -s BAD a.txt b.txt"}
AGENTS = {"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["AGENT_KEY"]}}
ADA = "Ada Example <ada@example.invalid>"


@pytest.fixture
def make(make_inline_yard, monkeypatch):
    """A yard with a bare target, as seen from the person's own clone of it."""

    def made(files=FILES, **config):
        usual = {"gates": GATES, "agents": AGENTS, "env": {"AGENT_KEY": SECRET}, "bare": True}
        yard = make_inline_yard(files, **usual | config)
        monkeypatch.chdir(yard.checkout)
        return yard

    return made


@pytest.fixture
def yard(make):
    return make()


@pytest.fixture
def second_host(make_inline_yard):
    def made(yard, **config):
        repo = yard.config["repos"]["app"]
        return make_inline_yard(
            name="second", **{"repo": repo, "agents": AGENTS, "env": {"AGENT_KEY": SECRET}} | config
        )

    return made


def by_hand(clone, files, message="Do it by hand", author=ADA):
    write(clone, files)
    git(clone, "add", "-A")
    git(clone, "commit", "-q", "--author", author, "-m", message)
    return git(clone, "rev-parse", "HEAD")


def failed(yard, task_id="t", script="echo BAD >> a.txt", **terms):
    task = yard.run(task_id, script, max_rounds=1, **terms)
    assert task.state == "failed"
    return task
