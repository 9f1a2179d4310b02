"""The keys of a `[notify.NAME]` table. The docstrings are the config reference."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from treeyard.settings.values import Command, Variable
from treeyard_queue.model import AnyCase, OneOrMany, Written

Happening = Annotated[
    Literal["landed", "published", "failed", "review", "proposed", "done", "cancelled", "blocked"], AnyCase
]


def is_web_address(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[^\s/]\S*", text, re.IGNORECASE))


class NotifySettings(Written):
    url: SecretStr | None = None
    """Where to post each message."""
    url_env: Variable | None = None
    """The name of a variable that holds that address, for one that is itself a secret, as Slack's is."""
    command: Command | None = None
    """Runs on the host instead, with the message on standard input."""
    secret_env: Variable | None = None
    """The name of a variable that holds the secret with which posts are signed."""
    on: Annotated[tuple[Happening, ...], OneOrMany] = Field(
        ("landed", "published", "failed", "review", "proposed", "done", "blocked"), min_length=1
    )
    """What to send. `cancelled` is also possible, and `blocked` is both the start and the end of a block."""
    bundle: bool = True
    """Send a run of failures with one cause as a few messages. With `false`, each has its own at once."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.url, self.url_env, self.command)) != 1:
            raise ValueError("give exactly one of url, url_env and command")
        if self.url and not is_web_address(self.url.get_secret_value().strip()):
            raise ValueError("url starts with https:// or http://")
        if self.command and self.secret_env:
            raise ValueError("only posts are signed, so a command takes no secret_env")
        return self
