"""The token that guards the HTTP server, and the link that signs a browser in."""

import secrets
from urllib.parse import quote

from treeyard.base.home import write_once
from treeyard.fleet.http_socket import url_of
from treeyard.settings import Settings
from treeyard_queue.errors import InvalidInput


def token_of(settings: Settings) -> str:
    if settings.http.token:
        source, token = "http.token", settings.http.token.get_secret_value().strip()
    else:
        file = settings.state.path / "token"
        source, token = str(file), write_once(file, secrets.token_urlsafe(32))
    if not (token and token.isascii() and token.isprintable()):
        message = f"{source}: a token is one line of ASCII, and is not empty. Change it, or remove it."
        raise InvalidInput("invalid_config", message, field="http.token")
    return token


def sign_in_link(settings: Settings, address: str) -> str:
    """The token is in the fragment, which browsers send to no server, so no proxy can log it."""
    return f"{url_of(address)}#token={quote(token_of(settings), safe='')}"
