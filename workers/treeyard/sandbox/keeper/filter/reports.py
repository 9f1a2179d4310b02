"""What the filter tells the worker. Each thing is said once, and before the command can notice it."""

import threading

from ..plan import Plan
from .rules import Refused

_MOST = {"refused": 20, "unreachable": 5, "reached": 200}


class Reports:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._said: dict[str, set[str]] = {word: set() for word in _MOST}
        self._lock = threading.Lock()

    def refused(self, refusal: Refused) -> None:
        self._say("refused", f"{refusal.host} {refusal.port} {refusal.why}")

    def unreachable(self, host: str, port: int, why: str) -> None:
        self._say("unreachable", f"{host} {port} {ascii(why)[1:-1][:300]}")

    def reached(self, host: str, port: int) -> None:
        self._say("reached", f"{host} {port}")

    def _say(self, word: str, detail: str) -> None:
        with self._lock:
            if detail not in (said := self._said[word]) and len(said) < _MOST[word]:
                said.add(detail)
                self._plan.report(word, detail)
