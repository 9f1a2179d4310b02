"""From a command line to a batch in the queue, with errors that name the file, the entry and the field."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from treeyard.settings import Settings
from treeyard.submit import admit, confirm_repos
from treeyard_queue.client import Client
from treeyard_queue.contract import Contract
from treeyard_queue.errors import InvalidInput, TreeyardError
from treeyard_queue.formats import load_contracts, read_contracts
from treeyard_queue.limits import MAX_BATCH, MAX_PROMPT_CHARS
from treeyard_queue.model import first_problem
from treeyard_queue.task import Task


@dataclass(frozen=True)
class GivenContract:
    contract: Contract
    file: str | None = None
    number: int = 1

    def refusal(self, code: str, field: str, problem: str) -> InvalidInput:
        if self.file is None:
            return InvalidInput(code, f"{_flag(field)}: {problem}", field=field)
        message = f"{self.file}: entry {self.number}: {field}: {problem}"
        return InvalidInput(code, message, file=self.file, entry=self.number, field=field)


def gather(words: Sequence[str], files: Sequence[str], flags: Mapping[str, Any]) -> list[GivenContract]:
    """One contract from a prompt, or all that the files hold. A flag that was given wins over a file."""
    fields = {name: value for name, value in flags.items() if value is not None}
    if "labels" in fields:
        fields["labels"] = dict(map(_label, fields["labels"]))
    if bool(words) == bool(files):
        raise InvalidInput("bad_usage", "Give either a prompt, or contract files with -f.")
    if len(words) > 1:
        hint = "Put the prompt in quotes, and each glob too, as in --allow 'src/**'."
        raise InvalidInput("bad_usage", f"One prompt is expected, but {words[1][:80]!r} follows it. {hint}")
    if words:
        prompt = read_text("invalid_contract", "prompt") if words[0] == "-" else words[0]
        return [GivenContract(_from_flags({"prompt": prompt, **fields}))]
    entries: list[GivenContract] = []
    for file in dict.fromkeys(files):
        entries += _read(file)
        if len(entries) > MAX_BATCH:
            raise InvalidInput("too_large", f"A batch holds at most {MAX_BATCH:,} contracts. Split it.")
    if "id" in fields and len(entries) > 1:
        raise InvalidInput("bad_usage", f"--id names one task, but the files hold {len(entries)} contracts.")
    return [_overlaid(entry, fields) for entry in entries] if fields else entries


def _flag(field: str) -> str:
    name = field.partition(".")[0]
    return {"prompt": "PROMPT", "labels": "--label"}.get(name, f"--{name.replace('_', '-')}")


def _label(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals or not key.strip():
        raise InvalidInput("bad_usage", f"--label: write {pair[:80]!r} as KEY=VALUE")
    return key.strip(), value


def read_text(code: str, what: str) -> str:
    """Standard input, as far as shows whether it is too long. `code` and `what` are for the error."""
    try:
        return sys.stdin.buffer.read(4 * MAX_PROMPT_CHARS + 4).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(code, f"The {what} on standard input is not UTF-8 text.") from error


def _read(file: str) -> list[GivenContract]:
    name = "standard input" if file == "-" else file
    try:
        found = load_contracts(sys.stdin.buffer, name) if file == "-" else read_contracts(Path(file))
    except InvalidInput as error:
        error.details["file"] = name
        raise
    return [GivenContract(contract, name, number) for number, contract in enumerate(found, 1)]


def _from_flags(fields: dict[str, Any]) -> Contract:
    try:
        return Contract.model_validate(fields)
    except ValidationError as error:
        field, problem = first_problem(error)
        raise InvalidInput("invalid_contract", f"{_flag(field)}: {problem}", field=field) from error


def _overlaid(entry: GivenContract, fields: dict[str, Any]) -> GivenContract:
    labels = entry.contract.labels | fields.get("labels", {})
    return replace(entry, contract=_from_flags(entry.contract.model_dump() | fields | {"labels": labels}))


def submit(entries: list[GivenContract], settings: Settings, client: Client) -> list[Task]:
    try:
        admitted = admit([entry.contract for entry in entries], settings)
        confirm_repos(admitted["contracts"], settings, client.store)
        tasks = client.enqueue_many(**admitted)
    except TreeyardError as error:
        if "entry" not in error.details:
            raise
        number, field = error.details["entry"], error.details["field"]
        problem = error.message.removeprefix(f"entry {number}: {field}: ")
        raise entries[number - 1].refusal(error.code, field, problem) from error
    return list({task.id: task for task in tasks}.values())
