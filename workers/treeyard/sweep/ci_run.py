"""Having the forge's CI judge one commit, on a staging branch."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from treeyard.agents import secrets_of
from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import Lasting, Stopped
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.masking import mask
from treeyard.base.secrecy import secrets_in
from treeyard.forges import open_forge
from treeyard.forges.faults import ForgeFault, Refused
from treeyard.forges.protocol import Check
from treeyard.gates.forge_checks import ChecksGate, Standing, current, standing
from treeyard.gates.protocol import GateFailure
from treeyard.gates.run import Logs, Verdict
from treeyard.git.commit_text import visible
from treeyard.sandbox import Output
from treeyard.sweep.staging import Staging
from treeyard.sweep.sweeper import Sweeper
from treeyard_queue.contract import one_line
from treeyard_queue.units import format_duration

Answer = TypeVar("Answer")

START_POLLS, START_SECONDS = 4, 10.0
"""CI is given the longer of these to begin again on a commit that it has seen. Some services never do."""
SILENCE = 300
"""Seconds with no check running, after which the operator is told that one is missing."""
OVERTIME = 6
"""A check that is still running is waited for until this many times the gate's timeout."""
MOST_CANCELLED = 2
_MOST_LOGS = 3
_FORGE_FAULTS = ("forge_unreachable", "forge_limited", "forge_denied", "forge_refused")
_EVERY_STATE = ("pending", "passed", "failed", "skipped", "cancelled")


@dataclass
class CiRun:
    """All the `checks` gates of one run share a branch, since one push starts all of CI."""

    sweeper: Sweeper
    staging: Staging
    guard: LeaseGuard
    commit: str
    target: str
    _ref: str | None = None
    _earlier: frozenset[str] = frozenset()
    """The ids of the checks that the commit had before it was last pushed."""
    _is_late: bool = False
    _forge_answers: bool = False
    _outage: float = 0
    _told: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        repo = self.sweeper.context.repo
        assert repo.forge
        self._forge, self._poll = open_forge(repo, self.sweeper.store), repo.forge.poll

    def judge(self, gates: Sequence[ChecksGate], logs: Logs) -> Verdict:
        """Up to the first that fails. With no verdict it raises a fault, which blames no task."""
        try:
            for gate in gates:
                if failed := self._run(gate, logs(gate.name)):
                    return Verdict(
                        code="gate_failed", gate=gate.name, summary=failed.summary, report=failed.report
                    )
            return Verdict()
        finally:
            if self._ref:
                self.staging.remove(self._ref)

    def _run(self, gate: ChecksGate, log: Output) -> GateFailure | None:
        retries = cancelled = 0
        found = self._await(gate, log) if self._ref else self._begin(gate, log)
        while True:
            if found.state == "failed" and retries < gate.retries:
                retries += 1
            elif found.state == "cancelled" and cancelled < MOST_CANCELLED:
                cancelled += 1
            else:
                break
            self._push(self._checks(gate), log)
            found = self._await(gate, log)
        if found.state not in ("passed", "failed"):
            raise Lasting("check_missing", self._why_no_verdict(gate, found, self._checks(gate)))
        self.sweeper.claim.lift_block(["check_missing"])
        result = "failed" if found.failures else "flaky" if retries else "passed"
        self.sweeper.count("gate_runs", gate=gate.name, result=result)
        return self._failure(gate, found, log) if found.failures else None

    def _begin(self, gate: ChecksGate, log: Output) -> Standing:
        checks = self._checks(gate)
        found = standing(gate.gate.checks, checks)
        # The target is asked again, to tell whether CI itself has broken since.
        if self.commit != self.target:
            if found.state == "passed":
                log(f"These checks have passed on {self.commit[:10]} already.\n".encode())
                return found
            self._ref = self.staging.adopt(self.commit)
        if self._ref and found.state in ("pending", "missing"):
            log(f"CI has it already, on {self._branch}.\n".encode())
        else:
            self._push(checks, log)
        return self._await(gate, log)

    def _push(self, checks: Sequence[Check], log: Output) -> None:
        if self._ref:
            self.staging.remove(self._ref)
        self._earlier, self._told = frozenset(check.id for check in checks), set()
        self._ref = self.staging.push(self.commit, self.target, self.guard)
        log(f"Pushed {self.commit[:10]} to {self._branch}.\n".encode())

    def _await(self, gate: ChecksGate, log: Output) -> Standing:
        """Until the checks have all ended, or there is no point in waiting."""
        timeout, began = gate.gate.timeout, self._clock()
        to_start = min(max(START_POLLS * self._poll, START_SECONDS), timeout / 2)
        stirred, seen = began, self._earlier
        while True:
            checks, now = self._checks(gate), self._clock()
            fresh = [check for check in checks if check.id not in self._earlier]
            if any(check.state == "pending" or check.id not in seen for check in fresh):
                stirred, seen = now, seen | {check.id for check in fresh}
            passes = () if self.commit == self.target else ("passed",)
            counted = current(checks, self._earlier, _EVERY_STATE if now - stirred > to_start else passes)
            found = standing(gate.gate.checks, counted)
            self._tell(gate, counted, log)
            if found.state not in ("pending", "missing"):
                return found
            is_running = any(check.state == "pending" for check in counted)
            if now - began > (timeout * OVERTIME if found.state == "pending" else timeout):
                return found
            is_late = now - began > timeout or (not is_running and now - stirred > SILENCE)
            if is_late:
                self.sweeper.claim.show_wait(("check_missing", self._why_no_verdict(gate, found, checks)))
            elif self._is_late:
                self.sweeper.claim.lift_block(["check_missing"])
            self._is_late = is_late
            self._sleep(min(self._poll, timeout))

    def _tell(self, gate: ChecksGate, checks: Sequence[Check], log: Output) -> None:
        for check in checks:
            if check.name in gate.gate.checks and (check.name, check.state) not in self._told:
                self._told.add((check.name, check.state))
                log(f"{self._safe(f'{check.name}: {check.state} {check.url}')}\n".encode())

    def _failure(self, gate: ChecksGate, found: Standing, log: Output) -> GateFailure:
        shown, parts = found.failures[:_MOST_LOGS], []
        for check in shown:
            excerpt = Excerpt(head=0, tail=24_000 // len(shown))
            excerpt(self._safe(self._asking(gate, partial(self._forge.log, check))).encode())
            parts.append(f"{self._safe(f'Output of {one_line(check.name, 200)} {check.url}')}\n{excerpt}\n")
            log(parts[-1].encode())
        names = ", ".join(dict.fromkeys(one_line(check.name, 100) for check in found.failures[:10]))
        headline = self._safe(f"Gate {gate.name} failed in CI: {names}.")
        return GateFailure(gate.name, headline, gate.description, "\n".join(parts))

    def _why_no_verdict(self, gate: ChecksGate, found: Standing, checks: Sequence[Check]) -> str:
        names, timeout = ", ".join(found.names), format_duration(gate.gate.timeout)
        others = ", ".join(sorted({one_line(check.name, 100) for check in checks})[:30])
        what, advice = {
            "pending": (
                f"has not finished {names} in {timeout}",
                "Check its runners, or raise the gate's timeout.",
            ),
            "cancelled": (
                f"keeps cancelling {names}",
                "If each run cancels the others, put the branch in its concurrency group, or set sweep_parallel = 1.",
            ),
            "skipped": (
                f"skipped every check, {names},",
                "They must run on a push, and not only for a pull request.",
            ),
        }.get(found.state) or (
            f"has not reported {names}",
            f"The commit has only these checks: {others}. Compare them with the gate's names."
            if others
            else "The commit has no checks at all. CI must run on every push to a branch under treeyard-staging/.",
        )
        return self._safe(f"CI {what} on {self.commit[:10]}, so gate {gate.name} has no verdict. {advice}")

    def _checks(self, gate: ChecksGate) -> list[Check]:
        def ask() -> list[Check]:
            try:
                return self._forge.checks(self.commit)
            except Refused as refusal:
                # That is how a forge answers for a commit that it does not have yet.
                if refusal.status not in (404, 422):
                    raise
                return []

        return self._asking(gate, ask)

    def _asking(self, gate: ChecksGate, ask: Callable[[], Answer]) -> Answer:
        """CI goes on while the forge is away, so a run that has been pushed waits for it."""
        began = time.monotonic()
        while True:
            try:
                answer = ask()
            except ForgeFault as fault:
                if not self._ref or time.monotonic() - began > gate.gate.timeout:
                    raise
                self.sweeper.claim.show_wait((fault.code, fault.message))
                self._sleep(fault.seconds)
                self._outage, self._forge_answers = self._outage + fault.seconds, False
            else:
                if not self._forge_answers:
                    self.sweeper.claim.lift_block(_FORGE_FAULTS)
                self._forge_answers = True
                return answer

    def _clock(self) -> float:
        """It stands still while the forge cannot be asked."""
        return time.monotonic() - self._outage

    def _sleep(self, seconds: float) -> None:
        if self.guard.stop.wait(seconds):
            raise Stopped

    def _safe(self, text: str) -> str:
        """What CI prints comes from an agent's code, and goes to an agent."""
        context = self.sweeper.context
        keys = (key for agent in context.settings.agents.values() for key in secrets_of(agent))
        secrets = [
            *keys,
            *secrets_in(context.setup_env, "setup"),
            context.repo.forge.token if context.repo.forge else "",
        ]
        return mask(visible(mask(text, secrets)), secrets)

    @property
    def _branch(self) -> str:
        return (self._ref or "").removeprefix("refs/heads/")
