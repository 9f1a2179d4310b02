"""The record that a commit may land: it passed all the gates in a clean workspace, against one target."""

import hashlib
import os
from collections.abc import Sequence

from treeyard.base.secrecy import secrets_in
from treeyard.gates.protocol import AnyGate
from treeyard.workspace import RepoContext
from treeyard_queue.store import Store


def pass_name(context: RepoContext, gates: Sequence[AnyGate], target: str) -> str:
    """A gate may check only what differs from the target, so its pass lets a commit land on no other."""
    return f"{'+'.join(gate.fingerprint for gate in gates)} on {target} with {_conditions(context)}"


def record_pass(
    store: Store, context: RepoContext, commit: str, gates: Sequence[AnyGate], target: str
) -> None:
    """Each gate's own pass is recorded too, for when the commit has become the target."""
    names = [pass_name(context, gates, target), *(gate.fingerprint for gate in gates)]
    store.record_green(context.name, commit, names)


def _conditions(context: RepoContext) -> str:
    """What else in the config can decide a run. It may be edited while a task that has passed waits to land."""
    repo, sandbox = context.repo, context.settings.sandbox
    secret = secrets_in(context.setup_env, "setup")
    facts = [
        [gate.retries for gate in repo.command_gates.values()],
        repo.warm,
        repo.setup_inputs,
        repo.hooks.acquire,
        {name: value.strip() in secret or value for name, value in context.setup_env.items()},
        sandbox.model_dump(),
        [os.environ.get(name) for name in sandbox.env],
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
