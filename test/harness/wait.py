"""Polling for a condition, which is how every test waits."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, since it is only spent when something is wrong.
TIMEOUT = 30.0


def wait_until(
    condition: Callable[[], T | None],
    what: str = "a condition",
    timeout: float = TIMEOUT,
    explain: Callable[[], str] = lambda: "",
) -> T:
    """Return the first true result of condition(); on time-out, fail with explain()."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}\n{explain()}".rstrip())
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
