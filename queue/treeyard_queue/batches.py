"""Sending a batch of contracts, in parts if one script could not take it quickly."""

import graphlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from treeyard_queue import limits, requests
from treeyard_queue.contract import Contract
from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.task import Task

Entry = dict[str, Any]


def enqueue(contracts: Sequence[Contract], *, routed: bool, max_queued: int | None) -> Exchange[list[Task]]:
    entries = entries_for(contracts)
    _refuse_cycles(contracts)
    rules = {"routed": routed, "max_queued": max_queued}
    records: list[Any] = []
    if sum(map(_share_of_part, entries)) <= 1:
        records = yield from settled("enqueue", list, contracts=entries, **rules)
    else:
        # Workers claim the first tasks while the last are still being made.
        entries.sort(key=lambda entry: -entry["priority"])
        batch, parts = secrets.token_hex(12), list(_parts(entries))
        for number, part in enumerate(parts, 1):
            yield from settled(
                "batch_stage", dict, once=True, batch=batch, part=number, contracts=part, **rules
            )
        yield from settled(
            "batch_accept", dict, once=True, batch=batch, parts=len(parts), size=len(entries), **rules
        )
    if not records:
        records = yield from requests.records([contract.id for contract in contracts], brief=True)
    return [Task.from_record(*pair) for pair in zip(records, contracts, strict=True)]


def entries_for(contracts: Sequence[Contract]) -> list[Entry]:
    if len(contracts) > limits.MAX_BATCH:
        raise InvalidInput("too_large", f"A batch holds at most {limits.MAX_BATCH:,} contracts. Split it.")
    ids, entries, size = {contract.id for contract in contracts}, [], 0
    for number, contract in enumerate(contracts, 1):
        terms, digest = contract.terms()
        # Stored terms are somewhat longer than the file that they came from.
        if (size := size + len(terms.encode(errors="replace"))) > 2 * limits.MAX_BATCH_BYTES:
            raise InvalidInput("too_large", "A batch holds at most 64 MiB of contracts. Split it.")
        named = {
            "repo": contract.repo,
            "agent": contract.agent,
            "after": contract.after,
            "outside": [task_id for task_id in contract.after if task_id not in ids],
            "budget": contract.budget_usd,
            "ask": contract.ask,
        }
        always = {"id": contract.id, "priority": contract.priority, "max_rounds": contract.rounds}
        given = {name: value for name, value in named.items() if value}
        entries.append({"entry": number, "contract": terms, "digest": digest, **always, **given})
    return entries


def _share_of_part(entry: Entry) -> float:
    links = len(entry.get("after", ()))
    return (1 + len(entry["contract"]) // 4096 + links / 8) / limits.PART


def _parts(entries: list[Entry]) -> Iterator[list[Entry]]:
    start, filled = 0, 0.0
    for end, entry in enumerate(entries, 1):
        filled += _share_of_part(entry)
        if filled >= 1 or end == len(entries):
            yield entries[start:end]
            start, filled = end, 0


def _refuse_cycles(contracts: Sequence[Contract]) -> None:
    try:
        graphlib.TopologicalSorter({c.id: c.after for c in contracts if c.after}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        entry = next(number for number, c in enumerate(contracts, 1) if c.id == cycle[0])
        message = f"entry {entry}: after: these wait for each other in a cycle: {' -> '.join(cycle[:20])}"
        raise InvalidInput("dependency_cycle", message, entry=entry, field="after") from error
