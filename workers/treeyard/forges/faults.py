"""How a request to a forge fails. No task is to blame for any of these, so each is a wait."""

from treeyard.base.faults import MustWait


class ForgeFault(MustWait):
    """As it is, it concerns every request: `forge_unreachable`, `forge_limited` or `forge_denied`."""


class Refused(ForgeFault):
    """The forge is well and knows the token, but will not do this one thing. Other requests may go on."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__("forge_refused", message, 60)
        self.status = status


class Gone(Refused):
    """The repo is there, and what was asked for is not."""


def unreachable(message: str, seconds: float = 10) -> ForgeFault:
    return ForgeFault("forge_unreachable", message, seconds)


def limited(server: str, seconds: float) -> ForgeFault:
    return ForgeFault(
        "forge_limited",
        f"{server} limits the token's requests. Treeyard waits for as long as it asks.",
        seconds,
    )


def denied(problem: str, variable: str) -> ForgeFault:
    fix = f"Put a good token in {variable}, then run `treeyard down` and `treeyard up`."
    return ForgeFault("forge_denied", f"{problem} {fix}", 60)
