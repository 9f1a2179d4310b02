"""The text of a first config."""

import json
import re
from collections.abc import Sequence

from treeyard.onboarding.recipes.project import Recipe
from treeyard.onboarding.sizing import Capacity
from treeyard.settings import AgentSettings

_NO_AGENT = """\
# No agent was found on PATH. Install one and name its kind, or make any program an agent.
# [agents.claude]
# kind = "claude"  # or "codex", "gemini", "opencode"

# [agents.script]
# command = 'sh "$TREEYARD_PROMPT_FILE"'"""


def config_text(
    name: str, url: str, branch: str, recipe: Recipe, agents: Sequence[AgentSettings], machine: Capacity
) -> str:
    repo = f"repos.{_key(name)}"
    lines = [
        "# Treeyard's config. It is read from here, never from a task's branch. `treeyard doctor` checks it.",
        "",
        f"# Sized for {machine.cores} cores and {machine.memory / 1024**3:.0f} GiB of memory.",
        f"max_concurrent = {machine.workers}  # running tasks across the fleet; `treeyard limit` changes it live",
        f"workers = {machine.workers}  # task workers on this host",
        '# redis_url = "rediss://:password@host:6379/0"  # default: a private Redis, started on demand',
        "",
        f"[{repo}]",
        f"url = {_string(url)}  # changes land in this repo; give a remote's address to have them pushed there",
        f"branch = {_string(branch)}  # where tasks land",
        "# Installs dependencies, once for each set of lockfiles.",
        f"setup = {_string(setup)}" if (setup := recipe.setup_command) else '# setup = "./install.sh"',
        *([f"warm = {_string(recipe.warm)}  # so that no task builds from nothing"] if recipe.warm else []),
        "# A change to these waits for `treeyard approve`, since they define the gates.",
        f"review = {_array(recipe.review)}",
        f"sweep_parallel = {machine.sweep_parallel}  # gate runs at once while landing",
        '# land = "approve"  # hold every change for a person; "branch" publishes a branch instead',
        '# protected = ["deploy/**"]  # no task may change these',
        "",
        "# Each must pass, in this order, before a change lands.",
        f"[{repo}.gates]",
        *(_gate(gate, command, gate in recipe.staged) for gate, command in recipe.gates.items()),
        *([] if recipe.gates else ["# None was found, so changes land unchecked.", '# test = "make test"']),
        *(f"# Left out: {_escaped(line)[1:-1]}" for line in recipe.left_out),
        "",
    ]
    # With one agent, no contract need name it.
    for number, agent in enumerate(agents):
        fields = agent.model_dump(exclude_defaults=True, mode="json")
        table = [f"[agents.{agent.kind}]", *(f"{key} = {json.dumps(value)}" for key, value in fields.items())]
        lines += [*(f"# {line}" if number else line for line in table), ""]
    return "\n".join(lines if agents else [*lines, _NO_AGENT, ""])


def _gate(name: str, command: str, staged: bool) -> str:
    value = f"{{ command = {_string(command)}, staged = true }}" if staged else _string(command)
    return f"{_key(name)} = {value}"


def _string(text: str) -> str:
    """In the form that needs the fewest backslashes, since people edit these."""
    if text.replace("\n", "").isprintable():
        if "\n" in text and "'''" not in text:
            return f"'''\n{text}'''"
        if '"' in text and not {"'", "\n"} & set(text):
            return f"'{text}'"
    return _escaped(text)


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _escaped(name)


def _array(items: Sequence[str]) -> str:
    flat = f"[{', '.join(map(_string, items))}]"
    return flat if len(flat) < 100 else "[\n" + "".join(f"    {_string(item)},\n" for item in items) + "]"
