"""Choosing the tasks of a train, and stacking them on the target."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from treeyard.gates.filters import FILTERED, FILTERED_ADVICE
from treeyard.git.merge import changes_of, try_merge
from treeyard.git.mirror import candidate_ref
from treeyard.git.objects import HistoryUnknown, is_ancestor
from treeyard.git.push import delete_mirror_refs, mirror_refs, remote_refs
from treeyard.git.rule_files import ATTRIBUTES, going_by, rule_files
from treeyard.git.task_branches import way_of
from treeyard.sweep import feedback
from treeyard.sweep.blame import mends_target
from treeyard.sweep.landing.protocol import Landing
from treeyard.sweep.merging import merge_onto
from treeyard.sweep.recheck import RuleCheck, end_those_landed
from treeyard.sweep.sweeper import Sweeper, SweepResult, TrainCar
from treeyard_queue import Task
from treeyard_queue.sweeps import Resolver

MOST_CONSIDERED = 2000
"""Tasks looked at for one train."""
RIGHT_OF_WAY_RACES = 3
RIGHT_OF_WAY_SECONDS = 3600
_LEAST_PAGE = 16


def gives_way_to(
    task: Task, paths: Iterable[str], resolving: Mapping[str, Resolver], waited: float
) -> str | None:
    """A task to wait for: it is resolving one of these paths and has lost often, so it should win."""
    if mends_target(task) or waited > RIGHT_OF_WAY_SECONDS:
        return None
    rivals = (resolving[path] for path in paths if path in resolving)
    return next(
        (rival.id for rival in rivals if rival.races >= RIGHT_OF_WAY_RACES and rival.races > task.races), None
    )


@dataclass
class Stack:
    """The tasks of one train, each on top of the one before it or, where landings do not stack, on the target."""

    sweeper: Sweeper
    way: str
    landing: Landing
    size: int
    cars: list[TrainCar] = field(default_factory=list)
    _giving_way: dict[str, str] = field(default_factory=dict)
    _result: SweepResult = field(default_factory=SweepResult)

    def fill(self, *, skip: Collection[str], target_red: bool) -> SweepResult:
        """Take up to `size` tasks in contract order, but first those that may mend the target if it is red.

        One that cannot go on the target is sent back. One that only cannot go on this train waits for the next.
        """
        sweeper, seen = self.sweeper, set(skip)
        while len(self.cars) < self.size and len(seen) < MOST_CONSIDERED:
            page = min(max(self.size - len(self.cars), _LEAST_PAGE), MOST_CONSIDERED)
            view = sweeper.claim.view(page, skip=seen, menders_of=sweeper.tip if target_red else None)
            self._result |= SweepResult(considered=len(view.ready))
            if view.ready:
                self._add(view.ready, view.resolving)
            if len(view.ready) < page:
                break
            seen.update(task.id for task in view.ready)
        if self._giving_way:
            sweeper.claim.show_giving_way(self._giving_way)
        return self._result

    def _add(self, tasks: Sequence[Task], resolving: Mapping[str, Resolver]) -> None:
        tasks = [task for task in tasks if way_of(self.sweeper.context.repo, task) == self.way]
        unlanded = self.landing.admit(end_those_landed(self.sweeper, tasks))
        self._result |= SweepResult(again=len(unlanded) < len(tasks))
        tasks, rules = self._on_target(self._fetched(unlanded)), RuleCheck(self.sweeper)
        pairs = [(task.base or "", task.candidate or "") for task in tasks]
        paths, line = {}, []
        for task, changes in zip(tasks, changes_of(self.sweeper.mirror.git, pairs), strict=True):
            paths[task.id] = frozenset(change.path for change in changes)
            if rules.turns_away(task, changes):
                self._result |= SweepResult(again=True)
                continue
            if rival := gives_way_to(task, paths[task.id], resolving, _waited(task)):
                self._giving_way[task.id] = rival
                continue
            if block := self.landing.obstacle(changes):
                self._result |= SweepResult(block=block)
            elif not (self.landing.stacks and rules.needs_secrets(task, changes)):
                line.append(task)
            elif not (line or self.cars):
                line, self.size = [task], 1
        while line and (room := self.size - len(self.cars)):
            del line[: self._stack(line[: room if self.landing.stacks else 1], paths)]

    def _send_back(
        self, task: Task, code: str, message: str, feedback: str | None = None, paths: Sequence[str] = ()
    ) -> None:
        """With feedback the agent gets a free round, since other changes came first. Without, it is only rebased."""
        self.sweeper.send_back(task, code, message, feedback, race=bool(feedback), paths=paths)
        self._result |= SweepResult(again=True)

    def _fetched(self, tasks: Sequence[Task]) -> list[Task]:
        """Those whose recorded commit is in the mirror, or can be brought there."""
        mirror, prefix = self.sweeper.mirror, candidate_ref("")

        def fetch() -> dict[str, str]:
            here = mirror_refs(mirror, prefix)
            wanted = {candidate_ref(task.id): task.candidate for task in tasks}
            if lacking := [ref for ref in wanted if here.get(ref) != wanted[ref]]:
                there = remote_refs(mirror, prefix)
                mirror.fetch_target(*(f"+{ref}:{ref}" for ref in lacking if there.get(ref) == wanted[ref]))
                # Left by tasks that another host has landed since.
                if spent := here.keys() - there.keys() - wanted.keys():
                    delete_mirror_refs(mirror, sorted(spent))
                here = mirror_refs(mirror, prefix)
            return here

        here, kept = self.sweeper.retried(fetch), []
        for task in tasks:
            if here.get(candidate_ref(task.id)) == task.candidate:
                kept.append(task)
            else:
                message = (
                    f"{candidate_ref(task.id)} no longer holds the commit that was gated. It is made again."
                )
                if task.candidate == task.pushed_candidate:
                    message = f"Its work is fetched from {task.branch}, to be gated again."
                self._send_back(task, "candidate_lost", message)
        return kept

    def _on_target(self, tasks: Sequence[Task]) -> list[Task]:
        """Merging a candidate whose base was rewound away would bring the removed commits back."""
        sweeper = self.sweeper

        def strangers() -> set[str]:
            bases = {task.base or "" for task in tasks} - {sweeper.tip}
            if not bases:
                return set()
            asked = "".join(f"{commit}\n" for commit in [*bases, f"^{sweeper.tip}"]).encode()
            return bases & set(sweeper.mirror.git("rev-list", "--stdin", stdin=asked).text.split())

        if off := strangers():
            # A task that was handed over a moment ago may know of a newer target than we do.
            newest = sweeper.retried(sweeper.mirror.fetch_target)
            self._result |= SweepResult(again=newest != sweeper.tip)
            for task in tasks:
                if task.base in off and (why := self._why_off(task.base or "", newest)):
                    self._send_back(task, "target_rewound", f"{why} It is moved to the new tip.")
        return [task for task in tasks if task.base not in off]

    def _why_off(self, base: str, tip: str) -> str | None:
        mirror = self.sweeper.mirror
        try:
            return (
                None if is_ancestor(mirror.git, base, tip) else f"{mirror.branch} was rewound past its base."
            )
        except HistoryUnknown:
            # Replaying the change on the tip is right whatever the missing history would show.
            return f"The shallow history of {mirror.branch} does not reach back to its base."

    def _stack(self, tasks: Sequence[Task], paths: Mapping[str, frozenset[str]]) -> int:
        """Add cars, and return how many of the tasks are dealt with."""
        sweeper, dealt_with = self.sweeper, 0
        top = self.cars[-1].commit if self.cars and self.landing.stacks else sweeper.tip
        for merged in merge_onto(sweeper, top, tasks, paths):
            task, dealt_with = merged.task, dealt_with + 1
            if merged.car is None:
                self._send_back_if_unmergeable(task, sorted(paths[task.id]))
            elif merged.strays:
                if merged.car.parent == sweeper.tip:
                    message = (
                        "Files that it changes were renamed on the target. It is rebased and checked again."
                    )
                    self._send_back(task, "paths_moved", message)
                break
            elif merged.bypassed:
                message = f"{FILTERED}: {', '.join(map(ascii, merged.bypassed[:20]))}."
                sweeper.send_back(task, "filtered_path", message, f"{message}\n{FILTERED_ADVICE}")
                self._result |= SweepResult(again=True)
                break
            else:
                self.cars.append(self.landing.fit(merged.car))
        return dealt_with

    def _send_back_if_unmergeable(self, task: Task, paths: Sequence[str]) -> None:
        sweeper, branch = self.sweeper, self.sweeper.mirror.branch
        git = sweeper.mirror.git
        with going_by(
            git, rule_files(git, sweeper.tip, paths, ATTRIBUTES), sweeper.mirror.conventions
        ) as merging:
            merge = try_merge(merging, sweeper.tip, task.candidate or "")
        if merge.conflicts is not None:
            paths = merge.conflicts or paths
            message = f"It conflicts with {branch} in {', '.join(paths[:5])}{' and more' * (len(paths) > 5)}."
            told = feedback.for_conflict(sweeper, task, paths)
            self._send_back(task, "conflict", message, told, paths)
        elif merge.changes_nothing:
            told = feedback.for_nothing_left(sweeper, task, paths)
            message = f"{branch} already has all of its change."
            self._send_back(task, "no_changes", message, told, paths)


def _waited(task: Task) -> float:
    assert task.updated_at
    return time.time() - task.updated_at.timestamp()
