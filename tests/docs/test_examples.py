"""The examples that a new user types first are really run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

from tests.docs.pages import README, blocks
from tests.support.repos import GIT_ENV, make_repo, write
from tests.support.waiting import until

PROJECT = {
    "Makefile": "lint:\n\tsh -n src/cli/*.sh\ntest:\n\tsh tests/*.sh\n",
    "src/cli/flags.sh": "FLAGS=\n",
    "tests/flags.sh": ". src/cli/flags.sh\n",
}
SAID = "The report can now be printed as JSON, for use in scripts."
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": SAID, "modelUsage": {}}
CLAUDE = f"""#!/bin/sh
grep -q 'Add a --json flag' && echo FLAGS=--json > src/cli/flags.sh
echo '{json.dumps(RESULT)}'
"""


def without_times_and_hashes(output):
    """`run` also says so if its workers take more than some seconds to start."""
    output = re.sub(r".*No worker serves the .*\n", "", output)
    return re.sub(r"^ *[\d.]+s  |\b[0-9a-f]{10}\b", "", output, flags=re.MULTILINE).strip()


def test_the_first_change_in_the_readme_goes_as_shown(tmp_path):
    (init,) = (block.text for block in blocks("sh", pages=[README]) if "treeyard init" in block.text)
    config, contract, session = (block.text for block in blocks("toml", "yaml", "console", pages=[README]))
    repo = make_repo(tmp_path / "my-project", PROJECT)
    write(tmp_path, {"tools/claude": CLAUDE, "my-project/add-json.yaml": contract})
    path = f"{tmp_path}/tools:{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    env = (
        os.environ
        | GIT_ENV
        | {"PATH": path, "ANTHROPIC_API_KEY": "not-a-real-key", "TREEYARD_DISK__FLOOR": "0"}
    )

    def run(script):
        done = subprocess.run(script, shell=True, cwd=repo, env=env, stdout=PIPE, stderr=STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout.replace(str(tmp_path), "/srv")

    run(f"set -e\n{init}")
    written = [line.partition("  #")[0] for line in (repo / "treeyard.toml").read_text().splitlines()]
    assert set(config.splitlines()) <= set(written)

    for step in session.split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        assert without_times_and_hashes(run(command)) == without_times_and_hashes(shown)
    assert (repo / "src/cli/flags.sh").read_text() == "FLAGS=--json\n"


@pytest.mark.slow
def test_the_python_examples_run(make_yard):
    agent = {"command": "mkdir -p src/auth && echo fixed > src/auth/$TREEYARD_TASK_ID"}
    yard = make_yard(agents={"script": agent})
    yard.start("worker")
    until(lambda: yard.client.status().workers)
    for block in blocks("python"):
        code = re.sub(r'"rediss?://[^"]*"', lambda _: repr(yard.redis_url), block.text)
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{block}: {done.stderr}"
    assert yard.landed()
