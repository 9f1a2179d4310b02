"""The keys of a gate that is the forge's CI. The docstrings are the config reference."""

from typing import Annotated

from pydantic import Field, field_validator

from treeyard_queue.model import OneOrMany, Written
from treeyard_queue.units import Timeout


class Checks(Written):
    checks: Annotated[tuple[str, ...], OneOrMany] = Field(min_length=1, max_length=200)
    """The names of the checks that must pass, as the forge shows them."""
    timeout: Timeout = 3600
    """How long CI may take to report them. After that the sweep is blocked, and no task is blamed."""
    retries: int = Field(0, ge=0, le=10)
    """Further runs of CI after a failure. A gate that then passes is counted as flaky."""

    @field_validator("checks")
    @classmethod
    def _named(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name and name.isprintable() and len(name) <= 255 for name in names):
            raise ValueError("a check's name is one line of up to 255 characters, and is not empty")
        return tuple(dict.fromkeys(names))


def names_checks(written: object) -> bool:
    """Whether a gate's table, as it was written, is one of these."""
    return isinstance(written, dict) and any(str(key).strip().lower() == "checks" for key in written)
