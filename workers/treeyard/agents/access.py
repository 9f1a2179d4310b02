"""How an agent reaches its model: through the relay where it can, else with its credentials in hand."""

from collections.abc import Mapping
from dataclasses import dataclass

from treeyard.agents.environment import variables_of
from treeyard.agents.kinds import KINDS
from treeyard.agents.kinds.opencode_config import CONFIG
from treeyard.agents.providers import hosts_named, hosts_of_keys
from treeyard.agents.relay import Relay
from treeyard.agents.relay.routes import Reach
from treeyard.base.secrecy import secrets_in
from treeyard.settings import AgentSettings, SandboxSettings, argv_of


@dataclass(frozen=True)
class Access:
    env: Mapping[str, str]
    """The agent's variables, as it gets them."""
    relayed: bool
    exposed: tuple[str, ...]
    """The variables that take a secret into the sandbox."""
    hosts: tuple[str, ...]
    """What the agent itself must be able to reach."""


def access_of(agent: AgentSettings, relay: Relay | None = None) -> Access:
    """Gives `relay` its routes. Without one, it only tells how things would be."""
    relay, real, kind = relay or Relay(), variables_of(agent), KINDS.get(agent.kind)
    env = kind.behind(relay, agent, real) if kind and agent.relay else real
    # opencode's config is masked as a whole, but only a key within it is worth a warning.
    secrets = secrets_in(real, "agent") - {real.get(CONFIG)}
    exposed = [name for name, value in env.items() if any(secret in value for secret in secrets)]
    hosts = hosts_named(env, (*(argv_of(agent.command) if agent.command else ()), *agent.args))
    hosts |= hosts_of_keys(name for name, value in env.items() if value == real.get(name))
    if kind and not relay.routes and not hosts:
        # A wrapper of the operator's may fetch the key.
        hosts = hosts_of_keys(kind.needs(agent, real).credentials[:1] if agent.command else ())
    return Access(env, bool(relay.routes), tuple(sorted(exposed)), tuple(sorted(hosts)))


def reach_in(sandbox: SandboxSettings) -> Reach:
    """A request leads no further than the command that makes it could go."""
    if sandbox.kind == "none" or sandbox.network in ("private", "host"):
        return "anywhere"
    return "this host" if sandbox.network == "none" else "model"
