"""Which tasks a history holds, by the trailers of their commits.

Redis can forget a landing, when it is restored from a backup or replaced. Git cannot, so it has the last word.
"""

import re
import zlib

from treeyard.base.locks import hold
from treeyard.git.mirror import Mirror
from treeyard.git.objects import boundary_of, is_ancestor
from treeyard.git.repository import split_nul
from treeyard_queue import Task

TASK_TRAILER = "Treeyard-Task"
CONTRACT_TRAILER = "Treeyard-Contract"
# Anywhere in the message, since a forge that squashes a branch may indent the old messages and add its own.
_TRAILERS = re.compile(rf"^\s*{TASK_TRAILER}: (\S+)\s+{CONTRACT_TRAILER}: (\w+)", re.MULTILINE)


class Landed:
    """The tasks in the history of `tip`. A file in the mirror lists them, so each commit is read only once.

    Its lines are `<id> <contract> <commit>`, and `= <commit>` once all of that commit's are in. A shallow mirror
    has a file for each place at which it has been cut, since deepening it brings more history to read.
    """

    def __init__(self, mirror: Mirror, tip: str) -> None:
        self._mirror, self._tip = mirror, tip
        cuts = " ".join(sorted(boundary_of(mirror.path))).encode()
        index = mirror.path / (f"landed-{zlib.crc32(cuts):08x}" if cuts else "landed")
        with hold(mirror.path / "landed-lock"), index.open("a+", errors="replace") as file:
            file.seek(0)
            self._index = file.read()
            last = re.search(r"\n= (\w+)\n\Z", self._index[-100:])
            if not last or last[1] != tip:
                rows = [" ".join(row) for row in landings(mirror, tip, last[1] if last else None)]
                more = "\n".join(["", *rows, f"= {tip}\n"])
                file.write(more)
                self._index += more

    def commit_of(self, task: Task) -> str | None:
        """The commit that landed this contract. Another contract under the same id does not count."""
        for commit in re.findall(rf"\n{re.escape(task.id)} {task.digest} (\w+)(?=\n)", self._index):
            if is_ancestor(self._mirror.git, commit, self._tip):
                return str(commit)
        return None


def landings(mirror: Mirror, tip: str, since: str | None) -> list[tuple[str, str, str]]:
    """The task id, contract digest and commit of each landing in `tip` that `since` lacks, newest first."""
    logged = mirror.git(
        *("log", "-z", "--format=%H%n%B", "--ignore-missing", "-F", f"--grep={CONTRACT_TRAILER}: "),
        *(tip, *([f"^{since}"] if since else []), "--"),
    )
    return [
        (task_id, contract, commit)
        for commit, _, message in (entry.partition("\n") for entry in split_nul(logged.stdout))
        for task_id, contract in _TRAILERS.findall(message)
    ]
