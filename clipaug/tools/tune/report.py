"""What `tune` found, as data and as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_ADVICE = {
    "read": "Use faster storage, or do less in the dataset's __getitem__.",
    "decode": "Decode once with `clipaug cache`, or store smaller videos with more keyframes.",
    "augment": "Shrink clips earlier in the pipeline, or run it on a GPU. ca.explain has details.",
    "transfer": "Keep clips uint8 until the split, or make them smaller.",
}


@dataclass(frozen=True)
class Trial:
    options: Mapping[str, Any]  # arguments of `ClipLoader`
    backend: str
    clips_per_second: float


@dataclass(frozen=True, repr=False)
class Tuning:
    trials: Sequence[Trial]  # the first is what "auto" chooses
    seconds: Mapping[str, float]  # that one thread spends on a clip, for each phase
    given: Mapping[str, Any]  # the plain arguments that every trial had

    @property
    def auto(self) -> Trial:
        return self.trials[0]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.clips_per_second)

    @property
    def limit(self) -> str:
        """The phase that takes longest."""
        return max(self.seconds, key=self.seconds.__getitem__)

    @property
    def line(self) -> str:
        """Python that makes the best loader of `dataset` and `transform`."""
        best = self.best
        options = (f"{name}={value!r}" for name, value in {**self.given, **best.options}.items())
        line = f"loader = ca.ClipLoader({', '.join(['dataset', 'transform', *options])})"
        changes_backend = best.backend != self.auto.backend
        return f"transform.backend = {best.backend!r}; {line}" if changes_backend else line

    def _row(self, trial: Trial) -> str:
        options = trial.options
        kind = options["worker_type"] if options["num_workers"] else ""
        marks = ["auto"] * (trial is self.auto) + ["best"] * (trial is self.best)
        return (
            f"{options['num_workers']:>3} {kind:<9}  {options['threads_per_worker']:>7}  "
            f"{trial.backend:<7}  {options['split']!s:<5}  {trial.clips_per_second:>10,.1f}  "
            f"{', '.join(marks)}"
        ).rstrip()

    def __repr__(self) -> str:
        total = sum(self.seconds.values())
        share = self.auto.clips_per_second / self.best.clips_per_second
        return "\n".join(
            [
                f"{'workers':<13}  threads  backend  split  {'clips/s':>10}",
                *map(self._row, self.trials),
                "\nTime for one clip, on one thread:",
                *(
                    f"  {phase:<8} {seconds * 1e3:>8.2f} ms  {seconds / total:>4.0%}"
                    for phase, seconds in self.seconds.items()
                ),
                f"\nThe limit is {self.limit}. {_ADVICE[self.limit]}",
                f"The defaults reach {share:.0%} of the best, which is:\n",
                self.line,
            ]
        )
