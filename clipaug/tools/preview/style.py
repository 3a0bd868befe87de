"""Colours and lettering."""

from __future__ import annotations

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

PAPER, INK, FAINT_INK = (22, 25, 31), (236, 239, 244), (150, 158, 172)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_LONGEST_TEXT = 120
# Light enough to carry black text. There are eleven, so that ids in tens differ too.
_PALETTE = (
    (255, 214, 64), (255, 110, 199), (64, 224, 255), (140, 240, 100), (255, 150, 60),
    (185, 150, 255), (255, 115, 105), (60, 235, 190), (120, 170, 255), (225, 240, 140),
    (255, 195, 190),
)  # fmt: skip
# White, and then deeper than any of those, so that no draw is taken for an object.
_DRAW_PALETTE = (
    WHITE, (255, 40, 40), (40, 90, 255), (0, 170, 60), (175, 40, 240), (215, 115, 0),
    (0, 150, 165), (205, 0, 120), (150, 150, 0), (140, 140, 140),
)  # fmt: skip


def colour_of(number: int) -> Colour:
    """The same for an id on every frame, in every draw."""
    return _PALETTE[number % len(_PALETTE)]


def colour_of_draw(number: int) -> Colour:
    return _DRAW_PALETTE[number % len(_DRAW_PALETTE)]


@lru_cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def fitted(text: str, size: int, width: float) -> str:
    """One line, shortened to `width`."""
    text = " ".join(text[:_LONGEST_TEXT].split())
    if font(size).getlength(text) <= width:
        return text
    while text and font(size).getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


@lru_cache(maxsize=512)
def tag(text: str, ink: Colour, paper: Colour) -> Image.Image:
    """A small label to paste on a picture."""
    image = Image.new("RGB", (round(font(11).getlength(text)) + 7, 14), paper)
    ImageDraw.Draw(image).text((3, 0), text, ink, font(11))
    return image
