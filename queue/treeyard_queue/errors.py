"""Errors that a user can act on. Each has a stable code and says what to do next."""

from typing import Any


class TreeyardError(Exception):
    """An action was refused. `details` holds what a program may want beside the message."""

    exit_status = 1

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def as_json(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, **self.details}}


class InvalidInput(TreeyardError):
    """Bad usage, config or contract."""

    exit_status = 2


class NotFound(TreeyardError):
    """No task has this id."""


class WaitTimeout(TreeyardError, TimeoutError):
    """The time given to `wait` ran out. The tasks go on."""


class RedisUnreachable(TreeyardError):
    """Redis did not answer, or refused us. The request may or may not have taken effect."""

    exit_status = 3


class LeaseLost(TreeyardError):
    """The caller's fencing token is stale, so nothing was recorded."""
