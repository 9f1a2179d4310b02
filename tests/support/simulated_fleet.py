"""Drives the real queue scripts by hand, as workers would, for tests that need states but no processes."""

import secrets

from treeyard_queue import Contract
from treeyard_queue.claims import Candidate, Claim
from treeyard_queue.polls import PollTurn
from treeyard_queue.pulls import Pulls
from treeyard_queue.roster import AgentLimits, Announcement, Pulse, Roster
from treeyard_queue.sweeps import Push, PushEntry, SweepClaim


class SimulatedFleet:
    def __init__(self, client, cap=4, host="here", repos=("app",), agents=None, **announced):
        self.client, self.store, self.host, self.repos = client, client.store, host, repos
        self.agents = agents or {"script": AgentLimits()}
        self.roster = Roster(self.store, host)
        self.roster.announce(Announcement(repos, self.agents, cap, **announced))
        self.pulse()

    def pulse(self, **facts):
        self.roster.pulse(f"{self.host}-worker", Pulse(1, ["tasks", "sweep", "maintenance"], **facts))

    def add(self, task_id, **terms):
        return self.client.enqueue(Contract(**{"id": task_id, "prompt": f"Do {task_id}", **terms}))

    def claim(self, holder=None):
        holder = holder or secrets.token_hex(4)
        return Claim.take(
            self.store, holder=holder, host=self.host, repos=self.repos, agents=list(self.agents)
        )

    def hand_over(self, claim, change="change", review=None):
        claim.hand_over(Candidate(secrets.token_hex(20), "0" * 40, change, ["test"], 0, review))

    def sweeper(self, repo="app"):
        return SweepClaim.take(self.store, repo, holder=secrets.token_hex(4), host=self.host)

    def record_push(self, sweeper, tasks, **more):
        entries = [PushEntry(id=task.id, candidate=task.candidate, commit=task.candidate) for task in tasks]
        tip = entries[-1].commit
        return sweeper.record_push(
            Push(ref="refs/heads/main", expected="", tip=tip, base="", entries=entries, **more)
        )

    def land_ready(self, repo="app", **more):
        sweeper = self.sweeper(repo)
        sweeper.settle(self.record_push(sweeper, sweeper.view(1000).ready, **more), "landed")
        sweeper.release()

    def propose_ready(self, url, repo="app"):
        self.land_ready(repo, proposes=True)
        pulls = Pulls(PollTurn(self.store, repo, self.host))
        pulls.turn.keep()
        for number, task in enumerate(pulls.view()[0], 1):
            pulls.opened(task, number, url)
            pulls.propose(task)
