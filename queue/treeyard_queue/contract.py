"""A contract: the work to do, and the rules that it is done under."""

import hashlib
import json
import re
import secrets
import time
import unicodedata
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from treeyard_queue.limits import MAX_PROMPT_CHARS
from treeyard_queue.model import OneOrMany, Written
from treeyard_queue.units import Timeout

_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_SUFFIX_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_MAX_LABEL_BYTES = 16 * 1024


def _task_id(value: str) -> str:
    # An id becomes part of a ref and the name of a folder.
    if not _ID.fullmatch(value) or ".." in value or value.endswith((".", ".lock")):
        raise ValueError(
            f"{value[:140]!r} is not an id: use up to 128 letters, digits, '.', '_' and '-', with no '..', "
            "no '.' or '-' first, and no '.' or '.lock' last"
        )
    return value


def checked_glob(value: str) -> str:
    if not value or len(value.encode()) > 1024 or ".." in value.split("/") or "\0" in value:
        raise ValueError(f"{value[:80]!r} is not a glob inside the repo")
    if re.search(r"\\[^\[\]{}*?!]|\\\*", value):
        raise ValueError(f"{value[:80]!r} has a backslash; separate folders with '/'")
    return value


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


TaskId = Annotated[str, BeforeValidator(_whole_number_as_text), AfterValidator(_task_id)]
Glob = Annotated[str, AfterValidator(checked_glob)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$")]


def one_line(text: str, width: int) -> str:
    """The first line that says anything, with no control characters, cut to `width`."""
    line = next((line for line in text[:4096].splitlines() if line.strip()), "")
    line = " ".join("".join(c if c.isprintable() else " " for c in line).split())
    return line if len(line) <= width else line[: width - 3].rstrip() + "..."


def slug_of(prompt: str) -> str:
    words = re.findall(
        r"[a-z0-9]+", unicodedata.normalize("NFKD", prompt[:200]).encode("ascii", "ignore").decode().lower()
    )
    return "-".join(words[:5])[:32].strip("-") or "task"


def default_id(prompt: str, seed: bytes | None = None, at: float | None = None) -> str:
    """The same `seed` and time give the same id."""
    suffix = "".join(
        _SUFFIX_LETTERS[byte % len(_SUFFIX_LETTERS)] for byte in (seed or secrets.token_bytes(8))[:8]
    )
    return f"{time.strftime('%Y%m%d', time.gmtime(at))}-{slug_of(prompt)}-{suffix}"


class Contract(Written):
    # Labels go back to the caller untouched, so spaces are stripped field by field.
    model_config = ConfigDict(str_strip_whitespace=False)

    prompt: str = Field(min_length=1, max_length=MAX_PROMPT_CHARS)
    """The work."""
    id: TaskId = ""
    """Also the idempotency key. Default: the date, a slug of the prompt and a random suffix."""
    title: str | None = Field(None, max_length=1000)
    """The commit's subject. Default: the prompt's first line."""
    repo: Name | None = None
    """A name from the config; optional where there is one."""
    agent: Name | None = None
    """A name from the config; optional where there is one."""
    allow: Annotated[list[Glob], OneOrMany] = Field([], max_length=1000)
    """Globs of the paths that it may change. Default: everything not protected."""
    after: Annotated[list[TaskId], OneOrMany] = Field([], max_length=10_000)
    """Ids that must land first."""
    priority: int = Field(0, ge=-1000, le=1000)
    """Higher goes first; ties go by enqueue order."""
    max_rounds: int = Field(3, ge=1, le=100)
    """Most turns that the agent gets to pass the gates."""
    timeout: Timeout = 3600.0
    """How long one round may take."""
    budget_usd: float | None = Field(None, gt=0)
    """Most that the agent may spend on it."""
    approve: bool = False
    """Hold it for a person before it lands."""
    fixes_target: bool = False
    """Its job is to mend a red target, so failures go to the agent even though the target has them too."""
    ask: bool = False
    """It is a question: the agent gets one round, nothing lands, and the task ends `done` with its `answer`."""
    labels: dict[str, JsonValue] = {}
    """The caller's own key-value pairs, returned untouched."""

    @model_validator(mode="before")
    @classmethod
    def _given(cls, data: Any) -> Any:
        """A key left empty means its default."""
        return (
            {key: value for key, value in data.items() if value is not None}
            if isinstance(data, dict)
            else data
        )

    @field_validator("prompt", "id", "title", "repo", "agent", "allow", "after", mode="before")
    @classmethod
    def _stripped(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [item.strip() if isinstance(item, str) else item for item in value]
        return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value

    @field_validator("labels")
    @classmethod
    def _small(cls, labels: dict[str, JsonValue]) -> dict[str, JsonValue]:
        # Encoding also refuses half a surrogate pair, which JSON can spell but no text can hold.
        if len(json.dumps(labels, ensure_ascii=False).encode()) > _MAX_LABEL_BYTES:
            raise ValueError("labels take more than 16 KiB")
        return labels

    def model_post_init(self, context: Any) -> None:
        # The id is made here, not at enqueue, so that sending this object again after an error is safe.
        if not self.id:
            object.__setattr__(self, "id", default_id(self.prompt))

    @property
    def subject(self) -> str:
        return one_line(self.title or "", 200) or one_line(self.prompt, 72) or self.id

    @property
    def rounds(self) -> int:
        return 1 if self.ask else self.max_rounds

    @classmethod
    def from_terms(cls, terms: str, **names: Any) -> "Contract":
        """What was accepted once is not judged again: the rules for new contracts may have changed since."""
        return cls.model_construct(**json.loads(terms), **names)

    def terms(self) -> tuple[str, str]:
        """The stored form and its digest. Defaults are left out, so spelling one out changes nothing."""
        given = self.model_dump(exclude_defaults=True, exclude={"id", "repo", "agent"})
        text = json.dumps(given, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
        return text, hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
