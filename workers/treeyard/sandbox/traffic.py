"""The worker's side of a command's filter: it answers the filter's question, and takes in its reports."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace

from treeyard.base.masking import mask
from treeyard.sandbox.keeper.plan import Plan
from treeyard.sandbox.protocol import Exit, Job
from treeyard.sandbox.refusals import Refusal
from treeyard.settings.hosts import entry_for

MOST_REGISTRIES = 200
"""That many fit in a pipe, so writing them never waits."""


class Traffic:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._refused: list[Refusal] = []
        self._reached: list[str] = []
        self._unreachable: list[str] = []

    def open(self, plan: Plan, ours: ExitStack, theirs: ExitStack) -> tuple[int, ...]:
        """Returns the descriptors that the keeper must inherit."""
        if not (plan.filtered and self._job.registries):
            return ()
        plan.registries, self._answer = os.pipe()
        ours.callback(os.close, self._answer)
        theirs.callback(os.close, plan.registries)
        return (plan.registries,)

    def hear(self, word: str, detail: str) -> None:
        if word == "asking" and self._job.registries:
            entries = [*self._job.registries()][:MOST_REGISTRIES]
            with suppress(BrokenPipeError):
                os.write(self._answer, f"{' '.join(entries)}\n".encode())
        elif word in ("reached", "refused", "unreachable"):
            name, port, rest = f"{detail} ".split(" ", 2)
            # The command chose the name, which has since been put in lower case.
            host = mask(name, [secret.lower() for secret in self._job.secrets])
            if word == "refused":
                self._refused.append(Refusal(host, int(port), rest.strip()))
                self._job.on_refusal(self._refused[-1])
            elif word == "unreachable":
                self._unreachable.append(
                    f"{entry_for(host, int(port))} could not be reached: {rest.strip()}."
                )
            elif host == name:
                self._reached.append(entry_for(host, int(port)))

    def added_to(self, end: Exit) -> Exit:
        reached = tuple(dict.fromkeys(self._reached))
        return replace(
            end, refused=tuple(self._refused), reached=reached, unreachable=tuple(self._unreachable)
        )
