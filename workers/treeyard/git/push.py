"""Reading and moving the refs of a repo's remote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from treeyard.base.process import Finished
from treeyard.git.mirror import Mirror

_REFS_PER_PUSH = 200


@dataclass(frozen=True)
class Swap:
    """How a compare-and-swap ended."""

    result: Literal["done", "stale", "refused", "unclear"]
    """`stale`: the ref was not where it was expected. `unclear`: it may have moved, or may yet."""
    complaint: str = ""


def swap_ref(mirror: Mirror, ref: str, expected: str, tip: str) -> Swap:
    """Move `ref` to `tip` only if it is at `expected` (empty: only if it does not exist)."""
    pushed = _push(mirror, f"--force-with-lease={ref}:{expected}", mirror.repo.url, f"{tip}:{ref}")
    flag, summary = _outcomes(pushed).get(ref, ("!", ""))
    if flag != "!":
        return Swap("done")
    if summary.startswith("[rejected]"):
        return Swap("stale", f"{ref} was not where it had been fetched from.")
    if summary.startswith("[remote rejected]"):
        return Swap("refused", f"{summary}\n{pushed.complaint}")
    return Swap("unclear", pushed.complaint)


def denial(mirror: Mirror, ref: str, tip: str) -> str | None:
    """Why the remote takes no push at all from this host, if it takes none."""
    tried = _push(mirror, "--dry-run", mirror.repo.url, f"{tip}:{ref}")
    return None if _outcomes(tried) else tried.complaint


def remote_refs(mirror: Mirror, prefix: str) -> dict[str, str]:
    listed = mirror.online.attempt("ls-remote", "--refs", mirror.repo.url, f"{prefix}*")
    if not listed.ok:
        raise mirror.unreachable(listed.complaint)
    return _by_ref(listed)


def mirror_refs(mirror: Mirror, prefix: str) -> dict[str, str]:
    return _by_ref(mirror.git("for-each-ref", "--format=%(objectname) %(refname)", prefix))


def delete_remote_refs(mirror: Mirror, refs: Sequence[str]) -> dict[str, bool]:
    """Whether each is now gone, for those that the remote answered for."""
    gone: dict[str, bool] = {}
    for start in range(0, len(refs), _REFS_PER_PUSH):
        pushed = _push(mirror, mirror.repo.url, *(f":{ref}" for ref in refs[start : start + _REFS_PER_PUSH]))
        gone |= {ref: flag != "!" for ref, (flag, _) in _outcomes(pushed).items()}
    return gone


def delete_refs_at(mirror: Mirror, commits: Mapping[str, str]) -> tuple[set[str], str]:
    """Delete each ref of the remote only if it is at its commit. Returns those that are left, and why."""
    refs, left, complaint = list(commits), set(commits), ""
    for start in range(0, len(refs), _REFS_PER_PUSH):
        batch = refs[start : start + _REFS_PER_PUSH]
        leases = (f"--force-with-lease={ref}:{commits[ref]}" for ref in batch)
        pushed = _push(mirror, *leases, mirror.repo.url, *(f":{ref}" for ref in batch))
        left -= {ref for ref, (flag, _) in _outcomes(pushed).items() if flag != "!"}
        complaint = complaint if pushed.ok else pushed.complaint
    return left, complaint


def delete_mirror_refs(mirror: Mirror, refs: Sequence[str]) -> None:
    with mirror.lock():
        mirror.git.attempt("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs).encode())


def _push(mirror: Mirror, *args: str) -> Finished:
    return mirror.online.attempt("push", "--porcelain", *args)


def _outcomes(pushed: Finished) -> dict[str, tuple[str, str]]:
    rows = (line.split("\t", 2) for line in pushed.text.splitlines())
    return {row[1].partition(":")[2]: (row[0], row[2]) for row in rows if len(row) == 3}


def _by_ref(listed: Finished) -> dict[str, str]:
    return {ref: commit for commit, ref in map(str.split, listed.text.splitlines())}
