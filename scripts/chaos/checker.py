"""Judges a chaos run from the remote's history and the agents', gates' and hooks' own records.

It knows nothing of Treeyard's code, and reads no commit message. What the queue says of a task is a claim
to be checked. Usage: python checker.py FOLDER
"""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

GATES = ("red", "red-in-sweep")
LONGEST_TICK = 1.0
"""A command that wrote nothing for longer was suspended."""
LONGEST_SILENCE = 90
"""Seconds. Longer than any fault lasts, with the time that TCP and a lease take to notice its end."""
_ROUTINE = ("no_slot", "waiting_for", "conflict")
_UNDER_WAY = ("queued", "running", "review", "merging")
_ENDED_BY = {"cancel": "cancelled", "done": "done"}
Records = dict[str, list[list[str]]]


class Span(NamedTuple):
    """A time in which a command was running."""

    start: float
    end: float
    task: str
    agent: str


@dataclass(frozen=True)
class Evidence:
    run: dict[str, Any]
    records: Records
    tips: list[tuple[str, int]]
    """Each commit that the target moved to after its first, and when."""
    line: list[str]
    """The target's first-parent line, oldest first."""
    landings: dict[str, list[str]]
    """The commits that changed each task's file."""
    contents: dict[str, str]
    ledger: list[str]


def read_records(folder: Path) -> Records:
    records: Records = defaultdict(list)
    for file in sorted(folder.glob("records/*/record")):
        for kind, *fields in map(str.split, file.read_text().splitlines()):
            records[kind].append(fields)
    return records


def read(folder: Path) -> Evidence:
    remote = folder / "hub" / "app.git"

    def git(*args: str) -> list[str]:
        done = subprocess.run(
            ["git", f"--git-dir={remote}", *args], stdout=subprocess.PIPE, text=True, check=True
        )
        return done.stdout.splitlines()

    moves = [row.split("\t")[0].split() for row in (remote / "logs/refs/heads/main").read_text().splitlines()]
    line: list[str] = []
    landings = defaultdict(list)
    for row in git(
        "log", "--first-parent", "--reverse", "--no-renames", "--name-only", "--format=%H", "main"
    ):
        if row.startswith("done/t"):
            landings[row.removeprefix("done/")].append(line[-1])
        elif len(row) == len(moves[0][1]):
            line.append(row)
    rows = git("grep", "", "main", "--", "done") if landings else []
    return Evidence(
        run=json.loads((folder / "run.json").read_text()),
        records=read_records(folder),
        tips=[(move[1], int(move[-2])) for move in moves[1:]],
        line=line,
        landings=dict(landings),
        contents=dict(row.removeprefix("main:done/").split(":", 1) for row in rows),
        ledger=git("show", "main:ledger"),
    )


def lost(seen: Evidence) -> Iterator[str]:
    for name, terms in seen.run["accepted"].items():
        task = seen.run["tasks"].get(name, {"state": "unknown", "why": None})
        if name in seen.landings:
            if terms["in_ledger"] and name not in seen.ledger:
                yield f"{name} landed, but its line is gone from the ledger"
        elif terms["runs_away"] and task.get("code") == "disk_limit":
            continue
        elif task["state"] not in (*_UNDER_WAY, _ENDED_BY.get(seen.run["decided"].get(name))):
            yield f"{name} is not on the target; the queue says {task['state']}: {task['why']}"
    yield from (
        f"the target was at {tip}, and no longer has it" for tip, _ in seen.tips if tip not in seen.line
    )


def landed_twice(seen: Evidence) -> Iterator[str]:
    return (f"{name} in {', '.join(commits)}" for name, commits in seen.landings.items() if len(commits) > 1)


def landed_wrongly(seen: Evidence) -> Iterator[str]:
    finished = {(task, f"good {run}") for run, task, _ in seen.records["finished"]}
    heard = {(task, f"good {run}") for run, task in seen.records["heard"]}
    for name, commits in seen.landings.items():
        task = seen.run["tasks"].get(name, {})
        verb = seen.run["decided"].get(name)
        if verb in _ENDED_BY:
            yield f"{name} landed though it was {_ENDED_BY[verb]}"
        if (
            verb == "tell"
            and (name, seen.contents.get(name)) not in heard
            and task["code"] != "told_too_late"
        ):
            yield f"{name} landed as the work of a round that lacked what it was told"
        if (name, seen.contents.get(name)) not in finished:
            yield f"{name} landed as {seen.contents.get(name)!r}, which is not the work of a finished, good round"
        if task.get("state") not in _UNDER_WAY and (task.get("state"), task.get("commit")) != (
            "landed",
            commits[0],
        ):
            yield f"{name} landed as {commits[0]}, but the queue says {task}"
        for first in seen.run["accepted"][name]["after"]:
            if seen.line.index(seen.landings.get(first, commits)[0]) >= seen.line.index(commits[0]):
                yield f"{name} landed before {first}"


def ungated_tips(seen: Evidence) -> Iterator[str]:
    passes = defaultdict(list)
    for at, gate, commit, branch in seen.records["passed"]:
        if not branch.startswith("treeyard/"):
            passes[commit, gate].append(int(at))
    for tip, pushed_at in (each for each in seen.tips if each[0] not in seen.run["pushed"]):
        gated_at = min(passes[tip, GATES[0]], default=pushed_at)
        added = [gate for gate, saved_at in seen.run["added_gates"].items() if saved_at < gated_at]
        if missed := [
            gate for gate in (*GATES, *added) if not any(at <= pushed_at for at in passes[tip, gate])
        ]:
            yield f"{tip} became the target without having passed {' and '.join(missed)} in a clean checkout"


def stuck(seen: Evidence) -> Iterator[str]:
    tasks = seen.run["tasks"].items()
    return (
        f"{name} is {task['state']}: {task['why']}" for name, task in tasks if task["state"] in _UNDER_WAY
    )


def waited_silently(seen: Evidence) -> Iterator[str]:
    """A task that stood still for long with no reason, or with one that `status` did not show."""
    since: dict[tuple[str, ...], float] = {}
    told = set()
    for look in seen.run["looks"]:
        silent = {
            (name, state, updated, str(code), str(state == "merging" and look["tip"]))
            for name, (state, updated, code) in look["waiting"].items()
            if code not in (*_ROUTINE, *look["blockers"])
        }
        since = {wait: since.get(wait, look["at"]) for wait in silent}
        for name, state, _, code, _ in (
            wait for wait, at in since.items() if look["at"] - at > LONGEST_SILENCE
        ):
            if name not in told:
                told.add(name)
                yield f"{name} was {state} until {look['at']:.0f} for {code}; status showed {look['blockers']}"


def ran_unasked(seen: Evidence) -> Iterator[str]:
    return (f"the {hook} hook of a config that nobody applied" for (hook,) in seen.records["unasked"][:1])


def unreleased(records: Records) -> list[str]:
    last = {workspace: hook for hook, workspace in records["hook"]}
    return [workspace for workspace, hook in last.items() if hook == "acquired"]


def leaked(seen: Evidence) -> Iterator[str]:
    yield from (f"a process on {process}" for process in seen.run["processes"])
    yield from ["a slot"] * seen.run["slots"]
    yield from (f"what was acquired for {workspace}" for workspace in unreleased(seen.records))


def spans(records: Records) -> list[Span]:
    ticks = defaultdict(list)
    for at, run, task, agent in records["tick"]:
        ticks[run, task, agent].append(float(at))
    return [
        Span(start, end, task, agent)
        for (_, task, agent), times in ticks.items()
        for start, end in pairwise(times)
        if 0 < end - start <= LONGEST_TICK
    ]


def peak(running: list[Span]) -> tuple[int, float]:
    """The most that ran at once, and when."""
    edges = sorted([(span.start, +1) for span in running] + [(span.end, -1) for span in running])
    count, most = 0, (0, 0.0)
    for at, change in edges:
        count += change
        most = max(most, (count, at))
    return most


def peaks(seen: Evidence) -> dict[str, tuple[int, float]]:
    running = spans(seen.records)
    return {
        name: peak([span for span in running if name in ("fleet", span.agent)]) for name in seen.run["caps"]
    }


def over_the_cap(seen: Evidence) -> Iterator[str]:
    for name, (count, at) in peaks(seen).items():
        if count > seen.run["caps"][name]:
            yield f"{name}: {count} ran at {at}, and the cap is {seen.run['caps'][name]}"


def ran_in_two_places(seen: Evidence) -> Iterator[str]:
    by_task = defaultdict(list)
    for span in spans(seen.records):
        by_task[span.task].append(span)
    return (f"{task} at {most[1]}" for task, own in by_task.items() if (most := peak(own))[0] > 1)


def missing_faults(seen: Evidence) -> Iterator[str]:
    if len(seen.run["faults"]) < seen.run["least_faults"]:
        yield f"only {len(seen.run['faults'])} found a victim, of the {seen.run['least_faults']} that a run needs"


CHECKS = (
    lost,
    landed_twice,
    landed_wrongly,
    ungated_tips,
    ran_unasked,
    stuck,
    waited_silently,
    leaked,
    over_the_cap,
    ran_in_two_places,
)


def findings(seen: Evidence) -> dict[str, list[str]]:
    return {check.__name__.replace("_", " "): list(check(seen)) for check in (*CHECKS, missing_faults)}


def summary(seen: Evidence) -> Iterator[str]:
    run, kinds = seen.run, Counter(fault["kind"] for fault in seen.run["faults"])
    decided = Counter(run["decided"].values())
    yield f"Seed {run['seed']}, {run['seconds']:.0f} s, {kinds.total()} faults:"
    yield from (f"{count:6} {kind}" for kind, count in sorted(kinds.items()))
    yield (
        f"{len(run['accepted'])} tasks: {len(seen.landings)} landed in {len(seen.tips)} pushes, "
        f"{decided['cancel']} cancelled, {decided['done']} settled by hand, {decided['tell']} told more, "
        f"{len(run['retried'])} retried after losing too many workers."
    )
    yield "Most at once: " + ", ".join(
        f"{name} {n} of {run['caps'][name]}" for name, (n, _) in peaks(seen).items()
    )
    yield "Findings:"


def main(folder: Path) -> int:
    seen = read(folder)
    found = findings(seen)
    print(*summary(seen), sep="\n")
    for name, cases in found.items():
        print(f"{len(cases):6} {name}", *(f"         {case}" for case in cases[:10]), sep="\n")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
