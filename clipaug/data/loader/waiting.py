"""How long the training loop waited for its batches."""

from __future__ import annotations

from dataclasses import dataclass

from clipaug.plan.wording import counted


@dataclass
class Waiting:
    """Of one epoch, so far. Times are seconds on the host's clock."""

    batches: int = 0
    waited: float = 0.0
    first: float = 0.0  # the part of `waited` before the first batch
    elapsed: float = 0.0

    @property
    def share(self) -> float:
        return self.waited / self.elapsed if self.elapsed else 0.0

    def __str__(self) -> str:
        batches = counted(self.batches, "batch", "batches")
        return (
            f"waited {self.waited:.2f} s of {self.elapsed:.2f} s ({self.share:.0%}) for "
            f"{batches}, {self.first:.2f} s of it for the first"
        )
