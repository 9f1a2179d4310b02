"""Logins to package registries: commands get the address without them, and are told so when they fail.

Leaving the address out as well would send the tool to a public registry, where anyone can take a name.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from treeyard.sandbox.protocol import Exit, Job, Output

_LOGIN = re.compile(r"(?<=://)(?<!ssh://)[^/\s]*@|(?<=ssh://)[^/\s:]*:[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s,|\"']*")
_HOST = re.compile(r"//([\w.-]+(?::\d+)?)")
_TAIL = 16 * 1024
_REFUSALS = {
    "npm": r"\bE40[13]\b|ERR_PNPM_FETCH_40|ERR_INVALID_URL",
    "pip": r"No matching distribution",
    "uv": r"not found in the package registry",
    "Cargo": r"no token found|credential-provider",
}
"""How each tool fails for want of a login, where it does not name the host."""


@dataclass(frozen=True)
class Withheld:
    tool: str
    host: str
    source: str
    """The file or the variable that has the login."""
    variable: str
    """Supplies the login, if a command has it."""
    fix: str


def without_login(text: str) -> str:
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


def hosts_in(text: str) -> list[str]:
    return _HOST.findall(without_login(text))


def hosts_with_login(text: str) -> list[str]:
    urls = re.split(r"[\s,|]+(?=\S*://)", text)
    return [host for url in urls if without_login(url) != url for host in hosts_in(url)]


class LoginAdvice:
    """Passes a command's output on, and adds the fix if it looks to have failed for want of a login."""

    def __init__(
        self, withheld: Iterable[Withheld], job: Job, env: Mapping[str, str], output: Output
    ) -> None:
        # An agent's CLI prints a stream of events, in which a line of ours has no place.
        wanted = withheld if job.network and not job.finished else ()
        self._withheld = [one for one in wanted if not _supplied(one, job, env)]
        self._output, self._tail = output, b""

    def __call__(self, data: bytes) -> None:
        if self._withheld:
            self._tail = (self._tail + data)[-_TAIL:]
        self._output(data)

    def after(self, end: Exit) -> Exit:
        said = "" if end.ok else self._tail.decode(errors="replace")
        for one in self._withheld:
            name = re.escape(one.host.partition(":")[0])
            if re.search(_REFUSALS.get(one.tool, name), said) or re.search(name, said):
                note = f"{one.source} has a login for {one.host}, which tasks are not given. {one.fix}"
                self._output(f"\ntreeyard: {note}\n".encode(errors="replace"))
        return end


def _supplied(one: Withheld, job: Job, env: Mapping[str, str]) -> bool:
    in_a_url = any(one.host in hosts_with_login(value) for value in env.values())
    return in_a_url or one.variable in job.env
