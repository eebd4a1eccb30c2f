"""Ctrl-C, which Python raises at any line, and drops if that line is a finalizer's."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


def repeat_dropped_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """For `sys.unraisablehook`."""
    if unraisable.exc_type is KeyboardInterrupt:
        again = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])  # once this hook has returned
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(unraisable)


def interrupt_only_in_pauses() -> Callable[[float], None]:
    """A `time.sleep` for a loop. From now on, Ctrl-C waits for it, so that each turn is finished."""
    pressed: SimpleQueue[int] = SimpleQueue()  # unlike an Event, safe to use from a signal handler
    signal.signal(signal.SIGINT, lambda number, _: pressed.put(number))

    def pause(seconds: float) -> None:
        with suppress(Empty):
            pressed.get(timeout=seconds)
            raise KeyboardInterrupt

    return pause
