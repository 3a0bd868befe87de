"""What a pipeline really draws, from plans alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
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
    """What a pipeline drew over many seeds, as `survey` counted it.

    It prints as tables. As the last value of a notebook's cell, it also shows charts.

    Below, N is the number of results. `area`, `aspect` and `centre` describe the part of the source
    that a result shows on its middle frame.

    Attributes:
        source: The `Spec` of the source clip.
        area: An array of shape (N,): that part's area, as a share of the source frame. Padding can
            take it past 1.
        aspect: An array of shape (N,): that part's width over its height, in source pixels.
        centre: An array of shape (N, 2): that part's centre (x, y), as shares of the source's width
            and height.
        frames: An array with an entry for each source frame: the share of results that hold it.
        fired: A dict from each step's name to the share of results in which it acted on any frame.
            A step that makes views counts as acting on all of them. A policy such as `RandAugment`
            also has an entry for each of its actions.
    """

    source: Spec
    area: np.ndarray
    aspect: np.ndarray
    centre: np.ndarray
    frames: np.ndarray
    fired: Mapping[str, float]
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
        """Chart the areas, aspects, centres and frames drawn, and how often each step acts.

        Returns:
            A matplotlib figure.

        Raises:
            ImportError: If matplotlib is missing. The "notebook" extra installs it.
        """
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
    """Count what a pipeline draws over many seeds: which crops, which frames, and which steps act.

    The survey only draws plans. It reads no pixel of the clip and decodes nothing, so it is fast
    even for a long video. Every view and every clip of a batch counts as one result. If a sample
    holds several clips, such as two cameras, only the first is counted.

    A callable that moves no pixels, such as a kornia colour step or `Lambda(fn, pixels_only=True)`,
    is not called. It counts as acting each time that it would have been.

    Args:
        pipeline: A transform, a torchvision transform, a callable, or a list of these. Anything but
            a clipaug transform is put in a `Compose`, and the seeds are those of that `Compose`.
        *inputs: What you would pass to the pipeline: a clip, a batch, or a sample with targets. A
            path is opened with `ca.open`.
        n: The number of draws, from 1 to 100,000.
        seed: The seed of the first draw. The others count up from it.

    Returns:
        A `Survey`, to print or to show in a notebook.

    Raises:
        ValueError: If a draw reaches any other callable, since later draws depend on its result.

    Example:
        No crop with the default `ratio` can cover a 16:9 frame, whatever `scale` allows:

        >>> clip = torch.zeros(8, 3, 270, 480)
        >>> drawn = ca.survey(ca.RandomResizedCrop(112, scale=(0.3, 1.0)), clip, n=200)
        >>> bool(drawn.area.max() < 0.8)
        True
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


def _passed_over(step: Step, call: Callback) -> ops.Op:
    """A callable that moves nothing is counted by way of an op that moves nothing."""
    if not call.pixels_only:
        raise InputError(
            f"cannot draw a plan past {call.name}, which may move the picture. If it moves "
            "nothing, write ca.Lambda(function, pixels_only=True). Otherwise survey the steps "
            "before it."
        )
    return ops.Solarize(0.0)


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
    # These leave the outline about where it was.
    chain = [ops.Resize(*op.size, "nearest", False) if type(op) is ops.Grid else op for op in chain]
    matrix = matrix_of(
        view.source, [op for op in chain if not isinstance(op, ops.FieldOp | ops.Blend)]
    )
    (height, width), source = view.output_size, view.source
    corners = np.linalg.solve(matrix, [[0, width, width, 0], [0, 0, height, height], [1] * 4])
    xs, ys = corners[:2] / corners[2]
    following = [1, 2, 3, 0]
    sides = np.hypot(xs[following] - xs, ys[following] - ys)
    area = abs(xs @ ys[following] - ys @ xs[following]) / 2 / (source.height * source.width)
    aspect = (sides[0] + sides[2]) / (sides[1] + sides[3])
    return area, aspect, xs.mean() / source.width, ys.mean() / source.height
