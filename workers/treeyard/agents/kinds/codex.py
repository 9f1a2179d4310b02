"""Codex."""

import json
import re
from collections.abc import Mapping
from datetime import datetime

from treeyard.agents.failures import Failure, failure_of
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.providers import PROVIDERS
from treeyard.agents.relay import Relay
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "@openai/codex"
BILL_PROMPT = ""
_KEYS = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY")
"""In the order in which they count."""
_ACCOUNT = {"OPENAI_ORGANIZATION": "OpenAI-Organization", "OPENAI_PROJECT": "OpenAI-Project"}
_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.unbounded_connection_retries = false
"""


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    return Needs(
        () if "--oss" in agent.args else _KEYS,
        ("OPENAI_BASE_URL", *_ACCOUNT, "CODEX_OSS_BASE_URL"),
        "Set OPENAI_API_KEY or CODEX_API_KEY, or for a ChatGPT Business or Enterprise plan, "
        "CODEX_ACCESS_TOKEN.",
    )


def behind(relay: Relay, agent: AgentSettings, env: Mapping[str, str]) -> dict[str, str]:
    given = [name for name in _KEYS if name in env]
    # The operator's arguments then say where the key goes, and they overrule the config that leads to the relay.
    if not given or any(re.search("model_provider|openai_base_url", word) for word in agent.args):
        return dict(env)
    used, rest = given[0], {name: value for name, value in env.items() if name not in given}
    if used == "CODEX_ACCESS_TOKEN":
        # Codex takes it to OpenAI's login service first, which is no model endpoint.
        return rest | {used: env[used]}
    headers = {header: env[name] for name, header in _ACCOUNT.items() if name in env}
    url = relay.route(env.get("OPENAI_BASE_URL", PROVIDERS["openai"].url), [env[used]], headers)
    return rest | {used: relay.placeholder(env[used]), "OPENAI_BASE_URL": url}


def launch(agent: AgentSettings, terms: Terms) -> Launch:
    arguments = (
        *("exec", "--json", "--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check"),
        *agent.args,
        *option("--model", agent.model),
        *(("resume", terms.conversation) if terms.conversation else ()),
        "-",
    )
    # `codex exec` reads neither of the two usual variables by itself.
    key = terms.env.get("OPENAI_API_KEY") if "CODEX_ACCESS_TOKEN" not in terms.env else None
    endpoint = f"openai_base_url = {json.dumps(url)}\n" if (url := terms.env.get("OPENAI_BASE_URL")) else ""
    config = endpoint + ("" if terms.may_browse else 'web_search = "cached"\n') + _CONFIG
    return Launch(arguments, {"CODEX_API_KEY": key} if key else {}, {".codex/config.toml": config})


def read(event: Event, report: Report) -> None:
    match event:
        case {"type": "thread.started"}:
            report.began(event["thread_id"])
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            report.called("shell", {"command": command})
        case {"type": "item.completed"}:
            _item(event["item"], report)
        case {"type": "error", "message": str(message)}:
            # Good runs have these too. After a 429 it sleeps for as long as it is told, unannounced.
            report.failed(_failure(message))
            report.hopeless = message.startswith("Reconnecting") and _status_in(message) == 429
        case {"type": "turn.failed"}:
            report.ended = True
            report.failed(_failure(event["error"]["message"]))
        case {"type": "turn.completed", "usage": usage}:
            report.ended, report.failure = True, None
            report.total(input_tokens=usage["input_tokens"], output_tokens=usage["output_tokens"])


def _item(item: Event, report: Report) -> None:
    match item["type"]:
        case "agent_message":
            report.said(item["text"])
        case "reasoning":
            report.answered()
        case "command_execution":
            report.returned(item["aggregated_output"])
        case "file_change":
            for change in item["changes"]:
                report.called(change["kind"], {"path": change["path"]})
        case "mcp_tool_call" | "web_search":
            report.called(item.get("tool") or item["type"], item.get("arguments") or item)


def _failure(message: str) -> Failure:
    return failure_of(message, _status_in(message), _until_reset(message))


def _status_in(message: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", message)
    return int(found[1]) if found else None


def _until_reset(message: str) -> float | None:
    """It gives a local time, to the minute, with the date unless that is today."""
    found = re.search(r"again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", message)
    if not found:
        return None
    now = datetime.now()
    day = found[1] + found[2] if found[1] else f"{now:%b %d, %Y}"
    return datetime.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p").timestamp() + 60 - now.timestamp()
