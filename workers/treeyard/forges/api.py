"""The one door to a forge's API: the token, limits, paging, ETags, and what each failure means."""

import json
import logging
import re
import ssl
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar, cast

import httpx
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from treeyard.base.masking import Masker, mask
from treeyard.forges.faults import ForgeFault, Gone, Refused
from treeyard.forges.pace import Pace, WriteLimits
from treeyard_queue.model import first_problem

Shape = TypeVar("Shape")

MOST_BYTES = 32 * 1024 * 1024
MOST_PAGES = 100
LOG_BYTES = 256 * 1024
_SILENCE, _WHOLE_REPLY = 20, 90
_MOST_REDIRECTS = 4
_CACHE_BYTES = 64 * 1024 * 1024
_NEXT_PAGE = re.compile(r'<([^<>]*)>;\s*rel="next"')


class Said(BaseModel):
    """The few fields that Treeyard reads of something that a forge sent."""

    model_config = ConfigDict(frozen=True, defer_build=True)


@dataclass(frozen=True)
class Dialect:
    repo: str
    """The repo's path under the API."""
    headers: dict[str, str]
    page_size: tuple[str, int]
    writes: WriteLimits


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def complaint(self) -> str:
        """What the forge says is wrong. A page from some proxy says nothing of use."""
        with suppress(ValueError, AttributeError, RecursionError):
            said = json.loads(self.body)
            parts = (said.get(name) for name in ("message", "error_description", "error", "errors"))
            return " ".join(" ".join(str(part) for part in parts if part).split())[:500]
        return ""


@dataclass(frozen=True)
class _Kept:
    reply: Reply
    value: Any
    size: int


class Api:
    """A path that starts with `/` is under the API's address. Any other is under the repo's."""

    def __init__(
        self, address: str, dialect: Dialect, token: str, variable: str, pace: Pace, poll: float
    ) -> None:
        # It would log each address, and that of a job's log holds a signature.
        logging.getLogger("httpx").setLevel(logging.WARNING)
        self.address, self.pace, self.variable = httpx.URL(address), pace, variable
        self._dialect, self._token, self._wait = dialect, token, min(poll, 60)
        self._client = httpx.Client(
            verify=system_authorities(), timeout=_SILENCE, headers={"user-agent": "treeyard"}
        )
        self._kept: OrderedDict[tuple[str, object], _Kept] = OrderedDict()
        self._kept_bytes, self._lock = 0, threading.Lock()

    def get(self, path: str, shape: type[Shape], **query: str | int) -> Shape:
        return self.get_with_headers(path, shape, **query)[0]

    def get_with_headers(
        self, path: str, shape: type[Shape], **query: str | int
    ) -> tuple[Shape, httpx.Headers]:
        kept = self._get(self._url(path, query), shape)
        return kept.value, kept.reply.headers

    def look_up(self, path: str, shape: type[Shape], **query: str | int) -> Shape | None:
        """None if there is no such thing, or this token may not see it."""
        try:
            return self.get(path, shape, **query)
        except Refused as refusal:
            if refusal.status not in (403, 404, 405, 410):
                raise
            return None

    def pages(self, path: str, shape: type[Shape], within: str = "", **query: str | int) -> Iterator[Shape]:
        """Every entry of a list. `within` names the field that holds it, if the reply is an object."""
        size_name, size = self._dialect.page_size
        url, seen = self._url(path, {**query, size_name: size}), 0
        for page in range(2, MOST_PAGES + 2):
            kept = self._get(url, _list_of(cast(Any, shape), within))
            entries = (kept.value.entries if within else kept.value) or []
            yield from entries
            seen, total = seen + len(entries), kept.reply.headers.get("x-total-count", "")
            if link := _NEXT_PAGE.search(kept.reply.headers.get("link", "")):
                # Only its query, since a server behind a proxy may not know its own address.
                url = url.copy_merge_params(httpx.QueryParams(link[1].partition("?")[2]))
            # A full page that has not changed may have gained a next one.
            elif len(entries) == size or (entries and total.isdecimal() and seen < int(total)):
                url = url.copy_remove_param("after").copy_set_param("page", page)
            else:
                return
        raise self.refusal(413, f"{url.path} has more than {MOST_PAGES} pages, the most that Treeyard reads.")

    def send(
        self, method: str, path: str, body: dict[str, Any] | None = None, expect: Collection[int] = ()
    ) -> Reply:
        """A write. `expect` has the statuses, beside success, that the caller makes sense of."""
        return self._request(method, self._url(path, {}), body=body, expect=expect)

    def ask(self, url: httpx.URL, body: dict[str, Any], shape: type[Shape]) -> Shape:
        """A POST that only reads."""
        return self.read(self._request("POST", url, body=body, writes=False), shape)

    def tail(self, path: str) -> str | None:
        """The end of a log, which may be kept on another host. None if there is none to be had."""
        try:
            reply = self._request("GET", self._url(path, {}), log=True)
        except Refused:
            return None
        return reply.body.decode("utf-8-sig", errors="replace")

    def public(self, url: httpx.URL, shape: type[Shape]) -> Shape | None:
        """What the server's own pages tell anyone, if they do."""
        reply = self._request("GET", url, expect=(401, 403, 404, 302, 303), signed=False)
        with suppress(ValidationError):
            return cast(Shape, _reader(cast(Any, shape)).validate_json(reply.body))
        return None

    def read(self, reply: Reply, shape: type[Shape]) -> Shape:
        try:
            return cast(Shape, _reader(cast(Any, shape)).validate_json(reply.body))
        except ValidationError as error:
            field, problem = first_problem(error)
            raise self.unreachable(
                f"answered with something unexpected ({field or 'the reply'}: {problem}). "
                "Check the forge's `kind` and `api_url` in the config"
            ) from None

    def masked(self, text: str) -> str:
        return mask(text, [self._token])

    def refusal(self, status: int, problem: str) -> Refused:
        return (Gone if status in (404, 410) else Refused)(status, self.masked(problem), self._wait)

    def unreachable(self, problem: str) -> ForgeFault:
        return ForgeFault("forge_unreachable", self.masked(f"{self.address} {problem}."), self._wait)

    def _denied(self, problem: str) -> ForgeFault:
        fix = f"Put a good token in {self.variable}, then run `treeyard down` and `treeyard up`."
        return ForgeFault("forge_denied", self.masked(f"{problem} {fix}"), self._wait)

    def _limited(self, seconds: float) -> ForgeFault:
        message = f"{self.address} limits the token's requests. Treeyard waits until it may send more."
        return ForgeFault("forge_limited", message, seconds)

    def _url(self, path: str, query: dict[str, str | int]) -> httpx.URL:
        under = path if path.startswith("/") else f"{self._dialect.repo}/{path}".rstrip("/")
        return httpx.URL(f"{self.address}{under}", params=query or None)

    def _get(self, url: httpx.URL, shape: Any) -> _Kept:
        key = (str(url), shape)
        kept = self._kept.get(key)
        reply = self._request("GET", url, etag=kept.reply.headers["etag"] if kept else None)
        if not (kept and reply.status == 304):
            kept = _Kept(replace(reply, body=b""), self.read(reply, shape), len(reply.body) + 4096)
        with self._lock:
            if before := self._kept.pop(key, None):
                self._kept_bytes -= before.size
            if "etag" in kept.reply.headers:
                self._kept[key] = kept
                self._kept_bytes += kept.size
            while self._kept_bytes > _CACHE_BYTES:
                self._kept_bytes -= self._kept.popitem(last=False)[1].size
        return kept

    def _request(
        self,
        method: str,
        url: httpx.URL,
        *,
        body: dict[str, Any] | None = None,
        expect: Collection[int] = (),
        etag: str | None = None,
        log: bool = False,
        writes: bool = True,
        signed: bool = True,
    ) -> Reply:
        if not self._token:
            raise self._denied(f"{self.variable} is not set.")
        if not re.fullmatch(r"[!-~]+", self._token):
            raise self._denied(f"{self.variable} has a space, or another character that no token has.")
        write = self._dialect.writes if writes and method != "GET" else None
        if seconds := self.pace.take_turn(write, creates=method == "POST"):
            raise self._limited(seconds)
        content = None if body is None else self.masked(json.dumps(body)).encode()
        headers = {"content-type": "application/json"} if content else {}
        headers |= {"if-none-match": etag} if etag else {}
        credentials = {**self._dialect.headers, "authorization": f"Bearer {self._token}"} if signed else {}
        at = url
        for _ in range(_MOST_REDIRECTS + 1):
            ours = _origin(at) == _origin(self.address)
            reply = self._exchange(method, at, headers | (credentials if ours else {}), content, log)
            if reply.status in expect or reply.status not in (301, 302, 303, 307, 308):
                break
            try:
                at = at.join(reply.headers.get("location", ""))
            except httpx.InvalidURL:
                raise self.unreachable("redirects to an address that is not valid") from None
            # After any other status the request would have to become a GET, and so a write would be lost.
            if not (log or (_origin(at) == _origin(self.address) and (not content or reply.status >= 307))):
                moved = at.copy_with(query=None, userinfo=b"")
                problem = f"{url} has moved to {moved}. If the whole repo has, change `url` in the config."
                raise self.refusal(reply.status, problem)
        if ours:
            self._heed_limits(reply)
        if reply.status // 100 == 2 or reply.status in expect or (etag and reply.status == 304):
            return reply
        raise self._fault(f"{method} {url.path}", url, reply) if ours else self.refusal(404, "No log.")

    def _exchange(
        self, method: str, url: httpx.URL, headers: dict[str, str], content: bytes | None, log: bool
    ) -> Reply:
        body, give_up = bytearray(), time.monotonic() + _WHOLE_REPLY
        try:
            with self._client.stream(method, url, headers=headers, content=content) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if log:
                        del body[:-LOG_BYTES]
                    elif len(body) > MOST_BYTES:
                        raise self.refusal(
                            413, f"The reply to {url.path} is over 32 MiB, the most that Treeyard reads."
                        )
                    if time.monotonic() > give_up:
                        raise httpx.ReadTimeout(f"no whole reply in {_WHOLE_REPLY} s")
        except httpx.HTTPError as error:
            if log and (body or _origin(url) != _origin(self.address)):
                # A log that never ends, or a store that the firewall hides, must not hold a task for good.
                raise self.refusal(404, "No log.") from None
            raise self.unreachable(
                f"cannot be reached: {str(error).rstrip('.') or type(error).__name__}"
            ) from None
        # Someone may have pasted the token into an issue, or a job may have printed it. Both go to an agent.
        masker = Masker([self._token])
        return Reply(reply.status_code, reply.headers, masker.feed(bytes(body)) + masker.flush())

    def _heed_limits(self, reply: Reply) -> None:
        remaining, limit, reset = (_quota(reply, name) for name in ("remaining", "limit", "reset"))
        resets_in = 60 if reset is None else _seconds_until(reset, reply)
        asked = _retry_after(reply)
        if reply.status == 429 or (
            reply.status == 403
            and (asked is not None or remaining == 0 or "rate limit" in reply.complaint.lower())
        ):
            raise self._limited(self.pace.pause(asked or (resets_in if remaining == 0 else 60)))
        if reply.status >= 500 and asked:
            self.pace.pause(asked)
        # GitHub counts GraphQL apart.
        if remaining is not None and limit and reply.headers.get("x-ratelimit-resource", "core") == "core":
            self.pace.note_quota(remaining, limit, resets_in)

    def _fault(self, what: str, url: httpx.URL, reply: Reply) -> ForgeFault:
        said = f"{reply.status} {reply.complaint}".strip().rstrip(".")
        if reply.status == 401:
            return self._denied(f"{self.address} does not accept the token ({said}).")
        if reply.status // 100 != 4 or reply.status == 408:
            return self.unreachable(f"answered {what} with {said}")
        if reply.status in (403, 404):
            # A repo that the token has lost sight of answers 404 to everything, as if all were deleted.
            if url == (repo := self._url("", {})):
                return self._denied(f"There is no repo at {repo}, or the token may not see it ({said}).")
            self._get(repo, Said)
        return self.refusal(reply.status, f"{self.address} refused {what}: {said}.")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _quota(reply: Reply, name: str) -> int | None:
    text = reply.headers.get(f"x-ratelimit-{name}") or reply.headers.get(f"ratelimit-{name}", "")
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else None


def _retry_after(reply: Reply) -> float | None:
    text = reply.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,12}", text):
        return max(int(text), 1)
    moment = _moment(text)
    return None if moment is None else _seconds_until(moment, reply)


def _seconds_until(moment: float, reply: Reply) -> float:
    """By the forge's clock, since this host's may be off."""
    return max(moment - (_moment(reply.headers.get("date", "")) or time.time()), 1)


def _moment(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text).timestamp()
    return None


@cache
def _reader(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


@cache
def _list_of(shape: Any, within: str) -> Any:
    """Gitea writes an empty list as `null`."""
    entries = list[shape] | None
    return create_model("Page", entries=(entries, Field(alias=within))) if within else entries


@cache
def system_authorities() -> ssl.SSLContext:
    """Read once."""
    return ssl.create_default_context()
