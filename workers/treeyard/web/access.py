"""The tokens that guard the HTTP server, and the link that signs a browser in."""

import hashlib
import secrets
from dataclasses import dataclass
from urllib.parse import quote

import structlog

from treeyard.base.home import write_once
from treeyard.fleet.http_socket import url_of
from treeyard.settings import Settings
from treeyard.settings.tokens import MAIN_TOKEN, Role, is_token, unusable
from treeyard_queue.errors import InvalidInput

log = structlog.get_logger()


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


class Callers:
    """Tokens are looked up by their digests, so the time that a wrong one takes tells nothing of a right one."""

    def __init__(self, settings: Settings) -> None:
        main = token_of(settings)
        self._by_digest = {_digest(main): Caller(MAIN_TOKEN, "admin")}
        problems = unusable(settings.http.tokens, main)
        for name, token in settings.http.tokens.items():
            if name in problems:
                log.warning("a token cannot be used", token=name, cause=problems[name])
            else:
                self._by_digest[_digest(token.value)] = Caller(name, token.role)

    def sending(self, authorization: str) -> Caller | None:
        scheme, _, given = authorization.partition(" ")
        return self._by_digest.get(_digest(given.strip())) if scheme.lower() == "bearer" else None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def token_of(settings: Settings) -> str:
    if settings.http.token:
        source, token = "http.token", settings.http.token.get_secret_value().strip()
    else:
        file = settings.state.path / "token"
        source, token = str(file), write_once(file, secrets.token_urlsafe(32))
    if not is_token(token):
        message = f"{source}: a token is one line of ASCII, and is not empty. Change it, or remove it."
        raise InvalidInput("invalid_config", message, field="http.token")
    return token


def sign_in_link(settings: Settings, address: str) -> str:
    """The token is in the fragment, which browsers send to no server, so no proxy can log it."""
    return f"{url_of(address)}#token={quote(token_of(settings), safe='')}"
