"""The relay's connections to a provider, made as the CLI would have made them on this host."""

import os
import ssl
from urllib.request import getproxies, proxy_bypass

import httpx

from treeyard.agents.relay.routes import is_loopback

_EXTRA_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
TIMEOUTS = httpx.Timeout(None, connect=30).as_dict()
"""A model may think for long. The CLI has its own limit, and its hanging up ends the request."""


def transport_to(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """Not a whole client, which would keep cookies and could follow a redirect."""
    proxy = _proxy_for(url)
    encrypted = url.scheme == "https" or (proxy or "").startswith("https:")
    trust = _trust() if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.AsyncHTTPTransport(
        verify=trust,
        proxy=httpx.Proxy(proxy, ssl_context=trust if proxy.startswith("https:") else None)
        if proxy
        else None,
        # Long enough to outlast a tool's run, which saves a handshake for each reply.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=8, keepalive_expiry=55),
    )


def _proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(str(url)) or proxy_bypass(url.netloc.decode()):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _trust() -> ssl.SSLContext:
    """The public authorities, the system's, and those that the host's variables add."""
    trust = httpx.create_ssl_context(trust_env=False)
    trust.load_default_certs()
    for path in filter(os.path.isfile, (os.environ.get(name, "") for name in _EXTRA_CERTIFICATES)):
        trust.load_verify_locations(path)
    # Python 3.13 turns this on, and the authorities of many company proxies fail it. The CLIs accept them.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return trust
