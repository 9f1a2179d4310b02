"""Runs one round of an agent in its workspace."""

from collections.abc import Mapping
from dataclasses import replace

from treeyard.agents.access import access_of
from treeyard.agents.conversation import Conversation
from treeyard.agents.environment import missing_credentials, missing_program
from treeyard.agents.kinds import KINDS
from treeyard.agents.kinds.protocol import Launch
from treeyard.agents.launch import give, start
from treeyard.agents.prompt import briefing, news
from treeyard.agents.report import cut_short
from treeyard.agents.round import Outcome, Round, Transcript
from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import Transient
from treeyard.settings import AgentSettings
from treeyard.workspace import Workspace
from treeyard_queue.limits import MAX_ANSWER_CHARS


def run_round(agent: AgentSettings, round: Round, workspace: Workspace, transcript: Transcript) -> Outcome:
    """Raises `Stopped` if the work is called off, and `Transient` if the sandbox or the CLI cannot start."""
    round = replace(round, filtered=workspace.context.settings.sandbox.is_filtered)
    env = {
        "TREEYARD_TASK_ID": round.task_id,
        "TREEYARD_ROUND": str(round.number),
        "TREEYARD_PROMPT_FILE": give(workspace, "prompt.txt", round.prompt),
    }
    if round.feedback is not None or round.told:
        env["TREEYARD_FEEDBACK_FILE"] = give(workspace, "feedback.txt", news(round))
    if agent.kind not in KINDS:
        return _run_command(agent, round, workspace, transcript, env)
    if problem := missing_program(agent):
        raise Transient(problem.code, f"{problem.message} {problem.fix}")
    if problem := missing_credentials(agent):
        return Outcome("bad_credentials", f"{problem.message} {problem.fix}", memory=round.memory)
    return Conversation(KINDS[agent.kind], agent, round, workspace, transcript, env).take_round()


def _run_command(
    agent: AgentSettings, round: Round, workspace: Workspace, transcript: Transcript, env: Mapping[str, str]
) -> Outcome:
    """Any program. It has no events, so its exit status decides."""
    tail = Excerpt(transcript.activity, head=0, tail=MAX_ANSWER_CHARS if round.ask else 2000)
    access = access_of(agent)
    launch = Launch(agent.args, {**access.env, **env}, hosts=access.hosts)
    exit = start(agent, launch, briefing(round), workspace, tail, round.timeout)
    said = str(tail).strip()
    if failure := cut_short(exit, round.timeout, agent.stall_timeout):
        return Outcome(failure.code, failure.message)
    if not exit.ok:
        return Outcome("agent_failed", f"The agent exited with status {exit.status}.\n{said}".strip())
    return Outcome("done", said)
