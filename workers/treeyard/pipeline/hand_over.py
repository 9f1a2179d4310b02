"""The last stage: put the candidate on the remote, where it outlives this host."""

import hashlib

from treeyard.base.faults import Transient
from treeyard.gates.links import links_made_to_leave
from treeyard.gates.review import why_review
from treeyard.gates.scope import paths_outside
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.gates import Gated
from treeyard_queue.claims import Candidate

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treeyard"), ("EMAIL", "treeyard@localhost"))
}


def push_candidate(attempt: Attempt, gated: Gated) -> Candidate:
    claim, journal, quarantine = attempt.claim, attempt.journal, attempt.quarantine
    message = f"{claim.task.title}\n".encode()
    commit = (
        gated.history
        or quarantine.git("commit-tree", gated.tree, "-p", journal.onto, stdin=message, env=_IDENTITY).text
    )
    attempt.large_files.publish(quarantine.git, journal.onto, commit)
    journal.candidates.append(commit)
    attempt.save()
    if not quarantine.publish(claim.task.id, commit, replacing=claim.task.candidate or ""):
        # An earlier attempt pushed and died. The lease is checked after the ref is read, so a worker
        # that was frozen here cannot replace what its successor pushed.
        found = quarantine.published(claim.task.id)
        claim.renew(claim.store)
        if not quarantine.publish(claim.task.id, commit, replacing=found):
            raise Transient("push_refused", "The candidate's ref keeps moving on the remote.")
    links = links_made_to_leave(quarantine.git, journal.onto, gated.tree, gated.changes)
    if review := why_review(attempt.context.repo, claim.contract, gated.changes, links):
        attempt.collector.note_what_gates_left(journal.onto)
    return Candidate(
        commit=commit,
        base=journal.onto,
        change=hashlib.sha256(ascii([list(vars(c).values()) for c in gated.changes]).encode()).hexdigest()[
            :32
        ],
        gates=list(attempt.context.repo.gates),
        leaks=len(paths_outside(gated.changes, claim.contract.allow)),
        review=review,
    )
