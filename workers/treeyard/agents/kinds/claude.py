"""Claude Code."""

import time
from collections.abc import Mapping

from treeyard.agents.failures import OUT_OF_BUDGET, PATIENCE, failure_of
from treeyard.agents.kinds.protocol import Event, Launch, Needs, option
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "@anthropic-ai/claude-code"
# Skipping permissions outright is refused to root, so each tool that would ask is allowed by name.
_UNATTENDED = (
    *("-p", "--output-format=stream-json", "--verbose"),
    *("--permission-mode=acceptEdits", "--permission-prompts=none"),
    "--allowedTools=Bash,Read,WebFetch,WebSearch",
    # Work done in a second worktree would not be collected.
    "--disallowedTools=EnterWorktree",
    "--setting-sources=user",
)
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "3",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_STATUS = {"authentication_failed": 401, "billing_error": 402, "rate_limit": 429, "server_error": 500}


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    return Needs(
        ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_MODEL"),
        "Set ANTHROPIC_API_KEY, or for a subscription run `claude setup-token` and set "
        "CLAUDE_CODE_OAUTH_TOKEN to what it prints.",
    )


def launch(
    agent: AgentSettings, env: Mapping[str, str], conversation: str | None, budget: float | None
) -> Launch:
    arguments = (
        *_UNATTENDED,
        *option("--model", agent.model),
        *option("--resume", conversation),
        *option("--max-budget-usd", budget),
        *agent.args,
    )
    return Launch(arguments, _DEFAULTS, bill_prompt="/cost")


def read(event: Event, report: Report) -> None:
    match event:
        case {"type": "system", "subtype": "init"}:
            report.began(event["session_id"])
        case {"type": "system", "subtype": "api_retry"}:
            wait, status = event["retry_delay_ms"] / 1000, event["error_status"]
            report.hopeless = wait > PATIENCE
            message = f"The provider answered {status}." if status else "The provider did not answer."
            report.failed(failure_of(message, status or 503, wait if report.hopeless else None))
        case {"type": "assistant", "error": str(error)}:
            limit = (event.get("api_error_params") or {}).get("rate_limit_info") or {}
            wait = limit["resetsAt"] - time.time() if "resetsAt" in limit else None
            status = _STATUS.get(error) or event.get("api_error_status")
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


def _result(event: Event, report: Report) -> None:
    report.ended = True
    # `subtype` says "success" even after a failed request.
    if not event["is_error"]:
        report.failure = None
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
