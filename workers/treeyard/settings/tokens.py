"""The keys of a `[http.tokens.NAME]` table. The docstrings are the config reference."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from treeyard.settings.values import Variable
from treeyard_queue.model import AnyCase, Written

Role = Literal["read", "submit", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that the ones before it may."""
MAIN_TOKEN = "admin"
"""The name of `http.token`."""


class TokenSettings(Written):
    token_env: Variable
    """The name of a variable of the server that holds the token."""
    role: Annotated[Role, AnyCase]
    """`read` looks. `submit` also enqueues, and steers its own tasks. `admin` may do everything."""

    @property
    def value(self) -> str:
        return os.environ.get(self.token_env, "").strip()


def is_token(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def unusable(tokens: Mapping[str, TokenSettings], main: str | None) -> dict[str, str]:
    """Why each token that cannot be used here cannot."""
    values = [main, *(token.value for token in tokens.values())]
    problems = {}
    for name, token in tokens.items():
        if not is_token(token.value):
            problems[name] = f"{token.token_env} is not set, or is not one line of ASCII."
        elif values.count(token.value) > 1:
            problems[name] = f"{token.token_env} has the same value as another token. Give each its own."
    return problems
