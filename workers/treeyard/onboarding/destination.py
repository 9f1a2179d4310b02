"""Where a repo's changes end up, in words."""

import re
from dataclasses import dataclass

from treeyard.git.repository import Repository
from treeyard.settings import RepoSettings


@dataclass(frozen=True)
class Destination:
    text: str
    advice: str | None = None
    """Set where people are likely to expect changes somewhere else."""


def destination_of(repo: RepoSettings) -> Destination:
    target = repo.branch or "the default branch"
    what = "Changes are published as branches" if repo.land == "branch" else f"Changes land on {target}"
    what = f"Changes become pull requests for {target}" if repo.land == "pr" else what
    what += ", once approved," * (repo.land == "approve")
    if repo.local_path is None:
        return Destination(f"{what} at {re.sub(r'(?<=://)[^/]*@|[?].*', '', repo.url)}.")
    text = f"{what} in {repo.local_path}, on this machine."
    git = Repository(repo.local_path, operator_config=True)
    remotes = git.attempt("remote").text.split() if repo.local_path.is_dir() else []
    if not remotes:
        return Destination(text)
    remote = "origin" if "origin" in remotes else remotes[0]
    return Destination(
        f"{text} Nothing reaches {remote}.", f"Push them yourself, or set `url` to the address of {remote}."
    )
