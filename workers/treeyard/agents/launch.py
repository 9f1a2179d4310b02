"""Starts an agent's program in its workspace."""

import shlex
import threading
from pathlib import PurePosixPath

from treeyard.agents.environment import secrets_of
from treeyard.agents.kinds.protocol import Launch
from treeyard.sandbox import Exit, Output
from treeyard.settings import AgentSettings
from treeyard.workspace import Workspace

_MESSAGE = "message.txt"


def start(
    agent: AgentSettings,
    launch: Launch,
    message: str,
    workspace: Workspace,
    output: Output,
    timeout: float,
    finished: threading.Event | None = None,
) -> Exit:
    give(workspace, _MESSAGE, message)
    return workspace.run(
        "agent",
        (*_writing(launch, workspace), *_command(agent, launch.arguments)),
        output,
        timeout=timeout,
        env=launch.env,
        stdin=workspace.mount("inbox").source / _MESSAGE,
        stall_timeout=agent.stall_timeout,
        secrets=secrets_of(agent),
        finished=finished,
        host_ports=launch.ports,
        allow_hosts=launch.hosts,
    )


def give(workspace: Workspace, name: str, text: str) -> str:
    return str(workspace.give(name, text.encode(errors="replace")))


def _command(agent: AgentSettings, arguments: tuple[str, ...]) -> tuple[str, ...]:
    if not isinstance(agent.command, str):
        return (*(agent.command or (agent.kind,)), *arguments)
    return ("sh", "-c", agent.command + ' "$@"' * bool(arguments), "sh", *arguments)


def _writing(launch: Launch, workspace: Workspace) -> tuple[str, ...]:
    """A prefix that writes the files from inside the sandbox, since the agent may have put links in HOME."""
    steps = []
    for number, (name, text) in enumerate(launch.files.items()):
        source = shlex.quote(give(workspace, f"home-{number}", text))
        folder, path = (f'"$HOME"/{shlex.quote(part)}' for part in (str(PurePosixPath(name).parent), name))
        steps.append(f"mkdir -p {folder} && rm -f {path} && cat {source} > {path}")
    return ("sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh") if steps else ()
