"""The text of `report`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from treeyard.cli.render.output import cell, plural, table
from treeyard.cli.render.tasks import clock, counted, dollars, step_lines
from treeyard_queue.report import Cause, Cost, Entry, Report, Spending

_MOST_LISTED = 30
_MOST_OF_A_CAUSE = 10
_DEAREST = 10


def report_lines(report: Report) -> Iterator[str]:
    yield f"Since {clock(report.since)}. {counted(report.counts)}"
    yield from _ended("Landed", report.landed)
    yield from _ended("Done", report.done)
    yield from _ended("Cancelled", report.cancelled)
    yield from _causes("Failed", report.failed)
    yield from _causes("Waiting for you", report.waiting)
    if report.earlier_failed:
        yield ""
        yield f"Before that, {plural(report.earlier_failed, 'task')} failed: `treeyard list --state failed`."
    yield from _cost(report.cost)


def _ended(heading: str, entries: Sequence[Entry]) -> Iterator[str]:
    if not entries:
        return
    yield ""
    yield f"{heading} ({len(entries):,})"
    rows = ((e.id, cell(e.title, 50), dollars(e.usage.get("cost_usd")), _outcome(e)) for e in entries)
    yield from _indented(table(islice(rows, _MOST_LISTED)))
    yield from _indented(_more(len(entries) - _MOST_LISTED, entries[-1]))


def _outcome(entry: Entry) -> str:
    if entry.state == "cancelled" and entry.next:
        return f"Next: `{entry.next[0].command}`"
    branch = f"on treeyard/{entry.id}" if entry.state == "published" else ""
    return " ".join(filter(None, ((entry.commit or "")[:10], branch, cell(entry.note, 100))))


def _causes(heading: str, causes: Sequence[Cause]) -> Iterator[str]:
    if not causes:
        return
    yield ""
    yield f"{heading} ({sum(cause.count for cause in causes):,})"
    for cause in causes:
        yield f"  {cause.code}{f', gate {cause.gate}' if cause.gate else ''} ({cause.count:,})"
        shown = cause.tasks[:_MOST_OF_A_CAUSE]
        for entry, following in zip(shown, [*shown[1:], None], strict=True):
            cost = dollars(entry.usage.get("cost_usd"))
            link = entry.pull_request.url if entry.pull_request else ""
            yield "    " + "  ".join(filter(None, (entry.id, cell(entry.title, 60), cost, link)))
            # What holds the whole fleet has the same words and the same remedy for each of its tasks.
            if not following or (following.note, following.next) != (entry.note, entry.next):
                yield from _indented([*filter(None, [entry.note]), *step_lines(entry.next)], 6)
        yield from _indented(_more(cause.count - len(shown), cause.tasks[-1]), 4)


def _more(count: int, last: Entry) -> list[str]:
    return [f"... and {count:,} more: `treeyard list --state {last.state}`"] if count > 0 else []


def _cost(cost: Cost) -> Iterator[str]:
    if not cost.total.tasks:
        return
    silent = [agent for agent, spent in cost.by_agent.items() if spent.cost_usd is None]
    yield ""
    if cost.total.cost_usd is None:
        yield "Cost: not reported"
    else:
        yield f"Cost: {dollars(cost.total.cost_usd)}" + f", not counting {', '.join(silent)}" * bool(silent)
    yield from _indented(_spendings("AGENT", cost.by_agent))
    known = {name: spent for name, spent in cost.by_task.items() if spent.cost_usd or spent.output_tokens}
    if known:
        yield ""
        yield from _indented(_spendings("TASK", dict(islice(known.items(), _DEAREST))))
    if len(known) > _DEAREST:
        yield f"  ... and {len(known) - _DEAREST:,} that cost less: `treeyard list`"


def _spendings(of: str, spendings: Mapping[str, Spending]) -> list[str]:
    several = of == "AGENT"
    rows = (
        (
            name,
            *[f"{spent.tasks:,}"] * several,
            dollars(spent.cost_usd) or "not reported",
            *(f"{tokens:,}" if tokens else "-" for tokens in (spent.input_tokens, spent.output_tokens)),
        )
        for name, spent in spendings.items()
    )
    return table(rows, (of, *["TASKS"] * several, "COST", "TOKENS IN", "TOKENS OUT"))


def _indented(lines: Iterable[str], by: int = 2) -> Iterator[str]:
    return (" " * by + line for line in lines)
