"""Claude Code."""

import json
import re
import sys
import time
from collections.abc import Mapping

from treeyard.agents.failures import OUT_OF_BUDGET, PATIENCE, failure_of
from treeyard.agents.kinds import claude_permissions as permissions
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.relay import Relay
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings
from treeyard_queue.limits import MAX_ANSWER_CHARS

PACKAGE = "@anthropic-ai/claude-code"
BILL_PROMPT = "/cost"
_KEYS = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
_BASE_URL, _HEADERS = "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"
_CLOUD = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)")
_ANTHROPIC = "https://api.anthropic.com"
_UNATTENDED = (
    *("-p", "--output-format=stream-json", "--verbose"),
    # These count where permissions are not skipped: as root, or if the repo's settings forbid it.
    "--allowedTools=Bash,Read,Edit,Write,NotebookEdit,Skill,WebFetch,WebSearch",
    # Work done in a second worktree would not be collected.
    "--disallowedTools=EnterWorktree",
)
# CLAUDE.md, rules and skills come only together with the repo's settings, hooks and MCP servers.
_OVERRIDES = {
    "disableAllHooks": True,
    "apiKeyHelper": "",
    "otelHeadersHelper": "",
    "sandbox": {"enabled": False},
    # Before each fetch it would ask Anthropic about the host, which the sandbox may not be able to do.
    "skipWebFetchPreflight": True,
}
_WITH_THE_REPOS = (
    "--setting-sources=user,project",
    f"--settings={json.dumps(_OVERRIDES)}",
    "--strict-mcp-config",
)
# With this, no settings file can change the provider, its address, the proxy or the key.
_FIXED_PROVIDER = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "3",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
}
# Its stream tells the cost only at the end, which a run that is killed never reaches. Its telemetry tells
# that of each reply.
_METERING = {
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "OTEL_LOGS_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
    "OTEL_LOGS_EXPORT_INTERVAL": "50",
}
_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_STATUS = {"authentication_failed": 401, "billing_error": 402, "rate_limit": 429, "server_error": 500}


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    return Needs(
        _KEYS,
        (_BASE_URL, _HEADERS, "ANTHROPIC_MODEL"),
        "Set ANTHROPIC_API_KEY, or for a subscription run `claude setup-token` and set "
        "CLAUDE_CODE_OAUTH_TOKEN to what it prints.",
    )


def behind(relay: Relay, agent: AgentSettings, env: Mapping[str, str]) -> dict[str, str]:
    env = dict(env)
    if not (keys := {name: env[name] for name in _KEYS if name in env}):
        return env
    # A cloud's endpoint is not the relay's, and needs the operator's headers.
    on_a_cloud = any(_CLOUD.fullmatch(name) for name in env)
    lines = (line.partition(":") for line in ("" if on_a_cloud else env.pop(_HEADERS, "")).splitlines())
    headers = {name.strip(): value.strip() for name, colon, value in lines if colon}
    env[_BASE_URL] = relay.route(env.get(_BASE_URL, _ANTHROPIC), keys.values(), headers)
    return env | {name: relay.placeholder(key) for name, key in keys.items()}


def launch(agent: AgentSettings, terms: Terms) -> Launch:
    # The operator's would take the place of our overrides, and the repo's hooks would run.
    own_settings = any(word.partition("=")[0] == "--settings" for word in agent.args)
    arguments = (
        *_UNATTENDED,
        *_permissions(as_root=terms.as_root),
        *(("--setting-sources=user",) if own_settings else _WITH_THE_REPOS),
        *option("--model", agent.model),
        *option("--resume", terms.conversation),
        *option("--max-budget-usd", terms.budget),
        *agent.args,
    )
    env = _DEFAULTS | ({} if own_settings else _FIXED_PROVIDER)
    if not any(name.startswith("OTEL_") for name in terms.env):
        env |= _METERING | {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": terms.inbox()}
    return Launch(arguments, env)


def _permissions(*, as_root: bool) -> tuple[str, ...]:
    if not as_root:
        return "--permission-mode=bypassPermissions", "--permission-prompts=none"
    server = {"command": sys.executable, "args": ["-I", "-S", permissions.__file__]}
    return (
        f"--mcp-config={json.dumps({'mcpServers': {permissions.SERVER: server}})}",
        f"--permission-prompt-tool=mcp__{permissions.SERVER}__{permissions.TOOL}",
        "--permission-mode=acceptEdits",
    )


def read(event: Event, report: Report) -> None:
    match event:
        case {"type": "system", "subtype": "init"}:
            report.began(event["session_id"], event.get("model"))
        case {"type": "system", "subtype": "api_retry"}:
            wait, status = event["retry_delay_ms"] / 1000, event["error_status"]
            report.hopeless = wait > PATIENCE
            message = f"The provider answered {status}." if status else "The provider did not answer."
            report.failed(failure_of(message, status or 503, wait if report.hopeless else None))
        case {"type": "assistant", "error": str(error)}:
            limit = (event.get("api_error_params") or {}).get("rate_limit_info") or {}
            wait = limit["resetsAt"] - time.time() if "resetsAt" in limit else None
            status = event.get("api_error_status")
            # It calls a 403 a failure to authenticate, though that may be about this request alone.
            status = status if status == 403 else _STATUS.get(error) or status
            report.failed(failure_of(_text(event["message"]["content"]), status, wait))
        case {"type": "assistant"}:
            for block in event["message"]["content"]:
                if block["type"] == "text":
                    report.said(block["text"])
                elif block["type"] == "tool_use":
                    report.called(block["name"], block["input"])
        case {"type": "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                if block["type"] == "tool_result":
                    report.returned(_text(block["content"]))
        case {"type": "result"}:
            _result(event, report)
        case {"resourceLogs": list(resources)}:
            for scope in (scope for resource in resources for scope in resource["scopeLogs"]):
                for record in scope["logRecords"]:
                    _meter(record, report)


def _meter(record: Event, report: Report) -> None:
    if record["body"] != {"stringValue": "claude_code.api_request"}:
        return
    facts = {each["key"]: next(iter(each["value"].values()), 0) for each in record["attributes"]}
    inputs = ("input_tokens", "cache_read_tokens", "cache_creation_tokens")
    report.meter(
        cost_usd=float(facts["cost_usd"]),
        input_tokens=sum(int(facts.get(name, 0)) for name in inputs),
        output_tokens=int(facts["output_tokens"]),
    )


def _result(event: Event, report: Report) -> None:
    report.ended = True
    # `subtype` says "success" even after a failed request.
    if not event["is_error"]:
        report.failure = None
        if not report.last_message and isinstance(said := event.get("result"), str):
            report.last_message = said[:MAX_ANSWER_CHARS]
    elif event["subtype"] == "error_max_budget_usd":
        report.failed(OUT_OF_BUDGET)
    elif event.get("terminal_reason") != "api_error" or not report.failure:
        message = event.get("result") or " ".join(event.get("errors", ())) or event["subtype"]
        report.failed(failure_of(message, event.get("api_error_status")))
    if models := event["modelUsage"].values():
        report.total(
            cost_usd=event["total_cost_usd"],
            input_tokens=sum(model.get(key, 0) for model in models for key in _INPUT),
            output_tokens=sum(model["outputTokens"] for model in models),
        )


def _text(content: str | list[Event]) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
