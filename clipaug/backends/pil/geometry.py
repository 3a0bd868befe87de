"""A stage's crop, flips, resize and constant border, on one PIL image."""

from __future__ import annotations

from PIL import Image

from clipaug.plan.axis import Border, Filter
from clipaug.plan.stage import Stage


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
