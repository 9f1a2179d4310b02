"""Getting a task's files from the host that has its workspace, by way of Redis."""

import secrets
import time

from treeyard_queue import keys
from treeyard_queue.bundles import Bundle, read_bundle, stage
from treeyard_queue.errors import TreeyardError
from treeyard_queue.limits import STAGING
from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.task import Record

PATIENCE = 60
"""Seconds to wait for the host, whose maintenance worker may be in the middle of a duty."""


class Answer(Record):
    warnings: list[str] = []
    refusal: str | None = None


def ask_for_work(store: Store, task_id: str) -> tuple[Bundle, list[str]]:
    """The bundle, and what the host has to say of it. Raises `other_host` with the cause if it sends none."""
    name = secrets.token_hex(12)
    if not store.send(request("ask_for_work", once=True, id=task_id, bundle=name)):
        raise TreeyardError("other_host", "it has no maintenance worker running")
    deadline = time.monotonic() + PATIENCE
    try:
        while not (text := store.command("GET", _answer_key(name))):
            if time.monotonic() > deadline:
                raise TreeyardError("other_host", f"it did not answer within {PATIENCE} seconds")
            time.sleep(0.1)
        answer = Answer.model_validate_json(text)
        if answer.refusal or not (bundle := read_bundle(store, name)):
            raise TreeyardError("other_host", answer.refusal or "Redis lost what it sent")
        return bundle, answer.warnings
    finally:
        store.command("UNLINK", keys.bundle(name), _answer_key(name))


def send_work(store: Store, name: str, bundle: Bundle, warnings: list[str]) -> None:
    store.send(stage(name, bundle))
    _answer(store, name, Answer(warnings=warnings))


def refuse_work(store: Store, name: str, why: str) -> None:
    _answer(store, name, Answer(refusal=why))


def _answer(store: Store, name: str, answer: Answer) -> None:
    store.command("SET", _answer_key(name), answer.model_dump_json(), "EX", STAGING)


def _answer_key(name: str) -> str:
    return f"{keys.bundle(name)}:answer"
