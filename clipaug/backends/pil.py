"""Pillow's own crop, flip, pad and resize, frame by frame. torch finishes what is not uint8."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image

from clipaug.backends.launch import Launch
from clipaug.backends.sources import ImageSource, Source
from clipaug.backends.torch.pointwise import run_program, stored
from clipaug.plan.axis import Border, Filter
from clipaug.plan.program import Opcode
from clipaug.plan.stage import Region, Stage


def lacks(launch: Launch) -> str | None:
    for job in launch.jobs:
        for stage in job.group.template.stages:
            if stage.kernel or stage.reductions:
                return "warps, blurs, mixing or statistics"
            if stage.source_dtype is not torch.uint8 or stage.source_channels not in (1, 3):
                return "frames other than uint8 with 1 or 3 channels"
            if stage.filter not in (Filter.NONE, Filter.BILINEAR_ANTIALIASED):
                return "resizes other than antialiased bilinear, where Pillow's pixels differ"
            if any(step.opcode is Opcode.GAIN for step in stage.program):
                return "gain maps"
            if stage.border > Border.CONSTANT:
                return "padding other than constant"
        if not all(map(_stays_in_pillow, job.group.template.stages[:-1])):
            return "arithmetic before a later resize or pad"
    return None


def _stays_in_pillow(stage: Stage) -> bool:
    return stage.dtype is torch.uint8 and all(op.opcode is Opcode.FILL for op in stage.program)


def _image(source: Source, frame: int) -> Image.Image:
    if isinstance(source, ImageSource):
        return source.images[frame]
    whole = Region.whole(source.spec)
    pixels = source.tensor(range(frame, frame + 1), whole)[0].permute(1, 2, 0)
    return Image.fromarray(pixels.squeeze(2).contiguous().numpy())


def _frames(launch: Launch, sources: Sequence[Source]) -> Iterator[tuple[Image.Image, Stage, int]]:
    """Each frame before its last stage's program, that stage, and its number in its group."""
    for job in launch.jobs:
        stages = job.group.stages
        trimmed = [stage.trimmed() for stage in stages]
        for number, frame in enumerate(job.group.frames):
            image = _image(sources[job.source], frame)
            for stage in trimmed:
                image = moved(image, stage, fills=_stays_in_pillow(stage))
            yield image, stages[-1], number


def run(launch: Launch, sources: Sequence[Source]) -> torch.Tensor | list[Image.Image]:
    if launch.wants_images and all(_stays_in_pillow(job.group.stages[-1]) for job in launch.jobs):
        return [image for image, _, _ in _frames(launch, sources)]
    output = launch.output
    result = torch.empty(output.shape, dtype=output.spec.dtype, device="cpu")
    batch = output.as_batch(result)
    for index, (image, stage, number) in enumerate(_frames(launch, sources)):
        # Pillow splits channels faster than torch gathers them.
        pixels = torch.from_numpy(np.stack([np.asarray(band) for band in image.split()]))[None]
        if not _stays_in_pillow(stage):
            pixels = stored(run_program(pixels, stage, number, {}), stage)
        batch[divmod(index, output.spec.num_frames)].copy_(pixels[0])
    return result


def _cut(image: Image.Image, ys: tuple[int, int], xs: tuple[int, int]) -> Image.Image:
    box = xs[0], ys[0], xs[1], ys[1]
    return image if box == (0, 0, *image.size) else image.crop(box)


def _mirrored(image: Image.Image, y_step: int, x_step: int) -> Image.Image:
    if y_step < 0:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if x_step < 0 else image


def moved(source: Image.Image, stage: Stage, fills: bool) -> Image.Image:
    """A new image. Its border takes the program's fill if `fills`, and is black otherwise."""
    y, x, border = stage.y, stage.x, stage.border
    image = source
    if stage.filter is not Filter.NONE:
        # Cropping first stops the taps at the crop's edge. `resize(box=)` reads past it.
        image = _cut(image, y.in_source(0, y.length), x.in_source(0, x.length))
        image = _mirrored(image, y.direction, x.direction)
        image = image.resize((x.resized, y.resized), Image.Resampling.BILINEAR)
        image = _cut(image, y.resized_span(border), x.resized_span(border))
    else:
        image = _cut(image, y.source_span(Filter.NONE, border), x.source_span(Filter.NONE, border))
    image = _mirrored(image, y.step, x.step)

    if border is Border.CONSTANT:
        colour = tuple(map(int, stage.program[-1].operands)) if fills else 0
        canvas = Image.new(image.mode, (x.size, y.size), colour)
        canvas.paste(image, (x.offset + x.shown(border)[0], y.offset + y.shown(border)[0]))
        return canvas
    return image.copy() if image is source else image
