"""`Client` for asyncio. Its methods are documented there."""

import asyncio
import copy
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import partial
from typing import Any, Self, TypeVar, cast

import redis.exceptions

from treeyard_queue import batches, by_hand, connection, keys, requests, streams, telling
from treeyard_queue.contract import Contract
from treeyard_queue.diffs import Diff
from treeyard_queue.exchanges import Exchange
from treeyard_queue.filters import Filter, Names
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.metrics import Metrics
from treeyard_queue.report import DEFAULT_SINCE, Report, report
from treeyard_queue.scripts import Request, source
from treeyard_queue.status import Status
from treeyard_queue.task import Event, LogChunk, Page, State, Step, Task
from treeyard_queue.units import Since, parse_since

Reply = TypeVar("Reply")
Tasks = list[Task]


class AsyncClient:
    def __init__(self, url: str, *, name: str | None = None) -> None:
        self._url, self._name = url, name
        self._sentinels = connection.sentinels_of(url)
        self._redis = connection.open_async_client(url, self._sentinels)
        self._key = ""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._redis.aclose()
        if self._sentinels:
            self._sentinels.close()

    async def remember_key(self, key: str, fingerprint: str) -> float:
        """When this idempotency key was first used. Raises `key_reused` if that was with another fingerprint."""
        return await self._send(requests.remember_key(key, fingerprint))

    def keyed(self, key: str) -> Self:
        """This client, except that a decision which it has made with this key is answered as it was then."""
        twin = copy.copy(self)
        twin._key = key
        return twin

    def named(self, name: str) -> Self:
        """This client, under another `name`."""
        twin = copy.copy(self)
        twin._name = name
        return twin

    async def _command(self, *words: str | bytes | int) -> Any:
        with connection.reaching(self._url):
            return await self._redis.execute_command(*words)

    async def _send(self, asked: Request[Reply] | Exchange[Reply]) -> Reply:
        if isinstance(asked, Request):
            return await self._run(asked)
        reply = None
        while True:
            try:
                step = asked.send(reply)
            except StopIteration as end:
                return cast(Reply, end.value)
            if isinstance(step, Request):
                reply = await self._run(step)
            else:
                await asyncio.sleep(step)

    async def _run(self, asked: Request[Reply]) -> Reply:
        text, sha = source(asked.script)
        asked = asked.by(self._name)
        asked = asked.keyed(self._key) if self._key else asked
        try:
            return asked.read(await self._command("EVALSHA", sha, 0, *asked.argv))
        except redis.exceptions.NoScriptError:
            return asked.read(await self._command("EVAL", text, 0, *asked.argv))

    async def enqueue(self, contract: Contract) -> Task:
        return (await self.enqueue_many([contract]))[0]

    async def enqueue_many(
        self, contracts: Iterable[Contract], *, routed: bool = False, max_queued: int | None = None
    ) -> Tasks:
        return await self._send(batches.enqueue([*contracts], routed=routed, max_queued=max_queued))

    async def get(self, task_id: str) -> Task:
        return (await self.get_many([task_id]))[0]

    async def get_many(self, ids: Sequence[str]) -> Tasks:
        return await self._send(requests.get(ids))

    async def page(
        self,
        *,
        state: State | None = None,
        repo: str | None = None,
        search: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        newest_first: bool = False,
        since: Since | None = None,
        task: Names = (),
        label: Names = (),
    ) -> Page:
        return await self._send(
            requests.page(state, repo, search, limit, cursor, newest_first, since, Filter.of(task, label))
        )

    async def wait(self, task_id: str, timeout: float | None = None, *, also: Iterable[State] = ()) -> Task:
        return (await self.wait_many([task_id], timeout, also=also))[0]

    async def wait_many(
        self, ids: Sequence[str], timeout: float | None = None, *, also: Iterable[State] = ()
    ) -> Tasks:
        watch, cursor = streams.Watch(ids, timeout, also), await self.cursor()
        watch.see(await self.get_many(ids))
        while watch.pending:
            events = await self.read_events(cursor, block=watch.time_left())
            missed = len(events) == streams.PAGE and not await self._command(*streams.find_command(cursor))
            watch.see(await self.get_many(watch.worth_reading(events, missed)))
            cursor = events[-1].cursor if events else cursor
        return watch.result()

    async def cancel(self, task_id: str) -> Task:
        return await self._send(requests.decide("cancel", task_id))

    async def retry(self, task_id: str, *, no_agent: bool = False, keep_wait: bool = False) -> Task:
        return await self._send(requests.decide("retry", task_id, no_agent=no_agent, keep_wait=keep_wait))

    async def submit(self, contract: Contract, bundle: bytes, *, routed: bool = False) -> Task:
        return await self._send(by_hand.submit(contract, bundle, routed=routed))

    async def approve(self, task_id: str, *, change: str | None = None) -> Task:
        return await self._send(requests.decide("review", task_id, approve=True, change=change))

    async def reject(self, task_id: str, feedback: str | None = None, *, change: str | None = None) -> Task:
        return await self._send(requests.reject(task_id, feedback, change))

    async def tell(self, task_id: str, text: str, *, allow: Iterable[str] = ()) -> Task:
        return await self._send(telling.tell(task_id, text, allow))

    async def done(self, task_id: str) -> Task:
        return await self._send(requests.decide("done", task_id))

    async def cursor(self) -> str:
        return await self._send(requests.cursor())

    async def check_cursor(self, cursor: str) -> None:
        streams.check_kept(cursor, await self._command(*streams.find_command(cursor)))

    async def read_events(self, cursor: str, *, block: float = 0) -> list[Event]:
        return streams.entries(Event, await self._command(*streams.read_command(keys.EVENTS, cursor, block)))

    async def events(
        self, cursor: str | None = None, *, task: Names = (), label: Names = ()
    ) -> AsyncIterator[Event]:
        chosen = Filter.of(task, label)
        cursor = cursor or await self.cursor()
        await self.check_cursor(cursor)
        while True:
            if events := await self.read_events(cursor, block=streams.BLOCK):
                cursor = events[-1].cursor
                for event in await self.filtered(events, chosen):
                    yield event

    async def filtered(self, events: list[Event], chosen: Filter) -> list[Event]:
        return await self._send(chosen.among(events))

    async def logs(
        self, task_id: str, cursor: str = "0", *, raw: bool = False, block: float = 0
    ) -> list[LogChunk]:
        command = streams.read_command(keys.log(task_id, raw=raw), cursor, block)
        return streams.log_chunks(task_id, cursor, await self._command(*command))

    async def diff(self, task_id: str) -> str:
        return await self._send(requests.diff(task_id))

    async def change(self, task_id: str) -> Diff:
        return await self._send(requests.change(task_id))

    async def gate_runs(self, task_id: str) -> list[GateReport]:
        return await self._send(requests.gate_reports(task_id))

    async def history(self, task_id: str) -> list[Step]:
        return await self._send(requests.history(task_id))

    async def status(self) -> Status:
        return await self._send(requests.status())

    async def report(self, since: Since = DEFAULT_SINCE) -> Report:
        return await self._send(report(since))

    async def metrics(self) -> Metrics:
        return await self._send(requests.metrics())

    async def pause(self, *, sweep: bool = False) -> None:
        await self._send(requests.pause(True, sweep))

    async def resume(self, *, sweep: bool = False) -> None:
        await self._send(requests.pause(False, sweep))

    async def limit(self, slots: int) -> None:
        await self._send(requests.limit(slots))

    async def list(
        self,
        state: State | None = None,
        *,
        repo: str | None = None,
        search: str | None = None,
        since: Since | None = None,
        task: Names = (),
        label: Names = (),
    ) -> Tasks:
        start = None if since is None else parse_since(since)
        read = partial(
            self.page,
            state=state,
            repo=repo,
            search=search,
            since=start,
            task=task,
            label=label,
            limit=requests.MAX_PAGE,
        )
        page = await read()
        tasks = page.tasks
        while page.next:
            page = await read(cursor=page.next)
            tasks += page.tasks
        return tasks
