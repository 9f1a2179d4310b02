"""`doctor`: which hosts a repo's tasks may reach."""

from collections.abc import Iterator

from treeyard.onboarding.check import Check
from treeyard.sandbox.keeper.filter.rules import Hosts
from treeyard.sandbox.traffic import MOST_REGISTRIES
from treeyard.settings.hosts import config_line
from treeyard.workspace import RepoContext
from treeyard.workspace.registries import has_seen_setup, registries_of


def check_network(context: RepoContext) -> Iterator[Check]:
    name, sandbox, mirrors = f"network of {context.name}", context.settings.sandbox, context.sandbox.mirrors
    if mirrors is None:
        if sandbox.allow_hosts:
            fix = 'It needs sandbox.kind = "bubblewrap" and sandbox.network = "filtered".'
            yield Check(name, "warn", "sandbox.allow_hosts has no effect here.", fix, "not_filtered")
        return
    registries = registries_of(context)
    allowed = [one for one in registries if one.allowed]
    lines = [f"{one.host} ({one.source})" for one in allowed[:MOST_REGISTRIES]]
    lines += [f"localhost:{port} ({setting})" for port, setting in mirrors.ports.items()]
    lines += [f"{entry} (allow_hosts)" for entry in sandbox.allow_hosts]
    lines += [
        f"localhost:{port} (host_ports)" for port in sandbox.host_ports if port not in mirrors.withheld_ports
    ]
    through = f", through the proxy {' and '.join(mirrors.proxies)}" * bool(mirrors.proxies)
    lines.insert(0, f"tasks reach only these{through}:" if lines else "tasks reach no host")
    if (context.repo.setup or context.repo.warm) and not has_seen_setup(context):
        lines.append("Where `setup` downloads from is added once it has run on the target.")
    yield Check(name, "ok", "\n".join(lines))
    if left_out := len(allowed[MOST_REGISTRIES:]):
        message = f"At most {MOST_REGISTRIES} registries are allowed, which leaves out {left_out}."
        yield Check(
            name, "warn", message, "List those that are needed in sandbox.allow_hosts.", "host_offered"
        )
    listed = Hosts(sandbox.allow_hosts)
    if offered := [
        one for one in registries if not one.allowed and not listed.has(one.host.partition(":")[0])
    ]:
        message = "These are not allowed, since a task could upload your code to them:\n"
        message += "\n".join(f"{one.host} ({one.source})" for one in offered)
        fix = (
            "`setup` on the target reaches them anyway. If gates need one, or tasks that change dependencies do, "
            f"set this under [sandbox]: {config_line([*sandbox.allow_hosts, *(one.host for one in offered)])}"
        )
        yield Check(name, "warn", message, fix, "host_offered")
