import pytest

FILES = {
    ".gitignore": "*.log\nbuild/\n",
    "src/app/main.txt": "one\ntwo\nthree\n",
    "src/app2/other.txt": "other\n",
    "docs/guide.txt": "guide\n",
}


@pytest.fixture
def yard(make_inline_yard):
    """It has a sweep gate, so that a task's gates run in its own workspace, and leave their mark there."""
    return make_inline_yard(
        FILES,
        repo={"sweep_gates": {"late": "true"}},
        gates={"good": "if grep -rs BAD src; then echo found it; exit 3; fi; echo ran > gate-dropping.txt"},
        agents={"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["AGENT_KEY"]}},
        env={"AGENT_KEY": "sk-very-secret"},
    )
