"""GitHub, GitLab and Gitea behind one protocol."""

import hashlib
import os
import threading
from functools import cache

from treeyard.forges.pace import Pace
from treeyard.forges.protocol import Forge
from treeyard.settings import RepoSettings
from treeyard.settings.forge import Kind, Location
from treeyard_queue.store import Store

_WRITE_GAP = 1.0
_opening = threading.Lock()


def open_forge(repo: RepoSettings, store: Store | None) -> Forge:
    """It sends nothing yet. A process gets the same one each time, with what it has cached.

    Through `store`, the fleet shares what it knows of the token's rate limit.
    """
    forge = repo.forge
    assert forge, "the repo has no forge"
    with _opening:
        token = (forge.token_variable, forge.token)
        return _open(os.getpid(), forge.kind, forge.locate(repo.url), token, forge.poll, store and store.url)


@cache
def _open(
    pid: int, kind: Kind, where: Location, token: tuple[str, str], poll: float, redis: str | None
) -> Forge:
    # Only now, since httpx is slow to import.
    from treeyard.forges.api import Api
    from treeyard.forges.gitea import Gitea
    from treeyard.forges.github import GitHub
    from treeyard.forges.gitlab import GitLab

    adapters: dict[Kind, type[GitHub | GitLab | Gitea]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
    adapter = adapters[kind]
    variable, secret = token
    name = hashlib.sha256(f"{where.api} {secret}".encode(errors="replace")).hexdigest()[:16]
    dialect = adapter.dialect(where.project, min(_WRITE_GAP, poll))
    return adapter(Api(where.api, dialect, secret, variable, _pace(pid, name, redis), poll))


@cache
def _pace(pid: int, name: str, redis: str | None) -> Pace:
    return Pace(name, Store(redis, retries=0) if redis else None)
