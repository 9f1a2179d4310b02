"""The proxy that this host is behind, as the filter needs it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from treeyard.sandbox.keeper.filter.proxies import PORTS
from treeyard_queue.errors import InvalidInput

VARIABLES = frozenset({"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"})


def proxies_of(environ: Mapping[str, str], of_tools: Mapping[str, str]) -> dict[str, str]:
    """Under the keys `http`, `https` and `no`. A package manager's own setting counts if no variable is set."""

    def variable(kind: str) -> str:
        return (environ.get(f"{kind}_proxy") or environ.get(f"{kind.upper()}_PROXY") or "").strip()

    found = {kind: variable(kind) or variable("all") for kind in ("http", "https")}
    exempt = variable("no")
    if not any(found.values()):
        general = of_tools.get("proxy", "")
        found = {
            "http": general or of_tools.get("https-proxy", ""),
            "https": of_tools.get("https-proxy", general),
        }
        exempt += "," + of_tools.get("noproxy", "")
    urls = {kind: _checked(url) for kind, url in found.items() if url}
    return urls | {"no": exempt} if urls else {}


def place_of_proxy(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or PORTS[parts.scheme]


def _checked(written: str) -> str:
    url = written if "://" in written else f"http://{written}"
    try:
        if place_of_proxy(url)[0]:
            return url
    except (KeyError, ValueError):
        pass
    # The value itself is left out, since it may hold a password.
    raise InvalidInput(
        "bad_config",
        "This host's proxy (HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or a package manager's setting) is not a URL that "
        "starts with http://, https:// or socks5://. In a password, write characters such as / and # as %2F and %23.",
    )
