"""Where the providers of models are, by the variables that hold their keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from treeyard.agents.relay import is_loopback


@dataclass(frozen=True)
class Provider:
    keys: tuple[str, ...]
    url: str


PROVIDERS = {
    "opencode": Provider(("OPENCODE_API_KEY",), "https://opencode.ai/inference/openai/v1"),
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "https://api.anthropic.com/v1"),
    "openai": Provider(("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    "google": Provider(
        ("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"), "https://generativelanguage.googleapis.com/v1beta"
    ),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1"),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "https://api.deepseek.com"),
    "groq": Provider(("GROQ_API_KEY",), "https://api.groq.com/openai/v1"),
    "mistral": Provider(("MISTRAL_API_KEY",), "https://api.mistral.ai/v1"),
    "xai": Provider(("XAI_API_KEY",), "https://api.x.ai/v1"),
}
"""By opencode's names for them."""
_HOSTS = {key: (urlsplit(each.url).netloc,) for each in PROVIDERS.values() for key in each.keys} | {
    "ANTHROPIC_AUTH_TOKEN": ("api.anthropic.com",),
    "CLAUDE_CODE_OAUTH_TOKEN": ("api.anthropic.com",),
    "CODEX_API_KEY": ("api.openai.com",),
    "CODEX_ACCESS_TOKEN": ("chatgpt.com", "auth.openai.com"),
    "GOOGLE_API_KEY": ("generativelanguage.googleapis.com", "aiplatform.googleapis.com"),
}
_BASE_URL = re.compile(r"BASE_?URL|API_(BASE|URL)|ENDPOINT", re.IGNORECASE)
_BASE_URL_WITHIN = re.compile(
    r"""(?:base[_-]?url|api[_-]base|endpoint)["'\s:=]+(https?://[^\s"',}]+)""", re.I
)
_AWS = (
    "CLAUDE_CODE_USE_BEDROCK",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_ROLE_ARN",
)
_VERTEX = ("CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_APPLICATION_CREDENTIALS")
_VERTEX_REGION = re.compile(r"CLOUD_ML_REGION|VERTEX_REGION_\w+|(GOOGLE_CLOUD|(GOOGLE_)?VERTEX)_LOCATION")
_AZURE = {"ANTHROPIC_FOUNDRY_RESOURCE": "services.ai.azure.com", "AZURE_RESOURCE_NAME": "openai.azure.com"}


def hosts_of_keys(names: Iterable[str]) -> set[str]:
    return {host for name in names for host in _HOSTS.get(name, ())}


def hosts_named(variables: Mapping[str, str], words: Iterable[str]) -> set[str]:
    """Those of the base URLs, and of the clouds, that an agent's variables and arguments name."""
    urls = [value for name, value in variables.items() if _BASE_URL.search(name)]
    urls += _BASE_URL_WITHIN.findall(" ".join([*variables.values(), *words]))
    hosts = {*_clouds(variables)}
    for url in urls:
        with suppress(ValueError):
            if (parts := urlsplit(url.strip())).hostname and not is_loopback(url):
                hosts.add(parts.hostname + (f":{parts.port}" if parts.port else ""))
    return {host for host in hosts if re.fullmatch(r"[a-z0-9][a-z0-9.-]*(:\d+)?", host)}


def _clouds(variables: Mapping[str, str]) -> Iterator[str]:
    if any(map(variables.get, _AWS)):
        region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or "us-east-1"
        yield from (f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts"))
    if any(map(variables.get, _VERTEX)):
        yield from ("aiplatform.googleapis.com", "oauth2.googleapis.com")
        regions = {value for name, value in variables.items() if _VERTEX_REGION.fullmatch(name)}
        yield from (f"{region}-aiplatform.googleapis.com" for region in regions - {"global"})
    yield from (f"{variables[name].lower()}.{domain}" for name, domain in _AZURE.items() if name in variables)
