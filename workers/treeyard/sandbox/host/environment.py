"""Which of the worker's variables a command gets."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from treeyard.base.secrecy import holds_login, secrets_in
from treeyard.sandbox.host.logins import Withheld, hosts_with_login, without_login
from treeyard.settings import Settings
from treeyard.settings.forge_tokens import forge_tokens


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CERTIFICATES = _names(
    """AWS_CA_BUNDLE CARGO_HTTP_CAINFO CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE CURL_CA_BUNDLE DENO_CERT
    GIT_SSL_CAINFO GIT_SSL_CAPATH GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS NIX_SSL_CERT_FILE
    NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE"""
)
TOOL_FOLDERS = _names(
    """ANDROID_HOME ANDROID_SDK_ROOT DOTNET_ROOT GOROOT JAVA_HOME LOCALE_ARCHIVE PIP_FIND_LINKS
    PLAYWRIGHT_BROWSERS_PATH UV_FIND_LINKS"""
)
"""Variables whose paths are shown along with them."""
_REGISTRIES = _names(
    """COREPACK_NPM_REGISTRY GONOPROXY GONOSUMDB GOPRIVATE GOPROXY GOSUMDB NPM_CONFIG_REGISTRY
    PIP_EXTRA_INDEX_URL PIP_INDEX_URL PIP_TRUSTED_HOST RUSTUP_DIST_SERVER UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL
    UV_INDEX UV_INDEX_URL YARN_NPM_REGISTRY_SERVER YARN_REGISTRY"""
)
_PLAIN = _names(
    """ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY LANG LANGUAGE TZ NODENV_VERSION PYENV_VERSION RBENV_VERSION
    RUSTUP_TOOLCHAIN GOTOOLCHAIN PIP_DEFAULT_TIMEOUT PIP_DISABLE_PIP_VERSION_CHECK UV_HTTP_TIMEOUT
    CARGO_REGISTRY_DEFAULT PIP_NO_INDEX UV_INDEX_STRATEGY
    UV_NATIVE_TLS UV_SYSTEM_CERTS NODE_USE_ENV_PROXY NODE_USE_SYSTEM_CA"""
)
_CARGO_INDEX = re.compile(r"CARGO_REGISTRIES_\w+_INDEX")
_TOOLS = {"NPM": "npm", "PIP": "pip", "UV": "uv", "CARGO": "Cargo"}
_OWN = ("TREEYARD_REDIS", "TREEYARD_HTTP")
_PRIVATE_BINS = (".local/bin", ".cargo/bin", "go/bin")


def inherited(settings: Settings, environ: Mapping[str, str]) -> dict[str, str]:
    """The allowlisted variables, and those that `sandbox.env` names."""
    reserved = {name for agent in settings.agents.values() for name in agent.env}
    reserved |= {name for repo in settings.repos.values() for name in repo.setup_env}

    env = {}
    for name, value in environ.items():
        if name in settings.sandbox.env or name.upper() in _PLAIN | CERTIFICATES or name.startswith("LC_"):
            env[name] = value
        elif _names_a_source(name) and name not in reserved:
            env[name] = without_login(value)
        elif _names_a_source(name) and "://" in value:
            env[name] = _without_secrets(name, value)
    return env


def withheld_logins(environ: Mapping[str, str]) -> Iterator[Withheld]:
    for name, value in environ.items():
        for host in hosts_with_login(value) if _names_a_source(name) else ():
            tool = _TOOLS.get(name.upper().partition("_")[0], name)
            yield Withheld(tool, host, name, name, f"List {name} in the repo's setup_env.")


def sources(environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """The variables that say where packages come from, without their logins."""
    return [
        (name.upper(), without_login(value))
        for name, value in environ.items()
        if value and _names_a_source(name)
    ]


def _names_a_source(name: str) -> bool:
    return name.upper() in _REGISTRIES | TOOL_FOLDERS or bool(_CARGO_INDEX.fullmatch(name))


def _without_secrets(name: str, value: str) -> str:
    """Some registries take their token in the path. Other commands then fail there, and look nowhere else."""
    urls = without_login(value)
    if urls != value and not secrets_in({name: urls}, "setup"):
        return urls
    return re.sub(r"(://[^/\s,|]+)[^\s,|]*", rf"\1/withheld-{name}/", urls)


def for_command(
    settings: Settings, base: Mapping[str, str], given: Mapping[str, str], home: Path, tmp: Path
) -> dict[str, str]:
    """The whole environment. Whoever asks, it holds nothing that opens Redis, the HTTP API or a forge."""
    # Not "dumb": Node's readline then ignores the arrow keys, which fails tests that pass in any terminal.
    env = {"CI": "true", "TERM": "xterm", "LANG": "C.UTF-8", "GIT_TERMINAL_PROMPT": "0", **base}
    env |= {"HOME": str(home), "TMPDIR": str(tmp)}
    # Last, so that what a command installs there cannot stand in for git or the agent's CLI.
    env["PATH"] = ":".join([base["PATH"], *(str(home / folder) for folder in _PRIVATE_BINS)])
    keys = _keys(settings)
    return {
        name: value
        for name, value in {**env, **given}.items()
        if not name.upper().startswith(_OWN)
        and not any(key == value.strip() or (whole and key in value) for key, whole in keys)
    }


def _keys(settings: Settings) -> list[tuple[str, bool]]:
    """Each secret, and whether it is too odd to turn up inside another value by chance."""
    secrets = [settings.http.token.get_secret_value()] if settings.http.token else []
    secrets += forge_tokens(settings)
    if not settings.redis_url:
        return [(secret, len(secret) >= 12) for secret in secrets]
    url = settings.redis_url.get_secret_value()
    parts = urlsplit(url)
    secrets += [parts.password, unquote(parts.password)] if parts.password else []
    options = parse_qs(parts.query)
    secrets += options.get("password", []) + options.get("sentinel_password", [])
    return [(url, holds_login(url)), *((secret, len(secret) >= 12) for secret in secrets)]
