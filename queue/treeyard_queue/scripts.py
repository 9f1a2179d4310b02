"""Turns a file of `lua/` into a script, and a call of it into a request that any connection can send."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from treeyard_queue import keys, limits
from treeyard_queue.errors import InvalidInput, LeaseLost, NotFound, RedisUnreachable, TreeyardError

Reply = TypeVar("Reply")
Parsed = TypeVar("Parsed")

_LUA = Path(__file__).with_name("lua")
_LIBRARY = (
    "base",
    "clock",
    "fleet",
    "tickets",
    "backlog",
    "memory",
    "record",
    "budget",
    "flow",
    "intake",
    "view",
    "notify",
)
_ERRORS = {"not_found": NotFound, "lease_lost": LeaseLost, "redis_unreachable": RedisUnreachable}
_BAD_CONTRACT = ("invalid_", "unknown_", "ambiguous_", "id_conflict")
_FUNCTION = re.compile(r"(?ms)^(local function (\w+).*?^end\n)")
_NAME = re.compile(r"\w+")


@cache
def source(name: str) -> tuple[str, str]:
    """A script's text and its SHA-1."""
    body = f"local function main()\n{_code(name)}end\n{_code('lib/frame')}"
    mentioned = set(_NAME.findall(body))
    # Redis counts each script's text against `maxmemory`, and Lua allows a script 200 local names. So a script
    # gets only the functions and constants that it mentions. Each is defined before its use, so one pass will do.
    for function, code, names in reversed(_library()):
        if not function or function in mentioned:
            body = code + body
            mentioned |= names
    constants = {"PREFIX": keys.PREFIX, "QUEUE_PREFIX": keys.QUEUE_PREFIX} | vars(limits)
    header = "".join(
        f"local {constant} = {json.dumps(value).replace('[', '{').replace(']', '}')}\n"
        for constant, value in constants.items()
        if constant.isupper() and constant in mentioned
    )
    text = header + "\n".join(map(str.lstrip, body.splitlines()))
    return text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


@cache
def _library() -> list[tuple[str, str, set[str]]]:
    """Its functions, and the nameless code between them: the name, the code, and the words in that."""
    pieces = _FUNCTION.split("".join(_code(f"lib/{part}") for part in _LIBRARY))
    found = [("", pieces[0])]
    for code, function, between in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        found += [(function, code), ("", between)]
    return [(function, code, set(_NAME.findall(code))) for function, code in found]


def _code(file: str) -> str:
    """Without its lines that are comments or blank."""
    return re.sub(r"(?m)^ *(--.*)?\n", "", (_LUA / f"{file}.lua").read_text())


def load_all() -> None:
    for file in _LUA.glob("*.lua"):
        source(file.stem)


@dataclass(frozen=True)
class Request(Generic[Reply]):
    script: str
    argv: tuple[bytes, str]
    parse: Callable[[Any], Reply]

    def into(self, parse: Callable[[Any], Parsed]) -> "Request[Parsed]":
        return Request(self.script, self.argv, parse)

    def keyed(self, key: str) -> "Request[Reply]":
        """With a nonce that follows from `key`, so that another process can repeat it without effect."""
        payload, nonce = self.argv
        digest = hashlib.sha256(f"{key} {self.script} ".encode() + payload).hexdigest()[:32]
        return Request(self.script, (payload, nonce and f"key:{digest}"), self.parse)

    def by(self, caller: str | None) -> "Request[Reply]":
        """With the name that the timeline gives for what it does."""
        if not caller:
            return self
        payload, nonce = self.argv
        named = b'{"by":%b%b%b' % (json.dumps(caller[:64]).encode(), b"," * (payload != b"{}"), payload[1:])
        return Request(self.script, (named, nonce), self.parse)

    def read(self, text: bytes) -> Reply:
        return self.parse(checked(json.loads(text.decode(errors="replace"))))


def checked(reply: Any) -> Any:
    """A script's reply. A refusal is raised."""
    if isinstance(reply, dict) and (error := reply.get("error")):
        code = error["code"]
        kind = InvalidInput if code.startswith(_BAD_CONTRACT) else _ERRORS.get(code, TreeyardError)
        raise kind(code, error["message"], **error.get("details", {}))
    return reply


def request(script: str, /, *, once: bool = False, **args: Any) -> Request[Any]:
    """`once` is for scripts whose second run would not be harmless. An argument of None is left out."""
    given = {name: value for name, value in args.items() if value is not None}
    payload = json.dumps(given, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    return Request(script, (payload, secrets.token_hex(12) if once else ""), lambda reply: reply)
