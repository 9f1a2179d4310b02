"""Which remarks on a pull request are for its agent, and the words in which it gets them.

Redis knows which remarks have been made into a round, but can forget. Each reply names the remarks that it
answers, so the forge knows too.
"""

import hashlib
import re
from collections.abc import Collection, Sequence

from treeyard.forges.protocol import Remark
from treeyard.pulls.quoting import NOTICE, quoted
from treeyard_queue.contract import one_line
from treeyard_queue.limits import MAX_FEEDBACK_CHARS

_RECEIPT = re.compile(r"<!-- answers ([^>]*) -->")
_BOT_COMMAND = re.compile(r"/[\w-]+( .*)?")
_ROOM = MAX_FEEDBACK_CHARS - 4000
"""The rest is for what the pipeline adds, such as the paths in conflict."""
_HUNK_LINES = 6


def receipt(ids: Collection[str]) -> str:
    return f"<!-- answers {' '.join(sorted(ids))} -->"


def reply_key(ids: Collection[str]) -> str:
    return f"reply/{hashlib.sha256(receipt(ids).encode()).hexdigest()[:16]}"


def answered(remarks: Sequence[Remark]) -> set[str]:
    receipts = (_RECEIPT.match(remark.text) for remark in remarks if remark.mark)
    return {name for found in receipts if found for name in found[1].split()}


def unheard(remarks: Sequence[Remark], taken: Collection[str]) -> list[Remark]:
    """The words that come with an approval ask for nothing, unless it has comments on lines too."""
    over = {*taken, *answered(remarks)}
    dismissed = {remark.id for remark in remarks if remark.kind == "review" and remark.resolved}
    new = [
        remark
        for remark in remarks
        if remark.can_write
        and not (remark.mark or remark.resolved or remark.id in over or remark.review in dismissed)
        and remark.text.strip()
        and not (remark.kind == "comment" and _BOT_COMMAND.fullmatch(remark.text.strip()))
    ]
    with_lines = {remark.review for remark in new}
    return [remark for remark in new if remark.verdict != "approved" or remark.id in with_lines]


def verdicts(remarks: Sequence[Remark]) -> dict[str, str]:
    """The standing verdict of each reviewer who has write access. One whose latest was dismissed has none."""
    latest = {
        remark.author: remark
        for remark in remarks
        # GitHub no longer tells the verdict of a review that it has dismissed.
        if remark.can_write and (remark.verdict or (remark.kind == "review" and remark.resolved))
    }
    return {author: remark.verdict or "" for author, remark in latest.items() if not remark.resolved}


def feedback_for(remarks: Sequence[Remark]) -> tuple[str, list[Remark]]:
    """With the remarks that it holds. Those that do not fit are left for the next round."""
    text = (
        "Your change is a pull request, and people with write access have commented on it. Make the changes that "
        "they ask for, as far as those belong to this task, and answer their questions. If nothing needs to change, "
        f"change nothing. Your last message is posted as the reply.\n\n{NOTICE}"
    )
    held: list[Remark] = []
    for remark in remarks:
        if len(longer := f"{text}\n\n{_worded(remark)}") > _ROOM:
            break
        text = longer
        held.append(remark)
    return text, held


def _worded(remark: Remark) -> str:
    author, said = one_line(remark.author, 100), quoted(remark.text, head=12_000, tail=4000)
    if not remark.path:
        asks = ", asking for changes" if remark.verdict == "changes_requested" else ""
        return f"{author}, on the whole change{asks}:\n{said}"
    path = remark.path if remark.path.isprintable() else ascii(remark.path)
    place = path[:1000] + (f":{remark.line}" if remark.line else "")
    hunk = "\n".join(line[:200] for line in remark.hunk.splitlines()[-_HUNK_LINES:])
    shown = (
        f"\nThe diff that they saw, ending at that line:\n{quoted(hunk, head=0, tail=2000)}" if hunk else ""
    )
    return f"{author}, on {place}:\n{said}{shown}"
