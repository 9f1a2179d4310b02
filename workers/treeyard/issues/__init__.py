"""Labelled issues become tasks, and each gets one comment that follows its task."""

from treeyard.forges.faults import ForgeFault
from treeyard.forges.poll import Poll
from treeyard.issues.intake import Intake
from treeyard.issues.updates import Updates
from treeyard_queue import TreeyardError


class Issues:
    def __init__(self) -> None:
        self._intake, self._updates = Intake(), Updates()

    def look(self, poll: Poll) -> None:
        try:
            self._intake.look(poll)
        except TreeyardError as error:
            # A full queue, or one issue that cannot be read, must not keep outcomes from being told.
            if type(error) is not ForgeFault:
                self._updates.look(poll)
            raise
        self._updates.look(poll)
