import subprocess
import sys

KILLED_AT_BIRTH = """
import os
from treeyard.base import process
os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), 9))
print(process.run(["true"]).status)
"""


def test_a_child_that_is_killed_before_it_starts_counts_as_killed():
    assert subprocess.check_output([sys.executable, "-c", KILLED_AT_BIRTH], text=True) == "-9\n"
