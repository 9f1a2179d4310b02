"""The forges' tokens, for those who must keep them out of a sandbox or a log."""

from treeyard.settings.schema import Settings


def forge_tokens(settings: Settings) -> tuple[str, ...]:
    return tuple(repo.forge.token for repo in settings.repos.values() if repo.forge and repo.forge.token)
