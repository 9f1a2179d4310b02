"""opencode."""

import json
import re
from collections.abc import Mapping

from treeyard.agents.failures import PATIENCE, Failure, failure_of
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "opencode-ai"
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_KEYS = {
    "opencode": ("OPENCODE_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "xai": ("XAI_API_KEY",),
}
_ENDPOINTS = {"anthropic": ("ANTHROPIC_BASE_URL",), "openai": ("OPENAI_BASE_URL",)}
_MOST_RETRIES = 3

# Its own stream says nothing of what subagents spend, that it is waiting out a limit, or that it is done.
_PLUGIN = """\
let main;
export const Treeyard = async () => ({
  event: async ({ event }) => {
    const { status, part, sessionID } = event.properties ?? {};
    const tell = (news) => process.stdout.write(JSON.stringify(news) + "\\n");
    main ??= part?.sessionID;
    if (status?.type === "retry") tell({ ...status, wait: (status.next - Date.now()) / 1000 });
    if (status?.type === "idle" && sessionID === main) tell(status);
    if (part?.type === "step-finish" && part.sessionID !== main) tell({ type: "subagent_step", part });
  },
});
"""
_FILES = {
    ".config/opencode/plugin/treeyard.js": _PLUGIN,
    # Without these two it downloads a library that the plugin does not use, and waits for it.
    ".config/opencode/node_modules/.keep": "",
    ".config/opencode/package-lock.json": '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}',
}


def _provider(agent: AgentSettings, environ: Mapping[str, str]) -> str | None:
    """The model's provider, or with no model, the first whose key is set."""
    configured = re.search(r'"model"\s*:\s*"([^"]+)"', environ.get(_CONFIG, ""))
    if model := agent.model or (configured and configured[1]):
        return model.partition("/")[0]
    return next((name for name, keys in _KEYS.items() if any(map(environ.get, keys))), None)


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    provider = _provider(agent, environ)
    named = tuple(re.findall(r"\{env:(\w+)\}", environ.get(_CONFIG, "")))
    usual = _KEYS.get(provider, ()) if provider else tuple(keys[0] for keys in _KEYS.values())
    others = (_CONFIG, "OPENCODE_DISABLE_MODELS_FETCH", *named, *usual, *_ENDPOINTS.get(provider or "", ()))
    keys = () if '"apiKey"' in environ.get(_CONFIG, "") else usual
    advice = (
        f"Set {' or '.join(keys)}." if keys else "Set the provider's key, and name it in the agent's env."
    )
    return Needs(keys, others, advice)


def launch(agent: AgentSettings, terms: Terms) -> Launch:
    arguments = (
        *("run", "--format=json", "--auto", "--title=Treeyard"),
        *option("--model", agent.model),
        *option("--session", terms.conversation),
        *agent.args,
    )
    config: dict[str, object] = {"autoupdate": False, "share": "disabled", "snapshot": False}
    # Left to choose, it may send the code to a free hosted model that nobody asked for.
    provider = _provider(agent, terms.env)
    config |= {"enabled_providers": [provider]} if provider else {"disabled_providers": ["opencode"]}
    return Launch(arguments, files={**_FILES, ".config/opencode/opencode.json": json.dumps(config)})


def read(event: Event, report: Report) -> None:
    if "sessionID" in event:
        report.began(event["sessionID"])
    match event:
        case {"type": "step_start"}:
            report.answered()
            report.ended, report.may_go_on = False, True
        case {"type": "idle"}:
            report.may_go_on = False
        case {"type": "text", "part": {"text": text}}:
            report.said(text)
        case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
            report.called(tool, state["input"])
            report.returned(state.get("output") or state.get("error", ""))
        case {"type": "step_finish", "part": part}:
            report.ended = part["reason"] not in ("tool-calls", "unknown")
            _spend(part, report)
        case {"type": "subagent_step", "part": part}:
            _spend(part, report)
        case {"type": "retry", "message": str(message), "wait": wait}:
            report.hopeless = wait > PATIENCE or event["attempt"] > _MOST_RETRIES
            report.failed(failure_of(message, 503, wait if wait > PATIENCE else None))
        case {"type": "error", "error": {"name": "ProviderAuthError", "data": {"message": str(message)}}}:
            report.failed(Failure("bad_credentials", message))
        case {"type": "error", "error": {"name": "UnknownError", "data": data}} if not report.worked:
            report.failed(failure_of(f"{data['message']} Is the model one that `opencode models` lists?"))
        case {"type": "error", "error": error}:
            data = error.get("data", {})
            report.failed(failure_of(data.get("message", error["name"]), data.get("statusCode")))


def _spend(step: Event, report: Report) -> None:
    tokens = step["tokens"]
    report.spend(
        input_tokens=tokens["input"] + sum(tokens["cache"].values()),
        output_tokens=tokens["output"] + tokens["reasoning"],
    )
    if step["cost"]:
        report.spend(cost_usd=step["cost"])
    elif tokens["input"] or tokens["output"]:
        report.unpriced = True
