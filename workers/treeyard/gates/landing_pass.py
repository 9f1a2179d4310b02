"""The record that a commit may land: it passed all the gates in a clean workspace, against one target."""

from collections.abc import Sequence

from treeyard.gates.protocol import AnyGate
from treeyard_queue.store import Store


def pass_name(gates: Sequence[AnyGate], target: str) -> str:
    """A gate may check only what differs from the target, so its pass lets a commit land on no other."""
    return f"{'+'.join(gate.fingerprint for gate in gates)} on {target}"


def record_pass(store: Store, repo: str, commit: str, gates: Sequence[AnyGate], target: str) -> None:
    """Each gate's own pass is recorded too, for when the commit has become the target."""
    store.record_green(repo, commit, [pass_name(gates, target), *(gate.fingerprint for gate in gates)])
