"""The last stage: put the candidate on the remote, where it outlives this host."""

import hashlib
from functools import partial

from treeyard.base.faults import Transient
from treeyard.gates.links import links_made_to_leave
from treeyard.gates.new_registries import why_registries_need_review
from treeyard.gates.review import why_review
from treeyard.gates.scope import paths_outside
from treeyard.git.landed_commit import Committer
from treeyard.git.quarantine import CandidateRefused
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.candidate import squashed
from treeyard.pipeline.gates import Gated
from treeyard.pipeline.refused_candidate import fault_for
from treeyard_queue.claims import Candidate

_UNGATED = "Without its secrets setup failed, so the gates have not run. Approve it to try with them."


def push_candidate(attempt: Attempt, gated: Gated) -> Candidate:
    claim, journal, quarantine = attempt.claim, attempt.journal, attempt.quarantine
    attempt.large_files.publish(quarantine.git, journal.onto, gated.candidate)
    journal.offered_tree = gated.tree
    commit = _offer(attempt, gated.candidate)
    links = links_made_to_leave(quarantine.git, journal.onto, gated.tree, gated.own)
    privileged = attempt.privileged.why_review(claim.contract, gated.changes, gated.own)
    privileged += why_registries_need_review(attempt.context, quarantine.git, gated.tree, gated.own)
    privileged += [_UNGATED] * gated.ungated
    if review := why_review(attempt.context.repo, claim.contract, gated.own, links, privileged):
        attempt.collector.note_what_gates_left(journal.onto)
    return Candidate(
        commit=commit,
        base=journal.onto,
        change=hashlib.sha256(ascii([list(vars(c).values()) for c in gated.changes]).encode()).hexdigest()[
            :32
        ],
        gates=list(attempt.context.repo.gates),
        leaks=len(paths_outside(gated.own, claim.task.allow)),
        review=review,
        dated=gated.dated,
        built_on=journal.built_on,
    )


def _offer(attempt: Attempt, candidate: str) -> str:
    """Returns the commit that the remote took. Only one that wants it at every ref gets a signed candidate."""
    committer = Committer(attempt.context.mirror)
    sealed = partial(committer.seal, attempt.quarantine.git, attempt.journal.onto)

    def probe(tree: str, subject: str) -> str:
        return sealed(squashed(attempt, tree, None if subject == attempt.claim.task.title else subject))

    try:
        return _publish(attempt, candidate)
    except CandidateRefused as refusal:
        words = refusal.message
    if committer.seals:
        try:
            return _publish(attempt, candidate := sealed(candidate))
        except CandidateRefused as refusal:
            words = refusal.message
    raise fault_for(attempt, candidate, words, probe)


def _publish(attempt: Attempt, commit: str) -> str:
    claim, quarantine = attempt.claim, attempt.quarantine
    attempt.journal.candidates.append(commit)
    attempt.save()
    if not quarantine.publish(claim.task.id, commit, replacing=claim.task.candidate or ""):
        # An earlier attempt pushed and died. The lease is checked after the ref is read, so a worker
        # that was frozen here cannot replace what its successor pushed.
        found = quarantine.published(claim.task.id)
        claim.renew(claim.store)
        if not quarantine.publish(claim.task.id, commit, replacing=found):
            raise Transient("push_refused", "The candidate's ref keeps moving on the remote.")
    return commit
