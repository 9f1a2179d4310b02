"""`treeyard purge`: removing what Treeyard keeps for one project on one host."""

from treeyard.purge.plan import Plan
from treeyard.purge.run import Purge

__all__ = ["Plan", "Purge"]
