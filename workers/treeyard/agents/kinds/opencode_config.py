"""The providers in the operator's config for opencode, and leading them through the relay."""

import json
import re
from collections.abc import Mapping
from typing import Any

from treeyard.agents.providers import PROVIDERS
from treeyard.agents.relay import Relay
from treeyard.settings import AgentSettings

CONFIG = "OPENCODE_CONFIG_CONTENT"
VARIABLE = re.compile(r"\{env:(\w+)\}")
ENDPOINTS = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
# The libraries whose requests the relay knows. Others, such as Bedrock's, sign theirs.
_RELAYED = re.compile(r"@ai-sdk/(openai-compatible|openai|anthropic|google|groq|mistral|xai)|@openrouter/.*")
# opencode's own service has an address for each maker's models, and a config can give it only one.
_ZEN = {
    "/messages": "https://opencode.ai/inference/anthropic/v1",
    "/models/": "https://opencode.ai/inference/google/v1beta",
}
_STRING = r'("(?:[^"\\]|\\.)*")'


def keys_of(provider: str) -> tuple[str, ...]:
    return PROVIDERS[provider].keys if provider in PROVIDERS else ()


def provider_of(agent: AgentSettings, environ: Mapping[str, str]) -> str | None:
    """The model's provider, or with no model, the first whose key is set."""
    configured = re.search(r'"model"\s*:\s*"([^"]+)"', environ.get(CONFIG, ""))
    if model := agent.model or (configured and configured[1]):
        return model.partition("/")[0]
    return next((name for name in PROVIDERS if any(map(environ.get, keys_of(name)))), None)


def relayed(relay: Relay, chosen: str | None, env: Mapping[str, str]) -> dict[str, str]:
    """This config overrules the repo's own, so that one cannot lead elsewhere."""
    text = env.get(CONFIG, "{}")
    try:
        config = json.loads(_as_json(text))
        providers = config.setdefault("provider", {})
        routed = {
            name: own
            for name in dict.fromkeys([*filter(None, [chosen]), *providers])
            if (own := _route(relay, name, providers.get(name, {}), env))
        }
    except (ValueError, AttributeError, TypeError):
        # opencode will say what is wrong with it.
        relay.routes.clear()
        return dict(env)
    if not routed:
        return dict(env)
    providers |= routed
    rewritten = json.dumps(config)
    keys = {key: placeholder for route in relay.routes.values() for placeholder, key in route.keys.items()}
    spent = {*VARIABLE.findall(text), *(ENDPOINTS.get(name) for name in routed)}
    spent |= {variable for name in routed for variable in keys_of(name)}
    spent -= set(VARIABLE.findall(rewritten))
    kept = {name: keys.get(value, value) for name, value in env.items() if value in keys or name not in spent}
    return kept | {CONFIG: rewritten}


def _route(
    relay: Relay, name: str, provider: dict[str, Any], env: Mapping[str, str]
) -> dict[str, Any] | None:
    """The provider's entry with the relay in it, unless its key must stay with opencode."""

    def expanded(text: str) -> str:
        return VARIABLE.sub(lambda found: env.get(found[1], ""), text)

    options = dict(provider.get("options", {}))
    variables = (*provider.get("env", ()), *keys_of(name))
    key = expanded(options.get("apiKey", "")) or next(filter(None, map(env.get, variables)), "")
    own_url = expanded(options.get("baseURL") or provider.get("api", "")) or env.get(ENDPOINTS.get(name, ""))
    url = own_url or (PROVIDERS[name].url if name in PROVIDERS else "")
    known = _RELAYED.fullmatch(provider["npm"]) if "npm" in provider else name in PROVIDERS
    headers = {header: expanded(value) for header, value in options.pop("headers", {}).items()}
    if not (key and url and known) or "{file:" in json.dumps([key, url, headers]):
        return None
    base_url = relay.route(url, [key], headers, _ZEN if name == "opencode" and not own_url else None)
    others = {field: value for field, value in provider.items() if field != "api"}
    return others | {"options": options | {"baseURL": base_url, "apiKey": relay.placeholder(key)}}


def _as_json(text: str) -> str:
    """opencode allows comments, and a comma before a closing bracket."""
    text = re.sub(_STRING + r"|//[^\n]*|/\*.*?\*/", r"\1", text, flags=re.DOTALL)
    return re.sub(_STRING + r"|,(?=\s*[]}])", r"\1", text)
