"""Reading what a remote said when it refused a push."""

import re

from treeyard.base.faults import says_disk_full

_PASSING = re.compile(
    r"\b(rate.limit|too many (requests|pushes)|temporarily|maintenance|read.only (mode|file)|unpacker error|hidden ref"
    r"|(cannot|failed to) lock|failed to update ref|internal (server )?error)",
    re.IGNORECASE,
)
_PARTICULARS = re.compile(r"\b[0-9a-f]{7,64}\b|[\w-]+([./][\w-]+)+")


def speaks_of_the_remote(words: str) -> bool:
    """Whether they tell of a state that the remote is in, which may come and go between two pushes."""
    return bool(_PASSING.search(words)) or says_disk_full(words)


def rule_in(words: str) -> str:
    """Without the names of commits and files, for comparing two refusals."""
    return _PARTICULARS.sub("", words)


def feedback_for(words: str) -> str:
    return (
        "Your change passed its gates, but the repo's remote refuses its commit, though it takes others. "
        f"It said:\n\n{words}\n\nChange the files so that the remote's rule is met. "
        "The commit's subject is the task's title, which you cannot change. Its body is the message of "
        "your own commits, if you make any."
    )
