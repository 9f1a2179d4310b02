"""opencode."""

import json
from collections.abc import Mapping

from treeyard.agents.failures import PATIENCE, Failure, failure_of
from treeyard.agents.kinds.opencode_config import CONFIG, ENDPOINTS, VARIABLE, keys_of, provider_of, relayed
from treeyard.agents.kinds.protocol import Event, Launch, Needs, Terms, option
from treeyard.agents.providers import PROVIDERS
from treeyard.agents.relay import Relay
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

PACKAGE = "opencode-ai"
BILL_PROMPT = ""
_CATALOG = ("models.opencode.ai", "models.dev")
"""Where its versions find the list of models, with their prices."""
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


def needs(agent: AgentSettings, environ: Mapping[str, str]) -> Needs:
    provider, config = provider_of(agent, environ), environ.get(CONFIG, "")
    usual = keys_of(provider) if provider else tuple(each.keys[0] for each in PROVIDERS.values())
    endpoint = (ENDPOINTS[provider],) if provider in ENDPOINTS else ()
    others = (CONFIG, "OPENCODE_DISABLE_MODELS_FETCH", *VARIABLE.findall(config), *usual, *endpoint)
    keys = () if '"apiKey"' in config else usual
    advice = (
        f"Set {' or '.join(keys)}." if keys else "Set the provider's key, and name it in the agent's env."
    )
    return Needs(keys, others, advice)


def behind(relay: Relay, agent: AgentSettings, env: Mapping[str, str]) -> dict[str, str]:
    return relayed(relay, provider_of(agent, env), env)


def launch(agent: AgentSettings, terms: Terms) -> Launch:
    arguments = (
        *("run", "--format=json", "--auto", "--title=Treeyard"),
        *option("--model", agent.model),
        *option("--session", terms.conversation),
        *agent.args,
    )
    config: dict[str, object] = {"autoupdate": False, "share": "disabled", "snapshot": False}
    # Left to choose, it may send the code to a free hosted model that nobody asked for.
    provider = provider_of(agent, terms.env)
    config |= {"enabled_providers": [provider]} if provider else {"disabled_providers": ["opencode"]}
    files = {**_FILES, ".config/opencode/opencode.json": json.dumps(config)}
    return Launch(
        arguments,
        files=files,
        reports_each_reply=True,
        hosts=() if "OPENCODE_DISABLE_MODELS_FETCH" in terms.env else _CATALOG,
    )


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
    report.replies += 1
    report.spend(
        input_tokens=tokens["input"] + sum(tokens["cache"].values()),
        output_tokens=tokens["output"] + tokens["reasoning"],
    )
    if step["cost"]:
        report.spend(cost_usd=step["cost"])
    elif tokens["input"] or tokens["output"]:
        report.unpriced = True
