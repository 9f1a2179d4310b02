"""Workers, sweepers, pollers, people and the clock, in any order, against the real scripts.

The scripts read the time from a key, so that it can pass at once. They take one step of the backlog at a time,
and a batch has a part for each contract, so that small changes are cut up as large ones are. Nothing else is changed.
"""

import hashlib
import json
import random
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.queue.invariants import AGENTS, REPOS, check_indexes, check_lines, check_no_silent_wait
from treeyard_queue import Client, Contract, batches, by_hand, limits, requests, scripts, store, telling
from treeyard_queue.bundles import Bundle
from treeyard_queue.claims import Candidate, Claim
from treeyard_queue.errors import LeaseLost, TreeyardError
from treeyard_queue.polls import PollTurn
from treeyard_queue.pulls import Pulls
from treeyard_queue.roster import Announcement, Pulse, Roster
from treeyard_queue.sweeps import Push, PushEntry, SweepClaim
from treeyard_queue.task import ENDED, STATES

HOSTS = ("here", "there")
LANDS, PUBLISHES, PROPOSES = REPOS
PLAIN = {"repo": LANDS, "agent": "free"}
KEEP = 50_000
READ = {"hash": "HGETALL", "set": "SMEMBERS", "string": "GET", "stream": "XLEN"}
DUMP = """
local all, read = {}, cjson.decode(ARGV[1])
for _, name in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', name).ok
  if name ~= 'clock' and not name:find('^treeyard:reply:') and not name:find('^rq:job:') then
    all[name] = { kind, read[kind] and redis.call(read[kind], name)
      or kind == 'list' and redis.call('LLEN', name) or redis.call('ZRANGE', name, 0, -1, 'WITHSCORES') }
  end
end
return cjson.encode(all)
"""
picks = st.integers(0, 11)


@cache
def on_our_clock(name):
    before, after = scripts.source(name)[0].split("R('TIME')")
    between, after = after.split("until effort - start > MAX_EFFORT")
    text = f"{before}{{ R('GET', 'clock'), 0 }}{between}until true{after}"
    return text, hashlib.sha1(text.encode()).hexdigest()


class ResendingStore(store.Store):
    """Sends every request twice, as after a lost reply, and insists that the second changes nothing."""

    def __init__(self, url):
        super().__init__(url)
        self.sent, self.known, self.resends = [], None, True

    def dump(self):
        if self.known is None:
            self.known = self.read_all()
        return defaultdict(dict, self.known)

    def read_all(self):
        found = {}
        for name, (kind, value) in json.loads(self.redis.eval(DUMP, 0, json.dumps(READ))).items():
            if kind in ("hash", "zset"):
                value = dict(zip(value[::2], value[1::2], strict=True))
            found[name.removeprefix("treeyard:")] = set(value) if kind == "set" else value
        # Lua writes a table's keys in no fixed order.
        found["expired"] = {name: json.loads(text) for name, text in found.get("expired", {}).items()}
        return found

    def once(self, asked):
        self.known = None
        try:
            return super()._run(asked)
        except TreeyardError as error:
            return error

    def _run(self, asked):
        first = self.once(asked)
        if not self.resends:
            return raised(first)
        between, second = self.dump(), self.once(asked)
        if between.get("backlog"):
            return raised(first)
        assert self.dump() == between, f"{asked.script} changed something when sent again"
        if asked.argv[1] or asked.script == "enqueue":
            assert repr(second) == repr(first) or not asked.argv[1]
            self.sent += [asked] * (not isinstance(first, TreeyardError))
        assert isinstance(first, TreeyardError) == isinstance(second, TreeyardError)
        return raised(second)


def raised(reply):
    if isinstance(reply, TreeyardError):
        raise reply
    return reply


@dataclass
class Worker:
    claim: Claim
    holder: str
    agent_runs_until: float
    """When its watchdog would suspend the agent, at the latest."""
    knows: set[str] = field(default_factory=set)
    """What its agent has been given of all that the task was told."""


@dataclass
class Sweeper:
    claim: SweepClaim
    tip: str | None = None
    """Where it last saw the target. None while it has not looked."""


MOVES = {
    "stage": lambda claim: claim.progress("gates", diff="+", workspace="/w"),
    "report": lambda claim: (
        claim.report_run(f"run-{claim.task.round}", {"cost_usd": 1}, "Done.")
        if claim.task.agent
        else claim.progress()
    ),
    "round": lambda claim: claim.next_round("gate_failed", "Red.", "Red."),
    "race": lambda claim: claim.next_round("conflict", "Lost.", "Lost.", race=True),
    "nothing": lambda claim: claim.next_round("no_changes", "Nothing.", "Nothing."),
    "told round": lambda claim: claim.told_round(),
    "hand back": lambda claim: claim.postpone("handed_back", "Stopped.", 0),
    "back off": lambda claim: claim.postpone("disk_budget", "Full.", 30),
    "rate limit": lambda claim: claim.postpone("rate_limited", "Slow.", 30, hold_agent=True),
    "red target": lambda claim: claim.postpone("target_red", "Red.", 900, rebase=True, red_commit="start"),
    "fail": lambda claim: claim.fail("budget", "Spent."),
}
RETURNS = {
    "rebase": {"feedback": None},
    "red": {"feedback": "Red."},
    "conflict": {"feedback": "Conflict.", "race": True, "paths": ["a"]},
    "wide conflict": {"feedback": "Conflict.", "race": True, "paths": ["b", "a"]},
    "fatal": {"feedback": None, "fatal": True},
}
TAKEOVERS = ["gate", "shell", "submit", "submit for an agent"]
TURNS = [*["land"] * 6, *["fall silent"] * 2, *RETURNS, "conflict"]
NEWS = [*["merge", "refusal"] * 3, "merged by hand", "closed", "red", "hopeless", "green", "review", "behind"]


def recent(items, pick):
    """Mostly one of the latest, which are the likeliest to be alive."""
    return items[-1 - pick % 4 % len(items)] if pick < 10 else items[pick % len(items)]


class Queue(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.client = Client(url)
        self.store = self.client.store = ResendingStore(url)
        self.store.redis.flushall()
        self.names = map(str, count())
        self.now, self.clock_error, self.cap = 1_800_000_000, 0, 2
        self.contracts, self.workers, self.sweepers, self.in_flight = [], [], [], []
        self.cancelled, self.delivered, self.ever_done, self.approved = set(), set(), set(), set()
        self.told, self.knows = defaultdict(set), {}
        """The words that were accepted for each task, and those that each candidate was made with."""
        self.submitted, self.made_from = {}, {}
        """The commit that was last submitted for each task, and the one that each candidate started from."""
        self.last_words, self.taken_over, self.ever_approved = {}, set(), set()
        self.refs = defaultdict(list, main=[PushEntry(id="", candidate="", commit="start")])
        """The git remote: the commits of each branch."""
        self.merged_by_hand, self.pulls = set(), Pulls(PollTurn(self.store, PROPOSES, "here"))
        self.store.redis.set("clock", self.now)
        for host in HOSTS:
            Roster(self.store, host).announce(Announcement(REPOS, AGENTS, self.cap, keep_tasks=KEEP))
        self.tick(0)

    # People

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.chance = random.Random(seed)

    @invariant()
    def the_fleet_goes_on(self):
        """Between any two steps. Without this, few runs would get as far as a landing."""
        chance, found = self.chance, self.store.dump()
        if len(found["state:queued"]) < 3:
            after = [chance.randrange(12)] if self.contracts and chance.random() < 0.2 else []
            repo, agent = chance.choice([LANDS, PROPOSES, *REPOS]), chance.choice(list(AGENTS))
            self.enqueue(repo, agent, 0, after, 2, ask=chance.random() < 0.1)
        if chance.random() < 0.7:
            self.take(chance.choice(HOSTS))
        if chance.random() < 0.5 and self.workers:
            self.agent_has_its_round(chance.randrange(4))
        if chance.random() < 0.1:
            self.tell(chance.randrange(12), dies=False)
        if chance.random() < 0.05:
            self.take_over(chance.randrange(12), chance.choice(TAKEOVERS), then_tells=chance.random() < 0.3)
        if chance.random() < 0.5 and self.workers:
            self.hand_over(chance.randrange(12), review=chance.random() < 0.2)
        if chance.random() < 0.2 and self.workers:
            self.work(chance.randrange(12), chance.choice(list(MOVES)))
        if chance.random() < 0.3:
            self.review(chance.randrange(12), "approve")
        if chance.random() < 0.3:
            self.sweep(chance.choice([LANDS, *REPOS]), chance.randint(1, 3), chance.choice(TURNS))
        if found[f"merging:{PROPOSES}"] and chance.random() < 0.9:
            self.sweep(PROPOSES, 1, "land")
        if self.store.dump()[f"pulls:{PROPOSES}"] and chance.random() < 0.8:
            self.poll(chance.randrange(12), chance.choice(NEWS), overtaken=chance.random() < 0.3)
        self.check()

    @rule(
        repo=st.sampled_from(REPOS),
        agent=st.sampled_from(list(AGENTS)),
        priority=st.integers(-1, 1),
        after=st.lists(picks, max_size=2),
        rounds=st.integers(1, 2),
        ask=st.sampled_from([False, False, True]),
    )
    def enqueue(self, repo, agent, priority, after, rounds, ask):
        terms = {"repo": repo, "agent": agent, "priority": priority, "max_rounds": rounds, "ask": ask}
        first = sorted({recent(self.contracts, pick).id for pick in after})
        self.contracts.append(Contract(id=f"t{next(self.names)}", prompt="Work.", after=first, **terms))
        self.client.enqueue(self.contracts[-1])

    @rule(after=st.lists(picks, max_size=1), size=st.integers(2, 4), scripts_run=st.integers(1, 7))
    def a_client_dies_sending_a_batch(self, after, size, scripts_run):
        """Its first contract is after all the others, which form a chain."""
        ids = [recent(self.contracts, pick).id for pick in after]
        batch = []
        for _ in range(size - 1):
            batch.append(Contract(id=f"t{next(self.names)}", prompt="Work.", after=ids[-1:], **PLAIN))
            ids.append(batch[-1].id)
        batch.insert(0, Contract(id=f"t{next(self.names)}", prompt="Work.", after=ids, **PLAIN))
        if "batch_accept" in self.die_after(
            scripts_run, batches.enqueue(batch, routed=True, max_queued=None)
        ):
            self.contracts += batch

    @rule(pick=picks)
    def a_client_dies_retrying(self, pick):
        if task_id := self.one_in(pick, "failed", "cancelled"):
            with refusable("dependency_failed"):
                if self.die_after(1, requests.decide("retry", task_id)):
                    self.cancelled.discard(task_id)

    def die_after(self, scripts_run, exchange):
        """Returns the scripts that ran, other than those that were put off."""
        ran, reply = [], None
        with suppress(StopIteration):
            for _ in range(scripts_run):
                if isinstance(asked := exchange.send(reply), scripts.Request):
                    reply = self.store.send(asked)
                    ran += [asked.script] * (scripts.checked(reply.get("reply")) is not None)
        return ran

    @rule(pick=picks)
    def cancel(self, pick):
        self.try_to_cancel(self.any_task(pick))

    def any_task(self, pick):
        return (
            self.one_in(pick, STATES[pick % len(STATES)], "running", "merging", "proposed")
            or self.contracts[0].id
        )

    def try_to_cancel(self, task_id):
        with refusable("too_late", "expired"):
            self.client.cancel(task_id)
            self.cancelled.add(task_id)
            self.assert_no_push_could_land(task_id)

    def assert_no_push_could_land(self, task_id):
        could_land = [push for push in self.in_flight if self.tip(push.ref) == push.expected]
        assert task_id not in [entry.id for push in could_land for entry in push.entries]

    @rule(pick=picks, dies=st.booleans())
    def tell(self, pick, dies):
        self.try_to_tell(self.any_task(pick), dies)

    def try_to_tell(self, task_id, dies=False):
        if task_id not in self.last_words or self.chance.random() < 0.5:
            self.last_words[task_id] = f"Words {next(self.names)}."
        text = self.last_words[task_id]
        with refusable("too_late", "expired", "no_agent"):
            if self.die_after(1 if dies else 1000, telling.tell(task_id, text, ())).count("tell"):
                self.told[task_id].add(text)
                self.cancelled.discard(task_id)
                self.approved.discard(task_id)
                self.assert_no_push_could_land(task_id)

    @rule(pick=picks, dies=st.booleans())
    def done(self, pick, dies):
        self.try_to_settle(self.any_task(pick), dies)

    def try_to_settle(self, task_id, dies=False):
        with refusable("too_late"):
            ran = self.die_after(1 if dies else 1000, requests.decide("done", task_id))
            if "done" in ran and self.state_of(task_id) != "published":
                assert self.state_of(task_id) == "done"
                self.ever_done.add(task_id)
                self.cancelled.add(task_id)
                self.assert_no_push_could_land(task_id)

    @rule(agent=st.sampled_from([None, *AGENTS]), after=st.lists(picks, max_size=1))
    def submit_a_new_task(self, agent, after):
        first = [recent(self.contracts, pick).id for pick in after]
        self.contracts.append(
            Contract(id=f"t{next(self.names)}", prompt="Mine.", repo=LANDS, agent=agent, after=first)
        )
        self.submit(self.contracts[-1])

    def submit(self, contract):
        commit = next(self.names).zfill(40)
        self.client.submit(contract, bytes(Bundle(commit, (), b"PACK")))
        self.submitted[contract.id] = commit

    @rule(pick=picks, how=st.sampled_from(TAKEOVERS), then_tells=st.booleans())
    def take_over(self, pick, how, then_tells):
        task_id = self.any_task(pick)
        if then_tells:
            self.try_to_tell(task_id)
        self.try_to_take_over(task_id, how)
        if then_tells:
            self.try_to_tell(task_id)

    def try_to_take_over(self, task_id, how="submit"):
        """The person's own work takes the place of all that they told the agent before."""
        with refusable("too_late", "expired", "wrong_state", "no_work", "dependency_failed", "in_use"):
            if how == "shell":
                if (task := self.client.get(task_id)).workspace:
                    by_hand.keep_on_host(self.store, task, task.host, task.workspace)
                return
            if how == "gate":
                self.client.retry(task_id, no_agent=True)
            else:
                self.submit(Contract(id=task_id, prompt="Mine.", agent=None if how == "submit" else "scarce"))
                self.approved.discard(task_id)
                self.assert_no_push_could_land(task_id)
            self.taken_over.add(task_id)
            self.told[task_id].clear()
            self.cancelled.discard(task_id)

    def state_of(self, task_id):
        found = self.store.dump()
        return (found[f"task:{task_id}"] or found["expired"][task_id])["state"]

    @rule(pick=picks)
    def retry(self, pick):
        if task_id := self.one_in(pick, "failed", "cancelled", "queued", "proposed"):
            with refusable("wrong_state", "dependency_failed"):
                self.client.retry(task_id)
                self.cancelled.discard(task_id)

    @rule(pick=picks, verdict=st.sampled_from(["approve", "Change it.", ""]))
    def review(self, pick, verdict):
        if task_id := self.one_in(pick, "review"):
            self.client.approve(task_id) if verdict == "approve" else self.client.reject(task_id, verdict)
            if verdict == "approve":
                self.approved.add(task_id)
                self.ever_approved.add(task_id)
                if self.store.resends and self.chance.random() < 0.6:
                    self.chance.choice([self.try_to_tell, self.try_to_take_over])(task_id)

    @rule(cap=st.integers(1, 3), paused=st.sampled_from([None, None, "claims", "sweep"]))
    def steer(self, cap, paused):
        self.cap = cap
        self.client.limit(cap)
        for what in ("claims", "sweep"):
            (self.client.pause if what == paused else self.client.resume)(sweep=what == "sweep")

    # Workers

    @rule(host=st.sampled_from(HOSTS))
    def claim(self, host):
        self.take(host)

    def take(self, host):
        holder = f"holder{next(self.names)}"
        if claim := Claim.take(self.store, holder=holder, host=host, repos=REPOS, agents=list(AGENTS)):
            self.workers.append(Worker(claim, holder, self.now + limits.LEASE))
            claim.heard = claim.submitted_heard
            assert self.running().total() <= self.cap
            assert self.running()["scarce"] <= 1
        return claim

    def running(self):
        """By the agent that may be at work for each."""
        live = (worker.claim for worker in self.workers if worker.agent_runs_until > self.now)
        return Counter(each.task.agent if each.has_seat else None for each in live)

    @precondition(lambda self: self.workers)
    @rule(pick=picks)
    def renew(self, pick):
        worker = recent(self.workers, pick)
        if self.move(worker, lambda claim: claim.renew(self.store)):
            worker.agent_runs_until = self.now + limits.LEASE

    @precondition(lambda self: self.workers)
    @rule(pick=picks, name=st.sampled_from(list(MOVES)))
    def work(self, pick, name):
        self.move(recent(self.workers, pick), MOVES[name])

    @precondition(lambda self: self.workers)
    @rule(pick=picks, review=st.booleans())
    def hand_over(self, pick, review):
        worker = recent(self.workers, pick)
        task_id, held = worker.claim.task.id, self.holds(worker)
        if worker.claim.contract.ask:
            self.move(worker, lambda claim: claim.answer("Yes."))
            if held and self.state_of(task_id) == "done":
                assert self.told[task_id] <= worker.knows
                self.ever_done.add(task_id)
            return
        review |= task_id in self.ever_approved
        candidate = Candidate(f"c{next(self.names)}", "start", "change", [], 0, "Look." if review else None)
        self.knows[candidate.commit] = set(worker.knows)
        self.made_from[candidate.commit] = worker.claim.task.submitted
        self.move(worker, lambda claim: claim.hand_over(candidate))
        if held and self.state_of(task_id) in ("review", "merging"):
            assert self.told[task_id] <= worker.knows
        if held and review and self.state_of(task_id) == "merging":
            assert task_id in self.approved

    @precondition(lambda self: self.workers)
    @rule(pick=picks)
    def agent_has_its_round(self, pick):
        worker = recent(self.workers, pick)
        if worker.claim.no_agent:
            return
        began = self.move(worker, lambda claim: claim.progress("agent")) and worker.claim.has_seat
        assert self.running()["scarce"] <= 1
        if began and (told := worker.claim.told):
            worker.knows, worker.claim.heard = {said.text for said in told}, told[-1].id

    @precondition(lambda self: self.workers)
    @rule(pick=picks)
    def die(self, pick):
        worker = recent(self.workers, pick)
        worker.agent_runs_until = 0
        Roster(self.store, worker.claim.task.host).abandon(worker.holder)
        assert not self.holds(worker)

    def holds(self, worker):
        task = self.store.dump()[f"task:{worker.claim.task.id}"]
        return task.get("state") == "running" and int(task["attempt"]) == worker.claim.task.attempt

    def move(self, worker, make):
        """Returns whether the worker still has its lease."""
        if not self.holds(worker):
            self.assert_fenced_off(lambda: make(worker.claim))
            before = self.store.dump()
            self.store.append_log(worker.claim.task.id, [("agent", "Late.")], token=worker.claim.token)
            assert self.store.dump() == before
            return False
        make(worker.claim)
        if not (holds := self.holds(worker)):
            worker.agent_runs_until = 0
        return holds

    def assert_fenced_off(self, action):
        before = self.store.dump()
        with pytest.raises(LeaseLost):
            action()
        assert self.store.dump() == before

    # Sweepers and git

    @rule(repo=st.sampled_from(REPOS), most=st.integers(1, 3), turn=st.sampled_from(TURNS))
    def sweep(self, repo, most, turn):
        """One that falls silent keeps its lease, and may leave a push in flight."""
        claim = SweepClaim.take(self.store, repo, holder=f"holder{next(self.names)}", host="here")
        if not claim:
            return
        self.sweepers.append(sweeper := Sweeper(claim))
        self.look(sweeper)
        if turn in RETURNS:
            for task in claim.view(most).ready:
                claim.send_back(task, "returned", "Returned.", **RETURNS[turn])
        elif self.record_push(sweeper, most) and turn == "land":
            if self.store.resends and self.chance.random() < 0.5:
                self.interfere(self.chance.choice(self.in_flight[-1].entries).id)
            self.push_arrives(len(self.in_flight) - 1)
            self.look(sweeper)
        if turn != "fall silent":
            self.release(sweeper)
        elif self.in_flight:
            self.interfere(self.in_flight[-1].entries[0].id)

    def interfere(self, task_id):
        verbs = [self.try_to_cancel, self.try_to_tell, self.try_to_settle, self.try_to_take_over]
        self.chance.choice(verbs)(task_id)

    @precondition(lambda self: self.sweepers)
    @rule(pick=picks, step=st.sampled_from(["look", "push", "renew", "release", *RETURNS]))
    def sweeper_goes_on(self, pick, step):
        sweeper = recent(self.sweepers, pick)
        claim = sweeper.claim
        merging = self.one_in(pick, "merging", repo=claim.repo)
        task = self.client.get(merging or self.contracts[0].id)
        if not self.sweeps(sweeper):
            push = Push(ref="main", expected="", tip="late", base="", entries=[], id="late")
            late = {
                "look": lambda: claim.settle(push, "landed"),
                "push": lambda: claim.record_push(push),
                "renew": lambda: claim.renew(self.store),
                "release": claim.release,
                "rebase": lambda: claim.report(tip="late"),
            }
            self.assert_fenced_off(late.get(step, lambda: claim.send_back(task, "late", "Late.", None)))
        elif step in RETURNS:
            if merging:
                claim.send_back(task, "returned", "Returned.", **RETURNS[step])
        elif step == "push":
            self.record_push(sweeper, 2)
        elif step == "renew":
            claim.renew(self.store)
        else:
            getattr(self, step)(sweeper)

    @precondition(lambda self: self.in_flight)
    @rule(pick=picks)
    def push_arrives(self, pick):
        """At any time, whatever has become of its sweeper. Git only compares and swaps."""
        push = self.in_flight.pop(pick % len(self.in_flight))
        if self.tip(push.ref) == push.expected:
            self.refs[push.ref] += push.entries

    def tip(self, ref):
        return self.refs[ref][-1].commit if self.refs[ref] else ""

    def sweeps(self, sweeper):
        latest = [one for one in self.sweepers if one.claim.repo == sweeper.claim.repo][-1]
        return sweeper is latest and "holder" in self.store.dump()[f"sweep:{sweeper.claim.repo}"]

    def look(self, sweeper):
        view = sweeper.claim.view(0)
        sweeper.tip = self.tip("main")
        for push in view.pushes:
            if push.entries[-1] in self.refs[push.ref]:
                sweeper.claim.settle(push, "landed")
            elif push.open and self.tip(push.ref) != push.expected:
                sweeper.claim.settle(push, "void")
        reached = [task.id for task in view.awaited]
        sweeper.claim.report(tip=sweeper.tip, deleted_refs=view.spent_refs, reached=reached)

    def record_push(self, sweeper, most):
        publishes, proposes = sweeper.claim.repo == PUBLISHES, sweeper.claim.repo == PROPOSES
        if not (tasks := sweeper.claim.view(1 if publishes or proposes else most).ready):
            return None
        entries = [PushEntry(id=t.id, candidate=t.candidate, commit=f"m{next(self.names)}") for t in tasks]
        ref, expected = (tasks[0].branch, "") if publishes else ("main", sweeper.tip)
        push = Push(
            ref=ref, expected=expected, tip=entries[-1].commit, base="", entries=entries, publishes=publishes
        )
        if proposes:
            ref = f"pull/{tasks[0].id}"
            push = push.model_copy(update={"ref": ref, "expected": self.tip(ref), "proposes": True})
        if self.store.resends and self.chance.random() < 0.15:
            # While the stack is in its gates.
            self.interfere(self.chance.choice(tasks).id)
        if recorded := sweeper.claim.record_push(push):
            self.in_flight.append(recorded)
        return recorded

    def release(self, sweeper):
        sweeper.claim.release(rest=10)

    # Pollers and the forge

    @rule(pick=picks, news=st.sampled_from(NEWS), overtaken=st.booleans())
    def poll(self, pick, news, overtaken):
        """If it is `overtaken`, a person acts between its look and its move."""
        pulls = self.pulls
        pulls.turn.keep()
        if not (followed := pulls.view()[0]):
            return
        task = followed[pick % len(followed)]
        if overtaken:
            self.tick(1)
            self.interfere(task.id)
        if news == "merged by hand":
            self.merged_by_hand.add(task.id)
            pulls.merged(task, "squashed")
        elif task.state in ("cancelled", "done"):
            pulls.ending(task, "closed")
        elif task.presenting:
            pulls.opened(task, 1, "http://forge.invalid/1")
            if pulls.propose(task) and self.store.resends:
                self.poll(pick, news, overtaken)
        elif news in ("merge", "refusal"):
            self.merge(task, refused=news == "refusal")
        else:
            moves = {
                "closed": lambda: pulls.closed(task, "Closed."),
                "red": lambda: pulls.checks_failed(task, ["run"], "Red.", "Red."),
                "hopeless": lambda: pulls.checks_failed(task, ["run"], "Red.", "Red.", fatal=True),
                "green": lambda: pulls.propose(task),
                "review": lambda: pulls.reviewed(task, ["remark"], "Comments.", "Comments."),
                "behind": lambda: pulls.to_sweep(task, catch_up=True),
            }
            moves[news]()

    def merge(self, task, refused):
        if not self.pulls.asking_to_merge(task):
            return
        if self.store.resends:
            self.interfere(task.id)
            assert self.state_of(task.id) == "proposed"
        if refused:
            self.pulls.not_merged(task)
        else:
            self.refs["merged"] += [each for each in self.refs[f"pull/{task.id}"] if each.commit == task.head]
            self.pulls.merged(task, task.head)

    # The clock and the network

    @rule(
        seconds=st.sampled_from([1, 3, limits.LEASE + 1, limits.LEASE + 1, 40, KEEP]), host_lost=st.booleans()
    )
    def time_passes(self, seconds, host_lost):
        """In one step, which to the scripts is an outage. Leases then need as long again to run out."""
        self.tick(seconds, HOSTS[host_lost:])

    @rule(host_lost=st.booleans())
    def leases_run_out(self, host_lost):
        for _ in range(limits.LEASE // limits.OUTAGE + 1):
            self.tick(limits.OUTAGE, HOSTS[host_lost:])
        assert self.client.status().slots.in_use == 0

    @rule(seconds=st.sampled_from([-10 * KEEP, -3600, -5, 5, 3600]))
    def the_clock_is_set(self, seconds):
        self.clock_error += seconds
        self.tick(0)
        assert self.client.status().now.timestamp() == self.now + self.clock_error

    def tick(self, seconds, hosts=HOSTS):
        self.now += seconds
        self.store.redis.set("clock", self.now + self.clock_error)
        holding = [w for w in self.workers[-4:] if self.holds(w)]
        for host in hosts:
            Roster(self.store, host).pulse(host, Pulse(1, ["tasks", "sweep"]))
        Roster(self.store, "here").reconcile(force=True)
        for worker in holding:
            assert self.holds(worker) or (worker.agent_runs_until <= self.now and seconds <= limits.OUTAGE)

    @rule(pick=st.integers(0, 99))
    def an_old_request_arrives_again(self, pick):
        before = self.store.dump()
        self.store.once(self.store.sent[pick % len(self.store.sent)])
        assert self.store.dump() == before

    # What must always hold

    def check(self):
        found = self.store.dump()
        tasks = {name[5:]: task for name, task in found.items() if name.startswith("task:")}
        outcomes = tasks | found["expired"]
        accepted = {contract.id for contract in self.contracts}
        assert outcomes.keys() <= accepted if found.get("backlog") else outcomes.keys() == accepted
        self.check_landings(tasks, outcomes)
        check_indexes(found, tasks)
        check_lines(found, tasks, outcomes)
        # A look would finish the backlog, which the next rule should meet as it is.
        if not self.store.redis.exists("treeyard:backlog"):
            check_no_silent_wait(self.client, found)

    def check_landings(self, tasks, outcomes):
        arrived = [each for ref, line in self.refs.items() if not ref.startswith("pull/") for each in line]
        in_git = Counter(entry.id for entry in arrived)
        assert max(in_git.values()) == 1
        assert not self.cancelled & in_git.keys()
        delivered = {name for name, task in outcomes.items() if task["state"] in ("landed", "published")}
        assert self.delivered <= delivered <= in_git.keys() | self.merged_by_hand
        self.delivered = delivered
        for entry in (entry for entry in arrived if entry.id):
            assert self.told[entry.id] <= self.knows[entry.candidate]
            assert self.submitted.get(entry.id) == self.made_from[entry.candidate]
        for name, task in tasks.items():
            if name in self.merged_by_hand:
                continue
            assert task.get("code") != "submitted_too_late"
            assert task.get("code") != "told_too_late" or name in self.taken_over
        for contract in self.contracts:
            if tasks.get(contract.id, {}).get("attempt"):
                assert set(contract.after) <= delivered | self.ever_done

    def teardown(self):
        """Every task can still end, given workers that act only on tickets, and lose those that they hold."""
        if not sys.exception():
            self.store.resends = False
            self.store.redis.delete(*self.store.redis.keys("rq:queue:*") or ["none"])
            self.steer(3, None)
            for _ in range(4 * len(self.contracts) + 4):
                self.client.page(limit=1)
                if not self.one_in(0, *(set(STATES) - set(ENDED))):
                    break
                self.tick(limits.RED_MEMORY)
                self.leases_run_out(False)
                self.serve_tickets()
            assert not self.one_in(0, *(set(STATES) - set(ENDED)))
            self.check()
        self.client.close()

    def serve_tickets(self):
        def ticket(*queues):
            return any(self.store.redis.lpop(f"rq:queue:treeyard.{queue}") for queue in queues)

        for host in HOSTS:
            while ticket(f"tasks.{host}", "tasks"):
                if self.take(host):
                    self.agent_has_its_round(0)
                    self.hand_over(0, False)
        while self.one_in(0, "review"):
            self.review(0, "approve")
        for repo in REPOS:
            while ticket(f"sweep.{repo}"):
                self.sweep(repo, 3, "land")
        for pick in range(2 * len(self.store.dump()[f"pulls:{PROPOSES}"]), 0, -1):
            self.poll(pick // 2, "merge", overtaken=False)

    def one_in(self, pick, *states, repo=None):
        found = self.store.dump()
        names = sorted(name for state in states for name in found[f"state:{state}"])
        names = [name for name in names if repo in (None, found[f"task:{name}"]["repo"])]
        return names[pick % len(names)] if names else None


@contextmanager
def refusable(*codes):
    try:
        yield
    except TreeyardError as error:
        if error.code not in codes:
            raise


@pytest.mark.parametrize(
    "examples", [6, pytest.param(60, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_the_queue_keeps_its_promises_in_any_order_of_events(redis_url, monkeypatch, examples):
    monkeypatch.setattr(store, "source", on_our_clock)
    monkeypatch.setattr(batches, "_share_of_part", lambda _: 1)
    limit = settings(max_examples=examples, stateful_step_count=50, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Queue(redis_url), settings=limit)
