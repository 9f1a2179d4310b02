"""The client for other services. `async_client.py` is its twin."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Self

from treeyard_queue import batches, by_hand, keys, requests, streams, telling
from treeyard_queue.contract import Contract
from treeyard_queue.diffs import Diff
from treeyard_queue.filters import Filter, Names
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.metrics import Metrics
from treeyard_queue.report import DEFAULT_SINCE, Report, report
from treeyard_queue.status import Status
from treeyard_queue.store import Store
from treeyard_queue.task import Event, LogChunk, Page, State, Step, Task
from treeyard_queue.units import Since, parse_since

Tasks = list[Task]


class Client:
    """Safe to share between threads. After `RedisUnreachable`, a call may or may not have taken effect."""

    def __init__(self, url: str, *, name: str | None = None) -> None:
        """Timelines give `name` for what this client does."""
        self.store = Store(url)
        self.store.caller = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def enqueue(self, contract: Contract) -> Task:
        """The same contract again returns the same task."""
        return self.enqueue_many([contract])[0]

    def enqueue_many(
        self, contracts: Iterable[Contract], *, routed: bool = False, max_queued: int | None = None
    ) -> Tasks:
        """Accept all or none.

        A caller that has the config passes `routed`, having checked repos and agents against it,
        and its `max_queued`.
        """
        return self.store.send(batches.enqueue([*contracts], routed=routed, max_queued=max_queued))

    def get(self, task_id: str) -> Task:
        return self.get_many([task_id])[0]

    def get_many(self, ids: Sequence[str]) -> Tasks:
        return self.store.send(requests.get(ids))

    def page(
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
        """Tasks in enqueue order. `search` looks in the id, title, prompt, labels, reason and answer.

        `task` keeps those with any of these ids, and `label` those with all of these, each `KEY=VALUE` or `KEY`.
        """
        return self.store.send(
            requests.page(state, repo, search, limit, cursor, newest_first, since, Filter.of(task, label))
        )

    def wait(self, task_id: str, timeout: float | None = None, *, also: Iterable[State] = ()) -> Task:
        """Block until the task has ended or is in one of the states `also`. Raises `WaitTimeout`."""
        return self.wait_many([task_id], timeout, also=also)[0]

    def wait_many(
        self, ids: Sequence[str], timeout: float | None = None, *, also: Iterable[State] = ()
    ) -> Tasks:
        watch, cursor = streams.Watch(ids, timeout, also), self.cursor()
        watch.see(self.get_many(ids))
        while watch.pending:
            events = self.read_events(cursor, block=watch.time_left())
            missed = len(events) == streams.PAGE and not self.store.command(*streams.find_command(cursor))
            watch.see(self.get_many(watch.worth_reading(events, missed)))
            cursor = events[-1].cursor if events else cursor
        return watch.result()

    def cancel(self, task_id: str) -> Task:
        return self.store.send(requests.decide("cancel", task_id))

    def retry(self, task_id: str, *, no_agent: bool = False, keep_wait: bool = False) -> Task:
        """With `no_agent`, the work is gated as it stands, and a failure ends the task.

        With `keep_wait`, a task that waits is refused, since ending its wait lets other tasks go on too.
        """
        return self.store.send(requests.decide("retry", task_id, no_agent=no_agent, keep_wait=keep_wait))

    def submit(self, contract: Contract, bundle: bytes, *, routed: bool = False) -> Task:
        """Gate and land a person's commits, as `git bundle create - origin/main..HEAD` prints them.

        A failure ends the task, unless the contract names an agent to take it. If the id is that of a task which
        has not landed, the commits replace its work.
        """
        return self.store.send(by_hand.submit(contract, bundle, routed=routed))

    def approve(self, task_id: str, *, change: str | None = None) -> Task:
        """With `change`, the `Task.change` that was looked at, a newer one is not approved."""
        return self.store.send(requests.decide("review", task_id, approve=True, change=change))

    def reject(self, task_id: str, feedback: str | None = None, *, change: str | None = None) -> Task:
        """With feedback the agent gets a new round; without, the task fails."""
        return self.store.send(requests.reject(task_id, feedback, change))

    def tell(self, task_id: str, text: str, *, allow: Iterable[str] = ()) -> Task:
        """More instructions, which the agent gets before anything lands. `allow` widens the task's scope.

        A task that has ended starts again. Raises `too_late` once it has landed, or while it is being pushed.
        """
        return self.store.send(telling.tell(task_id, text, allow))

    def done(self, task_id: str) -> Task:
        """Settle a task by hand: nothing of it lands, and the tasks that are after it go on."""
        return self.store.send(requests.decide("done", task_id))

    def cursor(self) -> str:
        """The cursor of the latest event."""
        return self.store.send(requests.cursor())

    def check_cursor(self, cursor: str) -> None:
        """Raise `cursor_expired` if events after this one have been dropped."""
        streams.check_kept(cursor, self.store.command(*streams.find_command(cursor)))

    def read_events(self, cursor: str, *, block: float = 0) -> list[Event]:
        """The next events after `cursor`, waiting up to `block` seconds (at most 5) for one."""
        return streams.entries(Event, self.store.command(*streams.read_command(keys.EVENTS, cursor, block)))

    def events(self, cursor: str | None = None, *, task: Names = (), label: Names = ()) -> Iterator[Event]:
        """Every event after `cursor`, for ever. None starts from now, "0" from the oldest that is kept.

        `task` and `label` choose tasks as they do for `page`.
        """
        start = cursor or self.cursor()
        self.check_cursor(start)
        return self._follow(start, Filter.of(task, label))

    def _follow(self, cursor: str, chosen: Filter) -> Iterator[Event]:
        while True:
            if events := self.read_events(cursor, block=streams.BLOCK):
                cursor = events[-1].cursor
                yield from self.filtered(events, chosen)

    def filtered(self, events: list[Event], chosen: Filter) -> list[Event]:
        return self.store.send(chosen.among(events))

    def logs(self, task_id: str, cursor: str = "0", *, raw: bool = False, block: float = 0) -> list[LogChunk]:
        """The next chunks, up to 1000, after `cursor`. `raw` reads the agent's own event stream."""
        command = streams.read_command(keys.log(task_id, raw=raw), cursor, block)
        return streams.log_chunks(task_id, cursor, self.store.command(*command))

    def diff(self, task_id: str) -> str:
        """The change as last collected from its workspace."""
        return self.store.send(requests.diff(task_id))

    def change(self, task_id: str) -> Diff:
        """The diff with a list of its files, and whether it is whole and current."""
        return self.store.send(requests.change(task_id))

    def gate_runs(self, task_id: str) -> list[GateReport]:
        """The latest runs of the gates that had this task's change, or that its failure led to."""
        return self.store.send(requests.gate_reports(task_id))

    def history(self, task_id: str) -> list[Step]:
        return self.store.send(requests.history(task_id))

    def status(self) -> Status:
        return self.store.send(requests.status())

    def report(self, since: Since = DEFAULT_SINCE) -> Report:
        """What ended since then, what needs a person, and the cost. `since` is a duration or a time."""
        return self.store.send(report(since))

    def metrics(self) -> Metrics:
        return self.store.send(requests.metrics())

    def pause(self, *, sweep: bool = False) -> None:
        self.store.send(requests.pause(True, sweep))

    def resume(self, *, sweep: bool = False) -> None:
        self.store.send(requests.pause(False, sweep))

    def limit(self, slots: int) -> None:
        self.store.send(requests.limit(slots))

    def list(
        self,
        state: State | None = None,
        *,
        repo: str | None = None,
        search: str | None = None,
        since: Since | None = None,
        task: Names = (),
        label: Names = (),
    ) -> Tasks:
        """Every task that matches, in enqueue order. `since` keeps those that run, or have moved since then."""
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
        page = read()
        tasks = page.tasks
        while page.next:
            page = read(cursor=page.next)
            tasks += page.tasks
        return tasks
