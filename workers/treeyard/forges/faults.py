"""How a request to a forge fails. No task is to blame for any of these, so each is a wait."""

from treeyard.base.faults import MustWait


class ForgeFault(MustWait):
    """As it is, it concerns every request: `forge_unreachable`, `forge_limited` or `forge_denied`."""


class Refused(ForgeFault):
    """The forge is well, but will not do this one thing. Other requests may go on."""

    def __init__(self, status: int, message: str, seconds: float) -> None:
        super().__init__("forge_refused", message, seconds)
        self.status = status


class Gone(Refused):
    """The repo is there, and what was asked for is not."""
