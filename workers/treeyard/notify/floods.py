"""When failures with one cause are sent: the first few at once, the rest together and ever less often."""

from pydantic import BaseModel

_SENT_ALONE = 3
_FIRST_WAIT, _LONGEST_WAIT = 10, 900
_CALM = 300
"""Seconds past its wait, with no failure, after which a cause is new again."""


class Flood(BaseModel):
    messages: int = 0
    next_at: float = 0
    after: str | None = None
    """While failures are held back, the cursor before the first of them. They stay among the events."""
    through: str | None = None
    """The cursor at which the message that is being tried ends, so that each try has the same tasks."""

    @property
    def holds_back(self) -> bool:
        return self.messages >= _SENT_ALONE

    def note_message(self, now: float) -> None:
        self.messages += 1
        beyond = min(self.messages - _SENT_ALONE, 10)
        self.next_at = now + (min(_FIRST_WAIT * 3**beyond, _LONGEST_WAIT) if self.holds_back else 0)

    def is_over(self, now: float) -> bool:
        return self.after is None and now > self.next_at + _CALM
