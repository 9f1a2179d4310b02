"""Requests that take several scripts, written once for both clients.

An exchange is a generator. It yields a request and is sent the reply, or yields seconds to sleep.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from treeyard_queue.scripts import Request, checked, request

Reply = TypeVar("Reply")
Exchange = Generator[Request[Any] | float, Any, Reply]

_WATCH = 0.1
"""Seconds between looks at a backlog that someone else is working on."""


def settled(script: str, parse: Callable[[Any], Reply], /, **args: Any) -> Exchange[Reply]:
    """Run a script with no backlog before or after it, so that a large change is never seen half made."""
    asked = request(script, settled=True, **args)
    while True:
        answer = yield asked
        reply = checked(answer["reply"])
        yield from _work_off(answer["turn"])
        if reply is not None:
            return parse(reply)


def _work_off(turn: int | None) -> Exchange[None]:
    while turn is not None:
        answer = yield request("backlog", turn=turn)
        turn = answer.get("turn")
        if turn is not None and not answer["ours"]:
            yield _WATCH
