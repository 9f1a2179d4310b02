"""Coding agents, one kind a module."""

from treeyard.agents.access import access_of
from treeyard.agents.environment import detect, diagnose, secrets_of
from treeyard.agents.round import AgentProblem, Outcome, Round, Transcript
from treeyard.agents.run import run_round

__all__ = [
    "AgentProblem",
    "Outcome",
    "Round",
    "Transcript",
    "access_of",
    "detect",
    "diagnose",
    "run_round",
    "secrets_of",
]
