"""Which hosts and addresses are allowed. Nothing here touches the network."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from ..routes import CLOSED

WEB_PORTS = (80, 443)
_CLOSED = [*map(ip_network, CLOSED), *map(ip_network, ("168.63.129.16", "fd00:ec2::/32", "fd20:ce::254"))]
"""Where clouds serve a machine's credentials. Azure has a second address, and AWS and Google have IPv6 ones."""
_PRIVATE_RANGES = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 224.0.0.0/3"
)
# Not `is_global`, which also rules out the ranges that VPNs and gateways give to public names.
_PRIVATE = [ip_network(text) for text in _PRIVATE_RANGES.split()]
_PUBLIC_V6, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")

Address = IPv4Address | IPv6Address


class Refused(Exception):
    """`why` is `unlisted`, `private` or `closed`. A port of 0 is not known, as in a lookup."""

    def __init__(self, host: str, port: int, why: str) -> None:
        self.host, self.port, self.why = host, port, why


class Hosts:
    """Entries such as `example.com`, `*.example.com`, `192.0.2.1:8080` and `192.0.2.0/24`."""

    def __init__(self, entries: Iterable[str]) -> None:
        parts = (entry.partition(":") for entry in entries)
        self._entries = [(host, (int(port),) if port else WEB_PORTS) for host, _, port in parts]

    def has(self, host: str, port: int = 0, *, wildcards: bool = True) -> bool:
        """At any port, if that is 0."""
        address = address_in(host)
        for pattern, ports in self._entries:
            if port and port not in ports:
                continue
            if address:
                if address_in(pattern.partition("/")[0]) and address in ip_network(pattern):
                    return True
            elif host == pattern or (wildcards and pattern[0] == "*" and host.endswith(pattern[1:])):
                return True
        return False


class Rules:
    def __init__(self, listed: Iterable[str], learned: Iterable[str] = (), *, internet: bool = False) -> None:
        self._listed, self._learned, self._internet = Hosts(listed), Hosts(learned), internet

    def check_host(self, host: str, port: int = 0) -> None:
        """Comes before any lookup, since a lookup itself carries data out."""
        if address_in(host):
            self.usable(host, port, [host])
        if not (self._internet or self._listed.has(host, port) or self._learned.has(host, port)):
            raise Refused(host, port, "unlisted")

    def opens_wholly(self, address: str, port: int) -> bool:
        """Whether every site at this address may be asked for. One that was only learned may be a shared front."""
        return self._internet or self._listed.has(address, port)

    def usable(self, host: str, port: int, addresses: list[str]) -> list[str]:
        """Those of a host's addresses that may be dialled. Anyone may have made a name under a wildcard."""
        named = self._listed.has(host, port, wildcards=False)
        not_closed = [one for one in addresses if not is_closed(one)]
        if found := [one for one in not_closed if named or is_public(one) or self._listed.has(one, port)]:
            return found
        raise Refused(host, port, "private" if not_closed else "closed")


def address_in(host: str) -> Address | None:
    """None for a name. An IPv6 address that stands for an IPv4 one gives that."""
    try:
        address = ip_address(host)
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_closed(text: str) -> bool:
    address = address_in(text)
    return address is None or any(address in network for network in _CLOSED)


def is_public(text: str) -> bool:
    address = address_in(text)
    if address is None or is_closed(text):
        return False
    return address in _PUBLIC_V6 if address.version == 6 else not any(address in one for one in _PRIVATE)
