"""Codex."""

import json
import re
from collections.abc import Mapping
from datetime import datetime

from treeyard.agents.failures import Failure, failure_of
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "@openai/codex"
_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.unbounded_connection_retries = false
"""


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    return Needs(
        () if "--oss" in agent.args else ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY"),
        ("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "CODEX_OSS_BASE_URL"),
        "Set OPENAI_API_KEY or CODEX_API_KEY, or for a ChatGPT Business or Enterprise plan, "
        "CODEX_ACCESS_TOKEN.",
    )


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
    return Launch(
        arguments, {"CODEX_API_KEY": key} if key else {}, {".codex/config.toml": endpoint + _CONFIG}
    )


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
