"""What `profile` found, as data, a table and a chart."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clipaug.tools.reports import Report, Table, bars, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class StageCost:
    name: str
    steps: tuple[str, ...]  # all that it held in any draw
    backend: str
    runs: float  # the share of draws that had it
    ms: float  # in a call, on average over all draws


@dataclass(frozen=True, repr=False)
class Profile(Report):
    source: str
    draws: int
    stages: Sequence[StageCost]
    ms: float  # of a whole call, timed by itself

    def _tables(self) -> list[Table]:
        total = sum(stage.ms for stage in self.stages)
        rows = [
            (
                *(stage.name, f"{stage.ms:.2f}", f"{stage.ms / total:.0%}", f"{stage.runs:.0%}"),
                *(stage.backend, ", ".join(stage.steps)),
            )
            for stage in self.stages
        ]
        rows.append(("whole call", f"{self.ms:.2f}", "", "", "", "with drawing and targets"))
        title = f"A call on {self.source}, on average over {self.draws} draws"
        header = "stage", "ms", "share", "in draws", "backend", "steps"
        return [Table(title, header, rows, (1, 2, 3))]

    def plot(self) -> Figure:
        labels = [
            "\n".join([f"[{stage.name}]", *textwrap.wrap(", ".join(stage.steps), 55, max_lines=2)])
            for stage in self.stages
        ]
        figure = new_figure(9, 0.9 + 0.55 * len(labels))
        axes, times = figure.subplots(), [stage.ms for stage in self.stages]
        bars(axes, labels, times, [f"{ms:.2f}" for ms in times])
        axes.set_xlabel(f"milliseconds a call; the whole call takes {self.ms:.2f}")
        return figure
