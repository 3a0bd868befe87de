"""What a pipeline really draws, from plans alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clipaug.plan import ops
from clipaug.plan.markers import Callback
from clipaug.plan.ops import all_ops, follow_frame
from clipaug.plan.plan import Plan, matrix_of
from clipaug.plan.spec import Spec
from clipaug.runtime.call import Call
from clipaug.tools.reports import Report, Table, bars, new_figure
from clipaug.tools.steps import Step, Trace, describe_input, given_pipeline, given_sample, seeds_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWS = 100_000
_MOST_BARS = 150  # thinner ones fade away
_WORDS = {"Affine": "warp", "Erase": "erase", "Lift": "solarize-add", "PickFrames": "pick frames"}


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Report):
    """Each array has an entry for each result, and describes the result's middle frame."""

    source: Spec
    area: np.ndarray  # that it covers, as a share of the source frame
    aspect: np.ndarray  # that part's width over its height, in source pixels
    centre: np.ndarray  # (x, y) of that part, as shares of the source's sides
    frames: np.ndarray  # for each source frame, the share of results that hold it
    fired: Mapping[str, float]  # for each step, the share of results that it acted on
    _input: str = ""  # as the caller holds it. Older pickles lack this.

    def _tables(self) -> list[Table]:
        amounts = {"area": self.area, "aspect": self.aspect}
        amounts |= {"centre x": self.centre[:, 0], "centre y": self.centre[:, 1]}
        spreads = [
            (name, *(f"{value:.2f}" for value in np.percentile(values, (0, 5, 50, 95, 100))))
            for name, values in amounts.items()
        ]
        title = f"What {len(self.area):,} results keep of {self._input or self.source}"
        shares = [(name, f"{share:.0%}") for name, share in self.fired.items()]
        return [
            Table(title, ("", "least", "5%", "median", "95%", "most"), spreads, range(1, 6)),
            Table("How often each step acts", ("step", "share"), shares, (1,)),
        ]

    def plot(self) -> Figure:
        lower = max(2.2, 0.6 + 0.22 * len(self.fired))
        figure = new_figure(10, 2.8 + lower)
        grid = figure.add_gridspec(2, height_ratios=(2.8, lower))
        top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        (area, aspect, centre), (fired, frames) = top.subplots(1, 3), bottom.subplots(1, 2)

        _histogram(area, self.area, 0, 1)
        area.set(title="Area", xlabel="share of the source frame", ylabel="share of results")
        _histogram(aspect, self.aspect, 0.5, 2)
        aspect.set(title="Aspect", xlabel="width / height")

        width, height = self.source.width, self.source.height
        xs, ys = (self.centre * (width, height)).T
        centre.plot([0, width, width, 0, 0], [0, 0, height, height, 0], color="grey", linewidth=1)
        centre.scatter(xs, ys, s=8, alpha=0.4, linewidths=0)
        centre.set(title="Position", xlabel="the centre, in source pixels", aspect="equal")
        centre.invert_yaxis()

        shares = list(self.fired.values())
        bars(fired, list(self.fired), shares, [f"{share:.0%}" for share in shares])
        fired.set(title="How often each step acts", xlim=(0, 1.15), xticks=[])
        _frames_chart(frames, self.frames)
        return figure


def _frames_chart(axes: Any, shares: np.ndarray) -> None:
    run = -(-len(shares) // _MOST_BARS)
    edges = np.append(np.arange(0, len(shares), run), len(shares))
    axes.stairs(np.add.reduceat(shares, edges[:-1]) / np.diff(edges), edges - 0.5, fill=True)
    label = "source frame" if run == 1 else f"source frame, each bar the mean of {run:,}"
    axes.set(title="Frames picked", xlabel=label, ylabel="share of results")
    axes.locator_params(axis="x", integer=True, nbins=6)


def _histogram(axes: Any, values: np.ndarray, low: float, high: float) -> None:
    span = min(low, values.min()), max(high, values.max())
    axes.hist(values, bins=40, range=span, weights=np.full(len(values), 1 / len(values)))


def survey(pipeline: Any, *inputs: Any, n: int = 1000, seed: int = 0) -> Survey:
    """Draw `n` plans, with the seeds from `seed` on, and sum them up. No pixel is read.

    Every view and every clip of a batch counts as a result. Of several clips, the first counts.
    """
    transform, sample = given_pipeline("survey", pipeline), given_sample(*inputs)
    trace = Trace(transform, _passed_over)
    splitters = {trace.steps.get(id(step)) for step in transform._walk() if step._makes_tuple}
    shapes: list[tuple[float, float, float, float]] = []
    frames, counts = Counter[int](), Counter[tuple[Step, str]]()
    for draw_seed in seeds_for("survey", n, seed, _MOST_DRAWS):
        trace.clear()
        with Call(trace.pipeline, sample) as call:
            plans = call.draw(draw_seed).public_plans()
        plans = next(iter(plans.values())) if isinstance(plans, dict) else plans
        plans = plans if isinstance(plans, list) else [plans]
        for plan in plans:
            shapes += map(_part_shown, plan.views)
            frames.update(frame for view in plan.views for frame in set(view.frames))
            counts.update(_acts(trace, plan, splitters))

    source, total, table = plans[0].source, len(shapes), np.array(shapes)
    length = max(plan.source.num_frames for plan in plans)
    picked = np.array([frames[at] for at in range(length)]) / total
    fired = {name: count / total for name, count in _by_name(trace, counts).items()}
    area, aspect, centre = table[:, 0], table[:, 1], table[:, 2:]
    return Survey(source, area, aspect, centre, picked, fired, describe_input(call))


def _acts(trace: Trace, plan: Plan, splitters: set[Step | None]) -> Iterator[tuple[Step, str]]:
    """For each view. A step that makes views acts on all, even one that it leaves as it was."""
    views = [{act for op in all_ops(view._ops) for act in trace.authors(op)} for view in plan.views]
    shared = {act for acts in views for act in acts if act[0] in splitters}
    for acts in views:
        yield from acts | shared | {(step, "") for step, _ in acts | shared}


def _passed_over(step: Step, call: Callback) -> Callback | ops.Op:
    """A callable that moves nothing is counted by way of an op that moves nothing."""
    return ops.Solarize(0.0) if call.pixels_only else call


def _by_name(trace: Trace, counts: Counter[tuple[Step, str]]) -> dict[str, int]:
    """Each step, and then those of its ops that it does not always draw."""
    named = {}
    for step in trace.steps.values():
        if step.is_leaf or counts[step, ""]:
            named[step.name] = counts[step, ""]
        for (author, kind), count in sorted(counts.items()):
            if author == step and count < counts[step, ""]:
                named[f"{step.name}: {_WORDS.get(kind, kind.lower())}"] = count
    return named


def _part_shown(view: Plan) -> tuple[float, float, float, float]:
    """Area, aspect and centre of the result's outline on the source."""
    chain = follow_frame(view._ops, len(view.frames) // 2)[1]
    # These two leave the outline about where it was.
    matrix = matrix_of(
        view.source, [op for op in chain if type(op) not in (ops.Elastic, ops.Blend)]
    )
    (height, width), source = view.output_size, view.source
    corners = np.linalg.solve(matrix, [[0, width, width, 0], [0, 0, height, height], [1] * 4])
    xs, ys = corners[:2] / corners[2]
    following = [1, 2, 3, 0]
    sides = np.hypot(xs[following] - xs, ys[following] - ys)
    area = abs(xs @ ys[following] - ys @ xs[following]) / 2 / (source.height * source.width)
    aspect = (sides[0] + sides[2]) / (sides[1] + sides[3])
    return area, aspect, xs.mean() / source.width, ys.mean() / source.height
