"""`doctor --gates`: running `setup` and each gate on the target, as a task would."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from treeyard.base.faults import WorkFailed
from treeyard.gates.diagnosis import advice
from treeyard.gates.passes import has_passed
from treeyard.gates.protocol import GateRunner
from treeyard.gates.run import gates_of
from treeyard.gates.target import NEVER_PASSED
from treeyard.onboarding.check import Check
from treeyard.sandbox.refusals import Refusal, explain
from treeyard.templates.install import refused_in
from treeyard.templates.seed import seed
from treeyard.workspace import RepoContext, Workspace
from treeyard_queue.units import format_duration

_EXCERPT_LINES = 25
_NO_TESTS = re.compile(
    rb"Ran 0 tests|no tests ran|No tests defined|No tests? (files )?(were )?found|running 0 tests"
    rb"|\[no test files\]|\b0 passing"
    rb"|^(#|\xe2\x84\xb9) tests 0$",
    re.MULTILINE,
)
_SOME_TESTS = re.compile(
    rb"\b[1-9]\d* (tests?|passed|passing|examples?|specs?)\b|\btests:? +[1-9]|out of [1-9]|^ok\s", re.I | re.M
)


def trial(workspace: Workspace, commit: str) -> Iterator[Check]:
    context, began = workspace.context, time.monotonic()
    try:
        seed(workspace, commit, lambda _: None, trusted=True)
    except WorkFailed as error:
        if refused := refused_in(error):
            yield _kept_from(context, f"setup of {context.name}", _end_of(error.feedback), refused)
            return
        fix = "\n".join(advice(context, error.feedback))
        yield Check(f"setup of {context.name}", "fail", _end_of(error.feedback), fix, error.code)
        return
    yield Check(f"setup of {context.name}", "ok", f"ready in {format_duration(time.monotonic() - began)}")
    for gate in gates_of(context.repo, sweep=True):
        yield _try_gate(workspace, commit, gate)


def _try_gate(workspace: Workspace, commit: str, gate: GateRunner) -> Check:
    context, began, count = workspace.context, time.monotonic(), _TestCount()
    label = f"gate {gate.name} of {context.name}"
    refused: list[Refusal] = []
    workspace.context = replace(context, on_refusal=lambda _, refusal: refused.append(refusal))
    if failure := gate.run(workspace, commit, count):
        said = f"$ {failure.description}\n{_end_of(failure.output)}".strip()
        if failure.refused:
            return _kept_from(context, label, f"{failure.headline}\n{said}", failure.refused)
        if has_passed(context, gate.fingerprint):
            fix = "It has passed on this host before. Mend the target, or whatever it uses outside the repo."
            return Check(label, "fail", f"{failure.headline}\n{said}", fix, "target_red")
        fix = "\n".join(advice(context, failure.output))
        return Check(label, "fail", f"{failure.headline} {NEVER_PASSED}\n{said}", fix, "target_red")
    if count.none and not count.some:
        message = f"It passes, but runs no test: it printed `{count.none}`."
        return Check(label, "fail", message, "Point it at the tests, or remove it.", "no_tests")
    without = f", though the sandbox refused it {', '.join(one.entry for one in refused)}" * bool(refused)
    return Check(label, "ok", f"passes in {format_duration(time.monotonic() - began)}{without}")


def _kept_from(context: RepoContext, label: str, said: str, refused: Sequence[Refusal]) -> Check:
    lines = explain(refused, context.settings.sandbox.allow_hosts)
    output = "\n".join(line for line in said.splitlines() if line.removeprefix("treeyard: ") not in lines)
    return Check(label, "fail", output.rstrip(), "\n".join(lines), "host_refused")


class _TestCount:
    """Reads all of a gate's output, since one part of a suite may be empty while others are not."""

    def __init__(self) -> None:
        self.none, self.some, self._last = "", False, b""

    def __call__(self, data: bytes) -> None:
        text = re.sub(rb"\x1b\[[\d;]*m", b"", self._last + data)
        self._last = text[-200:]
        self.some = self.some or bool(_SOME_TESTS.search(text))
        if found := _NO_TESTS.search(text):
            self.none = found[0].decode()


def _end_of(output: str) -> str:
    return "\n".join(line[:300] for line in output.strip().splitlines()[-_EXCERPT_LINES:])
