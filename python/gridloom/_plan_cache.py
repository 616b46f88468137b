"""A bounded store of idle plans, for callers that come from any thread and hold no plan."""

import os
import threading
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from . import FFT

Key = TypeVar("Key")


class SizedPlan(NamedTuple):
    """A plan with the bytes that it holds."""

    fft: FFT
    bytes: int


class PlanCache(Generic[Key]):
    """Keeps the plans that were used last, up to a number of plans and of bytes.

    A plan leaves the cache while it runs, so threads with the same key each get their own.
    """

    def __init__(self, make: Callable[[Key], SizedPlan], most_plans: int, most_bytes: int) -> None:
        self.make, self.most_plans, self.most_bytes = make, most_plans, most_bytes
        self.idle: list[tuple[Key, SizedPlan]] = []
        # The locks are reentrant, since a signal's handler may want a plan too.
        self.idle_lock, self.planning_lock = threading.RLock(), threading.RLock()
        # A fork waits for both, or else the child could inherit them, or the planner's own, locked.
        for lock in (self.idle_lock, self.planning_lock):
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def take(self, key: Key) -> SizedPlan:
        """Removes an idle plan from the cache, or else makes one."""
        with self.idle_lock:
            for entry in reversed(self.idle):
                if entry[0] == key:
                    self.idle.remove(entry)
                    return entry[1]
        with self.planning_lock:
            return self.make(key)

    def put(self, key: Key, plan: SizedPlan) -> None:
        """Keeps a plan in place of the oldest ones, unless it exceeds the bound by itself."""
        if plan.bytes > self.most_bytes:
            return
        with self.idle_lock:
            self.idle.append((key, plan))
            while len(self.idle) > self.most_plans or self.bytes() > self.most_bytes:
                del self.idle[0]

    def bytes(self) -> int:
        """The idle plans hold this many bytes."""
        return sum(plan.bytes for _, plan in self.idle)
