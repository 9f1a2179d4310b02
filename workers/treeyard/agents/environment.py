"""What an agent takes from this host: its program, and its share of the worker's variables."""

import os
import shutil

from treeyard.agents.kinds import KINDS
from treeyard.agents.round import AgentProblem
from treeyard.base.secrecy import secrets_in
from treeyard.settings import AgentSettings


def variables_of(agent: AgentSettings) -> dict[str, str]:
    """Its credentials and endpoint, and what its `env` names. A blank credential counts as none."""
    own: dict[str, str] = {}
    if agent.kind in KINDS:
        needs = KINDS[agent.kind].needs(agent, os.environ)
        own = {name: os.environ.get(name, "").strip() for name in needs.credentials + needs.others}
    named = {name: os.environ[name] for name in agent.env if name in os.environ and name not in own}
    return named | {name: value for name, value in own.items() if value}


def secrets_of(agent: AgentSettings) -> tuple[str, ...]:
    """The values that must reach no log and no commit."""
    return tuple(sorted(secrets_in(variables_of(agent), "agent")))


def diagnose(agent: AgentSettings) -> list[AgentProblem]:
    """What would keep it from working on this host, as far as can be told without asking its provider."""
    return [problem for problem in (missing_program(agent), missing_credentials(agent)) if problem]


def missing_program(agent: AgentSettings) -> AgentProblem | None:
    # What a shell line or a path in the worktree runs cannot be told from here.
    program = agent.command[0] if agent.command else agent.kind
    if isinstance(agent.command, str) or ("/" in program and not os.path.isabs(program)):
        return None
    if shutil.which(program):
        return None
    fix = "Install it, or correct the agent's command."
    if agent.command is None:
        fix = f"Run `npm install -g {KINDS[agent.kind].PACKAGE}`."
    return AgentProblem(
        "missing_program", f"{program} is not installed, or is not on the worker's PATH.", fix
    )


def missing_credentials(agent: AgentSettings) -> AgentProblem | None:
    if agent.kind not in KINDS:
        return None
    needs, given = KINDS[agent.kind].needs(agent, os.environ), variables_of(agent)
    # A wrapper or a variable of the operator's own may hold the credential.
    if agent.command or not needs.credentials or any(map(given.get, needs.credentials + agent.env)):
        return None
    message = f"{agent.kind} has no key or token. A login saved in your home folder is never shown to a task."
    return AgentProblem("missing_credentials", message, needs.advice)


def detect() -> list[AgentSettings]:
    """The CLIs on PATH, those with a credential first."""
    known = [AgentSettings.model_validate({"kind": kind}) for kind in KINDS]
    installed = [agent for agent in known if not missing_program(agent)]
    return sorted(installed, key=lambda agent: missing_credentials(agent) is not None)
