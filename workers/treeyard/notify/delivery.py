"""Handing one message to a destination: a POST, signed as Standard Webhooks describes, or a command."""

import base64
import hmac
import logging
import os
import ssl
import time
from functools import cache
from pathlib import Path

from treeyard.base.masking import mask
from treeyard.hooks.run import run_hook
from treeyard.notify.messages import Message
from treeyard.settings import Command
from treeyard.settings.notify import NotifySettings, is_web_address
from treeyard_queue.errors import TreeyardError

TIMEOUT = 15
_LONGEST_RETRY_AFTER = 3600
_MAKE_SECRET = "Make one with: echo whsec_$(head -c 32 /dev/urandom | base64)"


class Undelivered(TreeyardError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__("notify_failing", message)
        self.retry_after = retry_after


def check(to: NotifySettings) -> None:
    """Raise if this host lacks something that the destination needs."""
    if to.command is None:
        _url(to)
        _key(to)


def deliver(message: Message, to: NotifySettings, folder: Path) -> None:
    if to.command is None:
        _post(message, to)
    else:
        _run(message, to.command, folder)


def _run(message: Message, command: Command, folder: Path) -> None:
    env = {"TREEYARD_NOTIFICATION_ID": message.id, "TREEYARD_EVENT": message.type}
    env |= {"TREEYARD_TEXT": f"{message.text}\n{message.link}"}
    ended = run_hook(command, folder, env, timeout=TIMEOUT, stdin=message.body() + b"\n")
    if not ended.ok:
        raise Undelivered(f"The command failed: {mask(ended.complaint, os.environ.values())[-500:]}")


def _post(message: Message, to: NotifySettings) -> None:
    import httpx

    # It would log each address, and a chat service's address is its password.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    url, body, stamp = _url(to), message.body(), str(int(time.time()))
    headers = {"content-type": "application/json", "webhook-id": message.id, "webhook-timestamp": stamp}
    if key := _key(to):
        signature = hmac.digest(key, f"{message.id}.{stamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    try:
        # Streamed, so that the reply's body is never read.
        with httpx.stream(
            "POST", url, content=body, headers=headers, timeout=TIMEOUT, verify=_tls()
        ) as reply:
            wait = reply.headers.get("retry-after", "")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Undelivered(f"{type(error).__name__}: {mask(str(error), [url])}") from None
    if not reply.is_success:
        moved = " Redirects are not followed: give the address that it points to." * reply.is_redirect
        seconds = min(float(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0
        raise Undelivered(f"The receiver answered {reply.status_code}.{moved}", seconds)


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities, read once."""
    return ssl.create_default_context()


def _url(to: NotifySettings) -> str:
    url = to.url.get_secret_value().strip() if to.url else _variable(to.url_env or "")
    if not is_web_address(url):
        raise Undelivered(f"{to.url_env} does not hold an address that starts with https:// or http://.")
    return url


def _key(to: NotifySettings) -> bytes | None:
    if not to.secret_env:
        return None
    secret = _variable(to.secret_env).removeprefix("whsec_").rstrip("=")
    try:
        if key := base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True):
            return key
    except ValueError:
        pass
    raise Undelivered(f"{to.secret_env} is not base64, as a webhook's secret must be. {_MAKE_SECRET}")


def _variable(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise Undelivered(f"{name} is not set. Set it, then run `treeyard down` and `treeyard up`.")
