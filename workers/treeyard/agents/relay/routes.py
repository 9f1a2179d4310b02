"""What the relay of one run stands in for, and what it has seen."""

import ipaddress
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

Reach = Literal["anywhere", "model", "this host"]
"""Where a request may lead. Short of `anywhere`, the provider is not let to fetch an address for the agent."""
_MOST_NOTES = 20


@dataclass(frozen=True)
class Route:
    upstream: str
    """The provider's base URL. No request can change it."""
    keys: Mapping[str, str] = field(repr=False)
    """By their placeholders."""
    headers: Mapping[str, str] = field(repr=False)
    """The operator's own, which often hold a gateway's key."""
    elsewhere: Mapping[str, str]
    """Other base URLs, each by a pattern of the paths that it serves."""

    def base_of(self, path: str) -> str:
        return next((url for paths, url in self.elsewhere.items() if re.match(paths, path)), self.upstream)


@dataclass(frozen=True)
class Refusal:
    """An error that the provider answered with."""

    status: int
    message: str
    retry_after: float | None


@dataclass
class Relay:
    port: int = 0
    reach: Reach = "model"
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Masked in what the provider answers, as the keys are."""
    routes: dict[str, Route] = field(default_factory=dict)
    inboxes: dict[str, Callable[[Any], None]] = field(default_factory=dict)
    admits: Callable[[], bool] = lambda: True
    """Asked before each request, in another thread. It may take its time."""
    refusal: Refusal | None = None
    """Unless the provider has served a request since."""
    notes: list[str] = field(default_factory=list)
    """What the relay itself turned away, for the task's log."""
    _placeholders: dict[str, str] = field(default_factory=dict, repr=False)

    def placeholder(self, key: str) -> str:
        return self._placeholders.setdefault(key, f"treeyard-placeholder-{secrets.token_hex(16)}")

    def route(
        self,
        upstream: str,
        keys: Iterable[str],
        headers: Mapping[str, str] | None = None,
        elsewhere: Mapping[str, str] | None = None,
    ) -> str:
        """Let the placeholders of these keys be used towards `upstream`. Returns the base URL for the CLI."""
        name = f"model{len(self.routes) + 1}"
        known = {self.placeholder(key): key for key in keys}
        self.routes[name] = Route(upstream, known, headers or {}, elsewhere or {})
        return self._url(name)

    def inbox(self, take: Callable[[Any], None]) -> str:
        """A URL to which the CLI can post JSON for the worker. `take` is called in another thread."""
        name = secrets.token_hex(16)
        self.inboxes[name] = take
        return self._url(name)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)

    def _url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.port}/{name}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
