"""The `treeyard` command with fencing broken: the queue's scripts take any token for the current one."""

import hashlib
import re

from treeyard.cli import main
from treeyard_queue import scripts, store

_COMPARISON = re.compile(r"(t\.token|R\('HGET', key\([^()]*\), 'token'\)) (==|~=) tostring\(A\.token\)")


def unfenced(name: str) -> tuple[str, str]:
    text = _COMPARISON.sub(lambda found: str(found[2] == "==").lower(), scripts.source(name)[0])
    return text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


if __name__ == "__main__":
    for fenced in ("renew", "push_record"):
        assert unfenced(fenced) != scripts.source(fenced), "the scripts compare tokens in some new way"
    vars(store)["source"] = unfenced
    main()
