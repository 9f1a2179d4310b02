"""The last stage: put the candidate on the remote, where it outlives this host."""

import hashlib

from treeyard.base.faults import Transient
from treeyard.gates.scope import paths_outside
from treeyard.git.globs import Globs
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
    journal.candidates.append(commit)
    attempt.save()
    if not quarantine.publish(claim.task.id, commit, replacing=claim.task.candidate or ""):
        # An earlier attempt pushed and died. The lease is checked after the ref is read, so a worker
        # that was frozen here cannot replace what its successor pushed.
        found = quarantine.published(claim.task.id)
        claim.renew(claim.store)
        if not quarantine.publish(claim.task.id, commit, replacing=found):
            raise Transient("push_refused", "The candidate's ref keeps moving on the remote.")
    if review := _why_review(attempt, gated):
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


def _why_review(attempt: Attempt, gated: Gated) -> str | None:
    repo = attempt.context.repo
    watched = Globs(repo.review, ignore_case=True)
    touched = [change.path for change in gated.changes if change.path in watched]
    reasons = {
        'The repo has land = "approve".': repo.land == "approve",
        "Its contract asks for approval.": attempt.claim.contract.approve,
        f"It changes paths that need review: {', '.join(touched[:10])}.": touched,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
