"""Letting git on the host log in to a repo's forge with the forge's token."""

from urllib.parse import urlsplit

from treeyard.settings import RepoSettings


def login_settings(repo: RepoSettings) -> list[tuple[str, str]]:
    """Git config for a web address that names no user. It holds the variable's name, and never the token."""
    if not (repo.forge and repo.forge.token and repo.url.startswith(("https://", "http://"))):
        return []
    url = urlsplit(repo.url)
    if "@" in url.netloc:
        return []
    key = f"credential.{url.scheme}://{url.netloc}.helper"
    # `printf` is built into the shell, so the token is in no command line.
    token = f"printf %s \"${repo.forge.token_variable}\" | tr -d '[:space:]'"
    helper = (
        f"!f() {{ test $1 = get || exit 0; printf 'username=x-access-token\\npassword='; {token}; echo; }}; f"
    )
    # The empty value switches off the operator's own helpers, to which git would hand the token for keeping.
    return [(key, ""), (key, helper)]
