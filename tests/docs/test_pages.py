"""What the docs show must be what the product takes."""

import io
import itertools
import json
import re
import shlex
import tomllib

import pytest
import typer
import yaml

from scripts import reference
from tests.docs.pages import PAGES, README, ROOT, blocks, prose
from treeyard.cli.app import root_command
from treeyard.git.globs import Globs
from treeyard.personal.config import UserSettings
from treeyard.settings import Settings
from treeyard_queue import Contract
from treeyard_queue.formats import load_contracts

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_INVOCATION = re.compile(
    r"(?:^|&& |\| |\$\(|^docker compose exec \w+ )(?:\w+=\S+ )*(?:\S*bin/)?treeyard( .*)?$"
)


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_matches_the_code(name):
    assert (ROOT / "docs" / name).read_text() == reference.PAGES[name](), "run `make docs`"


@pytest.mark.parametrize("block", blocks("toml", "yaml", "json", "jsonl"), ids=str)
def test_a_config_or_contract_is_accepted(block):
    if re.search(r"""\bprompt["']? *[:=]""", block.text):
        assert load_contracts(io.BytesIO(block.text.encode()), f"example.{block.language}")
    elif block.language != "toml":
        assert (yaml.safe_load if block.language == "yaml" else json.loads)(block.text)
    elif block.text.startswith("# workspace.toml"):
        UserSettings.model_validate(tomllib.loads(block.text))
    else:
        config = tomllib.loads(block.text)
        # An excerpt need not repeat the one table that a repo must have.
        for repo in config.get("repos", {}).values():
            repo.setdefault("gates", {})
        Settings.model_validate(config)


def parse(line):
    """Raise for bad usage, and run nothing."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = itertools.takewhile(lambda word: word[:1] not in tuple("|&;<>)"), lexer)
    args = [word for word in words if word not in ("-h", "--help", "--version", "--install-completion")]
    command, context = root_command(), None
    while True:
        context = command.make_context("treeyard", args, parent=context)
        if not hasattr(command, "commands") or not (rest := context._protected_args + context.args):
            return
        _, command, args = command.resolve_command(context, rest)


@pytest.mark.parametrize("line", ["lsit", "list --stat x", "workspace craete", "limit many", "show"])
def test_the_usage_check_can_fail(line):
    with pytest.raises(typer.TyperException):
        parse(line)


@each_page
def test_every_command_line_is_valid_usage(page):
    for block in blocks("sh", "console", pages=[page]):
        for line in block.text.replace("\\\n", " ").splitlines():
            if found := _INVOCATION.search(line.strip().removeprefix("$ ")):
                parse(found[1] or "")
    for mention in re.findall(r"`treeyard ([^`]+)`", prose(page)):
        try:
            parse(re.sub(r"\bN\b", "1", re.sub(r"[][]|\.\.\.", "", mention)))
        except typer.TyperException as error:
            # In a sentence, a command or an option may be named without its argument.
            assert re.match("Missing|Option .* requires", error.format_message()), mention  # noqa: PT017


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_and_make_targets_exist(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^)make ([a-z-]+)(?=`|$| +#| ARGS)", page.read_text(), re.MULTILINE)) <= set(
        targets
    )


def test_the_readme_links_every_page():
    others = [str(page.relative_to(ROOT)) for page in PAGES if page != README]
    assert [path for path in others if f"({path})" not in README.read_text()] == []


def test_the_contracts_page_has_every_field_and_its_globs_do_as_it_says():
    text = (ROOT / "docs/contracts.md").read_text()
    named = re.findall(
        r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", text.partition("## Formats")[0], re.M))
    )
    assert set(named) == Contract.model_fields.keys()
    rows = re.findall(r"^\| `(\S+)` \| (.*) \| (.*) \|$", text.partition("## Globs")[2], re.MULTILINE)
    assert rows
    for glob, covered, spared in rows:
        assert all(path in Globs([glob]) for path in re.findall(r"`(.*?)`", covered))
        assert not any(path in Globs([glob]) for path in re.findall(r"`(.*?)`", spared))
