"""`doctor --gates`: what the forge shows of a `checks` gate. It pushes nothing, so it starts no CI."""

from collections.abc import Iterator

from treeyard.forges import open_forge
from treeyard.forges.faults import ForgeFault
from treeyard.forges.protocol import Check as CiCheck
from treeyard.gates.forge_checks import standing
from treeyard.onboarding.check import Check
from treeyard.workspace import RepoContext
from treeyard_queue.contract import one_line

_UNTRIED = "Nothing was pushed, so it is not known whether CI runs on branches under treeyard-staging/."


def check_ci(context: RepoContext, commit: str) -> Iterator[Check]:
    if not (gates := context.repo.checks_gates):
        return
    forge, branch = open_forge(context.repo, None), context.mirror.branch
    try:
        checks = forge.checks(commit)
    except ForgeFault as fault:
        yield Check.failed(f"gate {next(iter(gates))} of {context.name}", fault)
        return
    for name, gate in gates.items():
        yield _on_target(f"gate {name} of {context.name}", gate.checks, checks, f"{branch} at {commit[:10]}")


def _on_target(label: str, names: tuple[str, ...], checks: list[CiCheck], target: str) -> Check:
    found = standing(names, checks)
    concerned = ", ".join(found.names)
    if found.state == "failed":
        failed = ", ".join(one_line(check.name, 100) for check in found.failures)
        return Check(label, "fail", f"{failed} failed on {target}.", "Mend the target.", "target_red")
    if found.state == "missing":
        others = ", ".join(sorted({one_line(check.name, 100) for check in checks})[:30]) or "no checks"
        message = f"{concerned} has not reported on {target}, which has {others}. {_UNTRIED}"
        fix = "Check the names, unless CI is not meant to run on the target."
        return Check(label, "warn", message, fix, "check_missing")
    if found.names:
        state = "skipped" if found.state == "passed" else found.state
        advice = (
            "A check that a push to a staging branch skips judges nothing." if state == "skipped" else None
        )
        return Check(label, "warn", f"{concerned} is {state} on {target}. {_UNTRIED}", advice, "untried")
    return Check(label, "ok", f"{', '.join(names)} passed on {target}. {_UNTRIED}")
