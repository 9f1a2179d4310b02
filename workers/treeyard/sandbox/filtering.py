"""What a filtered network takes from the config and from this host."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from treeyard.sandbox import exposure
from treeyard.sandbox.host.proxies import VARIABLES, place_of_proxy, proxies_of
from treeyard.sandbox.host.survey import HostSurvey
from treeyard.sandbox.keeper.filter.rules import Hosts
from treeyard.sandbox.keeper.plan import Plan
from treeyard.sandbox.protocol import Job, Mirrors
from treeyard.sandbox.uploads import takes_uploads
from treeyard.settings import Settings
from treeyard.settings.hosts import entry_of_url, host_entry, is_loopback, is_on_a_forge, place_of


class Filtering:
    def __init__(self, settings: Settings, host: HostSurvey) -> None:
        self._settings, self._environ = settings, host.environ
        self._proxies = proxies_of(host.environ, host.registries.proxies)
        proxies = [place_of_proxy(url) for kind, url in self._proxies.items() if kind != "no"]
        sources = [*host.registries.sources, *host.source_variables]
        urls = {url: key for key, text in sources for url in re.findall(r"[\w+]+://[^\s,|\"']+", text)}
        places = {place: key for url, key in urls.items() if (place := place_of(url))}
        own_ports = {port: key for (name, port), key in places.items() if is_loopback(name)}
        # Through a proxy's port, a command would get round the filter.
        ways_round = {port for name, port in proxies if is_loopback(name) or exposure.is_ours(name)}
        self._ports = set(exposure.forwarded_ports(settings, own_ports)) - ways_round
        entries = {entry: key for url, key in urls.items() if (entry := entry_of_url(url))}
        self.mirrors = Mirrors(
            hosts={
                entry: key for entry, key in entries.items() if not takes_uploads(entry.partition(":")[0])
            },
            offered={entry: key for entry, key in entries.items() if takes_uploads(entry.partition(":")[0])},
            like_forges=frozenset(filter(None, map(entry_of_url, filter(is_on_a_forge, urls)))),
            ports={port: key for port, key in own_ports.items() if port in self._ports},
            withheld_ports=frozenset(settings.sandbox.host_ports) - self._ports,
            settings=frozenset(key for key, _ in sources),
            proxies=tuple(dict.fromkeys(f"{name}:{port}" for name, port in proxies)),
            tools_have_proxy=bool(host.registries.proxies),
        )
        spec = find_spec("h11")
        assert spec
        self._libraries = str(Path(spec.origin or "").parents[1])

    def apply(self, plan: Plan, job: Job) -> None:
        plan.filtered, plan.internet, plan.libraries = True, job.internet, self._libraries
        plan.listed = (*self._settings.sandbox.allow_hosts, *_own_hosts(job))
        plan.mirrors = tuple(self.mirrors.hosts)
        plan.proxies = tuple(self._proxies.items())
        plan.host_ports = tuple({*self._ports, *job.host_ports})

    def without_proxies(self, env: Mapping[str, str]) -> dict[str, str]:
        """The filter speaks to the host's proxy. One that a hook names for a test is the command's own affair."""
        return {
            name: value
            for name, value in env.items()
            if name.upper() not in VARIABLES or value != self._environ.get(name)
        }


def _own_hosts(job: Job) -> Iterator[str]:
    for written in job.allow_hosts:
        with suppress(ValueError):
            yield host_entry(written)


def own_names(hosts_file: bytes, plan: Plan) -> bytes:
    """The part of the host's /etc/hosts that names localhost. Any other name must come to the filter."""
    listed, kept = Hosts((*plan.listed, *plan.mirrors)), []
    for line in os.fsdecode(hosts_file).splitlines():
        address, *names = line.partition("#")[0].split() or [""]
        names = [name for name in names if not listed.has(name.lower(), wildcards=False)]
        if names and is_loopback(address):
            kept.append(f"{address} {' '.join(names)}\n")
    return os.fsencode("".join(kept))
