"""The last stage: put the candidate on the remote, where it outlives this host."""

import hashlib
from functools import partial

from treeyard.base.faults import Transient
from treeyard.gates.links import links_made_to_leave
from treeyard.gates.review import why_review
from treeyard.gates.scope import paths_outside
from treeyard.git.authorship import author_env
from treeyard.git.quarantine import CandidateRefused
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.gates import Gated
from treeyard.pipeline.refused_candidate import fault_for
from treeyard_queue.claims import Candidate

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treeyard"), ("EMAIL", "treeyard@localhost"))
}


def push_candidate(attempt: Attempt, gated: Gated) -> Candidate:
    claim, journal, quarantine = attempt.claim, attempt.journal, attempt.quarantine
    commit = gated.history or _commit(attempt, gated.tree, claim.task.commit_message or claim.task.title)
    attempt.large_files.publish(quarantine.git, journal.onto, commit)
    journal.candidates.append(commit)
    attempt.save()
    try:
        _publish(attempt, commit)
    except CandidateRefused as refusal:
        raise fault_for(attempt, commit, refusal.message, partial(_commit, attempt)) from None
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
        leaks=len(paths_outside(gated.changes, claim.task.allow)),
        review=review,
    )


def _commit(attempt: Attempt, tree: str, subject: str) -> str:
    message = f"{subject}\n".encode(errors="surrogateescape")
    return attempt.quarantine.git(
        "commit-tree",
        tree,
        "-p",
        attempt.journal.onto,
        stdin=message,
        env=_IDENTITY | author_env(attempt.claim.task.author),
    ).text


def _publish(attempt: Attempt, commit: str) -> None:
    claim, quarantine = attempt.claim, attempt.quarantine
    if not quarantine.publish(claim.task.id, commit, replacing=claim.task.candidate or ""):
        # An earlier attempt pushed and died. The lease is checked after the ref is read, so a worker
        # that was frozen here cannot replace what its successor pushed.
        found = quarantine.published(claim.task.id)
        claim.renew(claim.store)
        if not quarantine.publish(claim.task.id, commit, replacing=found):
            raise Transient("push_refused", "The candidate's ref keeps moving on the remote.")
