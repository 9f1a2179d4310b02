"""Changes that would widen the network. Registries are learned from the target, so what lands has a say in them."""

from collections.abc import Sequence

from treeyard.git.objects import PathChange
from treeyard.git.repository import Repository
from treeyard.sandbox.keeper.filter.rules import WEB_PORTS, Hosts
from treeyard.workspace import RepoContext
from treeyard.workspace.registries import has_a_say, registries_of, registries_with


def why_registries_need_review(
    context: RepoContext, git: Repository, tree: str, changes: Sequence[PathChange]
) -> list[str]:
    """`changes` lead to `tree`, and `git` can read it."""
    paths = {change.path for change in changes if has_a_say(change.path)}
    if not (paths and context.sandbox.mirrors):
        return []
    before = {one.host: one.allowed for one in registries_of(context)}
    listed = Hosts(context.settings.sandbox.allow_hosts)
    new = [
        f"{one.host} ({one.source})"
        for one in registries_with(context, git, tree, paths)
        # A new forge is not allowed to tasks, but `setup` on the target would go there.
        if (one.host not in before or (one.allowed and not before[one.host]))
        and not _is_among(listed, one.host)
    ]
    more = f" and {len(new) - 10} more" * (len(new) > 10)
    return [f"It adds hosts to the repo's registries: {', '.join(new[:10])}{more}."] if new else []


def _is_among(listed: Hosts, entry: str) -> bool:
    name, _, port = entry.partition(":")
    return all(listed.has(name, each) for each in ([int(port)] if port else WEB_PORTS))
