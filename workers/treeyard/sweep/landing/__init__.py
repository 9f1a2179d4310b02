"""Ways of landing. To add one, write a class that follows `protocol.Landing`, and list it here."""

from collections.abc import Callable

from treeyard.sweep.landing.branch import BranchLanding
from treeyard.sweep.landing.protocol import Landing
from treeyard.sweep.landing.pull_request import PullRequestLanding
from treeyard.sweep.landing.target import TargetLanding
from treeyard.sweep.sweeper import Sweeper
from treeyard_queue.sweeps import Push

LANDINGS: dict[str, Callable[[Sweeper], Landing]] = {
    "auto": TargetLanding,
    "approve": TargetLanding,
    "branch": BranchLanding,
    "pr": PullRequestLanding,
}
"""By the value of a repo's `land`. `settings.RepoSettings.land` lists the same names."""


def land_of(push: Push) -> str:
    """The way of landing that made a recorded push. The config may have changed since."""
    return push.way or ("branch" if push.publishes else "auto")
