"""When a solve stops."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    tol: float = 1e-6
    deadline: float = float("inf")

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline
