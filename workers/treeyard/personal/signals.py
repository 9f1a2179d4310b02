"""Ctrl-C, `kill` and a closed terminal, while something is half done."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


def interrupt() -> NoReturn:
    raise KeyboardInterrupt


@contextmanager
def when_told_to_stop(react: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can hear signals. One that is ignored, as under `nohup`, stays so."""
    hears = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if hears else ()
    before = {
        number: signal.signal(number, lambda *_: react())
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
