"""Reading contracts from TOML, YAML, JSON, JSON Lines and Markdown."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import yaml
from pydantic import ValidationError

from treeyard_queue.bounded_toml import parse_toml
from treeyard_queue.contract import Contract
from treeyard_queue.errors import InvalidInput
from treeyard_queue.limits import MAX_BATCH, MAX_BATCH_BYTES, MAX_NESTING
from treeyard_queue.markdown import looks_like_markdown, parse_markdown
from treeyard_queue.model import first_problem, syntax_problem

MAX_VALUES = 50 * MAX_BATCH


class _TooLarge(Exception):
    pass


def read_contracts(path: Path) -> list[Contract]:
    try:
        with path.open("rb") as file:
            return load_contracts(file, str(path))
    except OSError as error:
        raise InvalidInput("invalid_contract", f"Cannot read {path}: {error.strerror}.") from error


def load_contracts(file: BinaryIO, name: str) -> list[Contract]:
    """The ending of `name` gives the format. Without a known one, the first line that says anything does."""
    content = file.read(MAX_BATCH_BYTES + 1)
    if len(content) > MAX_BATCH_BYTES:
        raise InvalidInput("too_large", f"{name} is larger than 64 MiB. Split it.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput("invalid_contract", f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    label, parse = _PARSERS.get(Path(name).suffix.lower()) or _PARSERS[_guess(text)]
    try:
        documents = parse(text)
    except _TooLarge:
        message = f"{name} is larger than 64 MiB once its aliases are written out. Split it."
        raise InvalidInput("too_large", message) from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InvalidInput(
            "invalid_contract", f"{name} is not valid {label}: {syntax_problem(error, text)}"
        ) from error
    return parse_contracts([entry for document in documents for entry in _entries(document)], name)


def parse_contracts(entries: list[Any], name: str) -> list[Contract]:
    """Contracts from plain data. An error names the entry, counted from 1, and the field."""
    if not entries:
        raise InvalidInput("invalid_contract", f"{name} holds no contract.")
    if len(entries) > MAX_BATCH:
        raise InvalidInput("too_large", f"{name} holds more than {MAX_BATCH:,} contracts. Split it.")
    contracts = []
    for number, entry in enumerate(entries, 1):
        try:
            contracts.append(Contract.model_validate(entry))
        except ValidationError as error:
            field, problem = first_problem(error)
            problem = f"{field}: {problem}" if field else "a contract is a table with at least a prompt"
            message = f"{name}: entry {number}: {problem}"
            raise InvalidInput("invalid_contract", message, entry=number, field=field) from error
    return contracts


def _entries(document: Any) -> list[Any]:
    if isinstance(document, dict) and [str(key).strip().lower() for key in document] == ["contracts"]:
        (document,) = document.values()
    return document if isinstance(document, list) else [document] if document else []


def _guess(text: str) -> str:
    if looks_like_markdown(text):
        return ".md"
    first = re.search(r"^[ \t]*([^\s#].*)", text, re.MULTILINE)
    line = first[1] if first else ""
    if re.match(r"""\[\[\s*["']?\w|["']?[\w.-]+["']?\s*=""", line):
        return ".toml"
    return ".json" if line.startswith(("{", "[")) else ".yaml"


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        seen: set[Any] = set()
        twice = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f"the key {twice!r} is given twice")
    return table


def _json(text: str) -> list[Any]:
    """One document, or one after another as in JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    documents, position = [], 0
    while start := _NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


class _Loader(yaml.CSafeLoader):
    """Reads `no`, `1.10`, `007` and `2026-01-31` as the text that was typed, and refuses a repeated key."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML takes a tag such as `!!bool` on trust, and fails in any way on a value that does not fit it."""
        kind = node.tag.rpartition(":")[2]
        try:
            # A number in base 60 takes time by the square of its length.
            if kind in ("int", "float") and len(node.value) > 100:
                raise ValueError
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
            problem = f"the value is not a !!{kind}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if isinstance(node, yaml.MappingNode):
            _unique([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"(~|null|Null|NULL|)$",
    "bool": r"(true|True|TRUE|false|False|FALSE)$",
    "int": r"-?(0|[1-9][0-9]{0,17})$",
    "merge": r"<<$",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), None)


def _yaml(text: str) -> list[Any]:
    # A few aliases can stand for billions of values, or for gigabytes of text.
    anchored: dict[str | None, tuple[int, int]] = {}
    open_at: list[tuple[str | None, int, int]] = []
    values = size = 0
    for event in yaml.parse(text, _Loader):
        adds = (1, 0)
        if isinstance(event, yaml.ScalarEvent):
            adds = anchored[event.anchor] = (1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in open_at):
                raise ValueError(f"the alias *{event.anchor} is inside the value that it stands for")
            adds = anchored.get(event.anchor, adds)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values, size))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before = open_at.pop()
            anchored[anchor] = (values - values_before, size - size_before)
        values, size = values + adds[0], size + adds[1]
        if len(open_at) > MAX_NESTING or values > MAX_VALUES:
            raise ValueError(f"it nests deeper than {MAX_NESTING} levels, or has over {MAX_VALUES:,} values")
        if size > MAX_BATCH_BYTES:
            raise _TooLarge
    return list(yaml.load_all(text, _Loader))


def _toml(text: str) -> list[Any]:
    return [parse_toml(text)]


def _markdown(text: str) -> list[Any]:
    return [parse_markdown(text, {"---": _yaml, "+++": _toml})]


_NOT_BLANK = re.compile(r"\S")
_PARSERS: dict[str, tuple[str, Callable[[str], list[Any]]]] = {
    ".toml": ("TOML", _toml),
    ".yaml": ("YAML", _yaml),
    ".yml": ("YAML", _yaml),
    ".json": ("JSON", _json),
    ".jsonl": ("JSON Lines", _json),
    ".ndjson": ("JSON Lines", _json),
    ".md": ("Markdown", _markdown),
    ".markdown": ("Markdown", _markdown),
}
