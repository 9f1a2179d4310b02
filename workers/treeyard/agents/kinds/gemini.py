"""Gemini CLI."""

import json
import re
from collections.abc import Mapping

from treeyard.agents.failures import PATIENCE, failure_of
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.relay import Relay
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "@google/gemini-cli"
BILL_PROMPT = ""
_VERTEX = "GOOGLE_GENAI_USE_VERTEXAI"
_RETRY = re.compile(r"(?:Attempt \d+ failed: )?(.{0,1000})\. Retrying after ([\d.]+)ms")
_NOT_AUTHENTICATED = 41
_BY_EXIT_STATUS = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504)} | {
    _NOT_AUTHENTICATED: 401
}


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    if environ.get(_VERTEX) == "true":
        others = (_VERTEX, "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
        return Needs(("GOOGLE_API_KEY",), (*others, "GEMINI_MODEL"), "Set GOOGLE_API_KEY for Vertex AI.")
    return Needs(
        ("GEMINI_API_KEY",),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL"),
        "Set GEMINI_API_KEY. Gemini CLI has no long-lived token for a Google account.",
    )


def behind(relay: Relay, agent: AgentSettings, env: Mapping[str, str]) -> dict[str, str]:
    key, base_url, usual = (
        ("GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com")
        if _VERTEX in env
        else ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
    )
    if key not in env:
        return dict(env)
    return {
        **env,
        key: relay.placeholder(env[key]),
        base_url: relay.route(env.get(base_url, usual), [env[key]]),
    }


def launch(agent: AgentSettings, terms: Terms) -> Launch:
    arguments = (
        *("--output-format=stream-json", "--approval-mode=yolo", "--skip-trust"),
        *option("--model", agent.model),
        *option("--resume", terms.conversation),
        *agent.args,
    )
    settings = {
        "security": {"auth": {"selectedType": "vertex-ai" if _VERTEX in terms.env else "gemini-api-key"}},
        "general": {"maxAttempts": 3, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    return Launch(
        arguments, files={".gemini/settings.json": json.dumps(settings)}, http_statuses=_BY_EXIT_STATUS
    )


def read(event: Event, report: Report) -> None:
    match event:
        case {"type": "init"}:
            report.began(event["session_id"], event.get("model"))
        case {"type": "message", "role": "assistant", "content": str(piece)}:
            report.saying(piece)
        case {"type": "tool_use"}:
            report.called(event["tool_name"], event["parameters"])
        case {"type": "tool_result"}:
            report.returned(event.get("output") or event.get("error", {}).get("message", ""))
        case {"line": line} if retry := _RETRY.match(line):
            if (wait := float(retry[2]) / 1000) > PATIENCE:
                report.hopeless = True
                report.failed(failure_of(retry[1], 429, wait))
        case {"line": line} if status := re.fullmatch(r"  status: (\d{3}),?", line):
            # Its exit status says the same, but is lost if it is slow to exit.
            report.http_status = int(status[1])
        case {"type": "error", "severity": "error"}:
            report.failed(failure_of(event["message"]))
        case {"type": "result"}:
            report.ended = True
            if event["status"] != "success" and (event.get("error") or not report.failure):
                message = event.get("error", {}).get("message", "Gemini CLI failed.")
                report.failed(failure_of(message, report.http_status))
            stats = event["stats"]
            report.spend(input_tokens=stats["input_tokens"], output_tokens=stats["output_tokens"])
