"""The input of a preview, and keeping down how much of a long one is read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import torch

from clipaug.engine.drawn import Drawn, Pipeline
from clipaug.engine.lazy import LazySource
from clipaug.engine.reading import read
from clipaug.engine.samples import unpack
from clipaug.plan.cuts import picking_early
from clipaug.plan.drawing import ROOT_PLACE, Drawing
from clipaug.plan.errors import Refusal
from clipaug.plan.frames import source_frames
from clipaug.plan.markers import AtPlaces, Drawable
from clipaug.plan.ops import PickFrames, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.tools.preview.running import Window
from clipaug.transforms.base import Transform
from clipaug.transforms.callables import seeded
from clipaug.transforms.containers import FrameScope

# A draw may read this many times the frames that are shown. That leaves a strided window its room.
_MOST_READ = 4
_MOST_HELD_BYTES = 256 << 20


class _OnFirstFrames(Drawable):
    """Draws as `root` does for `clip[:count]`. Targets follow the cut."""

    def __init__(self, root: Drawable, count: int) -> None:
        self.root, self.count = root, count

    def draw(self, rng: Rng, spec: Spec) -> Any:
        cut: Any = PickFrames(tuple(range(min(self.count, spec.num_frames))))
        return AtPlaces([(cut, 0), (self.root, ROOT_PLACE)])


class Subject:
    """A sample to draw for. `cut` is how many frames a pipeline gets of it, if not all."""

    def __init__(self, transform: Transform, sample: Any, window: Window, seeds: range) -> None:
        self.sample = sample
        self.pipeline: Pipeline = transform._pipeline()
        self.window, self.cut = window, 0
        self._holders: dict[int, LazySource] = {}
        try:
            clips = unpack(self.sample, self.pipeline.layout, self.pipeline.keys).clips
            self.clips = [read(clip.value, self.pipeline.layout) for clip in clips]
        except Refusal as refusal:
            raise ValueError(f"preview: {refusal}") from None
        if self.pipeline.mixer and self.clips[0].rank != 5:
            raise ValueError(
                f"preview: {self.pipeline.mixer} mixes the clips of a batch, and got a single one. "
                "Preview a batch, such as [clip, other_clip], or the steps before the mixing."
            )
        self.length = max(spec.num_frames for own in self.clips for spec in own.specs)
        most = _MOST_READ * window.max_frames
        if self.length > most and self._reads_more(transform, seeds, most):
            self.cut = most if self.pipeline.picks_frames else window.max_frames

    def _reads_more(self, transform: Transform, seeds: range, most: int) -> bool:
        draws_each_frame = any(isinstance(step, FrameScope) for step in transform._walk())
        if draws_each_frame and not self.pipeline.picks_frames:
            return True
        return any(
            _frames_read(drawing, self.window) > most
            for seed in seeds
            for drawings in Drawn(self.pipeline, self.sample, seed, None).drawings
            for drawing in drawings
        )

    @contextmanager
    def drawn(self, root: Drawable, seed: int) -> Iterator[Drawn]:
        """Callables that draw from torch's generator get `seed` too, and it is put back after."""
        pipeline = self.pipeline._replace(root=_OnFirstFrames(root, self.cut) if self.cut else root)
        try:
            with (
                torch.no_grad(),
                seeded(seed % 2**63, torch.device("cpu")),
                Drawn(pipeline, self.sample, seed, None) as drawn,
            ):
                for index, source in self._holders.items():
                    drawn.clips[index].sources[0] = source
                yield drawn
        except ValueError as error:
            if self.cut:
                error.args = (
                    f"{error} The preview ran on the first {self.cut} frames: a larger "
                    "max_frames gives it more.",
                )
            raise

    def held_window(self, seed: int) -> Window:
        """A long clip is shown by the frames that this draw takes from it."""
        window = self._window_on_source(seed)
        self._hold(window)
        return window

    def _window_on_source(self, seed: int) -> Window:
        if self.length <= self.window.max_frames:
            return self.window
        with self.drawn(self.pipeline.root, seed) as drawn:
            drawing = drawn.drawings[0][0]
        frames = source_frames(drawing.source.num_frames, view_ops(tuple(drawing.ops))[-1])
        return self.window._replace(preferred=sorted(set(frames[: self.window.max_frames])))

    def _hold(self, window: Window) -> None:
        """Decodes the source's shown frames once for all draws, if they are few enough."""
        for index, clips in enumerate(self.clips):
            source = clips.sources[0]
            frames = window.frames(source.spec.num_frames)
            size = source.spec.nbytes // source.spec.num_frames * len(frames)
            if isinstance(source, LazySource) and size <= _MOST_HELD_BYTES:
                self._holders[index] = LazySource(source.clip)
                self._holders[index].hold(frames)


def _frames_read(drawing: Drawing, window: Window) -> int:
    """Callables and statistics of a whole clip need all the frames that reach them."""
    counts = []
    for view in view_ops(tuple(drawing.ops)):
        shown = () if drawing.barrier else window.shrinking(spec_after(drawing.source, view))
        picks = takewhile(lambda op: type(op) is PickFrames, picking_early([*view, *shown]))
        counts.append(len(set(source_frames(drawing.source.num_frames, list(picks)))))
    return max(counts)
