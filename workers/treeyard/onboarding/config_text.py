"""The text of a first config."""

import json
import re
from collections.abc import Sequence

from treeyard.onboarding.origin import Origin
from treeyard.onboarding.recipes.project import Recipe
from treeyard.onboarding.sizing import Capacity
from treeyard.settings import AgentSettings

_NO_AGENT = """\
# No agent was found on PATH. Install one and name its kind, or make any program an agent.
# [agents.claude]
# kind = "claude"  # or "codex", "gemini", "opencode"

# [agents.script]
# command = 'sh "$TREEYARD_PROMPT_FILE"'"""
_LOCAL = "  # changes land in this repo; give a remote's address to have them pushed there"
_LAND_HERE = '# land = "approve"  # hold every change for a person; "branch" publishes a branch instead'
_LAND_BY_PULL = 'land = "pr"  # each change becomes a pull request'


def config_text(
    name: str,
    url: str,
    branch: str,
    recipe: Recipe,
    agents: Sequence[AgentSettings],
    machine: Capacity,
    origin: Origin | None = None,
    commit: Sequence[str] = (),
) -> str:
    """With the `url` of `origin`, changes go there as pull requests."""
    on_forge = origin is not None and url == origin.url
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
        f"url = {_string(url)}" + _LOCAL * (not on_forge),
        f"branch = {_string(branch)}  # where tasks land",
        "# Installs dependencies, once for each set of lockfiles.",
        f"setup = {_string(setup)}" if (setup := recipe.setup_command) else '# setup = "./install.sh"',
        *([f"warm = {_string(recipe.warm)}  # so that no task builds from nothing"] if recipe.warm else []),
        "# A change to these waits for `treeyard approve`, since they define the gates.",
        f"review = {_array(recipe.review)}",
        f"sweep_parallel = {machine.sweep_parallel}  # gate runs at once while landing",
        _LAND_BY_PULL if on_forge else _LAND_HERE,
        '# protected = ["deploy/**"]  # no task may change these',
        "",
        "# Each must pass, in this order, before a change lands.",
        f"[{repo}.gates]",
        *(_gate(gate, command, gate in recipe.staged) for gate, command in recipe.gates.items()),
        *([] if recipe.gates else ["# None was found, so changes land unchecked.", '# test = "make test"']),
        *(f"# Left out: {_escaped(line)[1:-1]}" for line in recipe.left_out),
        "",
        *([f"[{repo}.commit]", *commit, ""] if commit else []),
        *(_forge_table(repo, origin, on_forge) if origin else []),
    ]
    # With one agent, no contract need name it.
    for number, agent in enumerate(agents):
        fields = agent.model_dump(exclude_defaults=True, mode="json")
        table = [f"[agents.{agent.kind}]", *(f"{key} = {json.dumps(value)}" for key, value in fields.items())]
        lines += [*(f"# {line}" if number else line for line in table), ""]
    return "\n".join(lines if agents else [*lines, _NO_AGENT, ""])


def _forge_table(repo: str, origin: Origin, on_forge: bool) -> list[str]:
    keys = [
        f"[{repo}.forge]",
        f'kind = "{origin.forge.kind}"',
        f'token_env = "{origin.forge.token_variable}"',
    ]
    more = [
        "# merge = true  # ask the forge to merge once its rules are met",
        '# issue_label = "treeyard"  # issues given this label become tasks',
        "",
    ]
    if on_forge:
        return [*keys, *more]
    how = f'# To open pull requests there, set url = {_escaped(origin.url)} and land = "pr" above, and add:'
    return [f"# {origin}.", how, *(f"# {key}" for key in keys), *more]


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
