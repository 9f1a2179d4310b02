"""The form of `redis_url` that names sentinels instead of a server."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from treeyard_queue.errors import InvalidInput

Address = tuple[str, int]

_SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
_PORT = 26379


@dataclass(frozen=True)
class SentinelUrl:
    """`redis+sentinel://[user:password@]host[:port][,host[:port]...]/service[/db][?options]`."""

    scheme: str
    login: str
    sentinels: tuple[Address, ...]
    service: str
    db: str
    options: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, url: str) -> "SentinelUrl | None":
        """None for a URL of another kind."""
        if not url.startswith(_SCHEMES):
            return None
        try:
            parts = urlsplit(url)
            login, at, hosts = parts.netloc.rpartition("@")
            each = [urlsplit(f"//{unquote(host).strip()}") for host in hosts.split(",")]
            sentinels = tuple((one.hostname or "", one.port or _PORT) for one in each)
            service, _, db = parts.path.strip("/").partition("/")
            if not (service and all(host for host, _ in sentinels) and (db or "0").isdecimal()):
                raise ValueError
        except ValueError as error:
            raise InvalidInput(
                "invalid_config",
                "redis_url is not of the form redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/SERVICE/DB. "
                "Percent-encode any '/', '?' or '#' in its password.",
            ) from error
        scheme, options = parts.scheme.partition("+")[0], tuple(parse_qsl(parts.query))
        return cls(scheme, login + at, sentinels, unquote(service), db or "0", options)

    def of_server(self, address: Address) -> str:
        """The plain URL of the primary or of a replica."""
        options = [pair for pair in self.options if not pair[0].startswith("sentinel_")]
        return f"{self.scheme}://{self.login}{_host_and_port(address)}/{self.db}?{urlencode(options)}"

    def of_sentinel(self, address: Address) -> str:
        options = [
            (name.removeprefix("sentinel_"), value)
            for name, value in self.options
            if name.startswith(("sentinel_", "ssl_"))
        ]
        return f"{self.scheme}://{_host_and_port(address)}?{urlencode(options, quote_via=quote)}"


def _host_and_port(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
