"""What `preview` gives."""

from __future__ import annotations

import base64
import html
import os
import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from PIL import Image

from clipaug.tools.preview import encoding, page
from clipaug.transforms.arguments import Arguments

_ANIMATIONS = {".gif": encoding.gif, ".mp4": encoding.mp4, ".webp": encoding.webp}
_SHEETS = {".png": encoding.png, ".jpg": encoding.jpeg, ".jpeg": encoding.jpeg}


def checked_target(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser()
    if target.suffix.lower() not in (*_ANIMATIONS, *_SHEETS):
        raise ValueError(
            f"{target}: a preview is saved as .gif, .mp4 or .webp, or as a contact sheet in .png "
            "or .jpg. End the name with one of those."
        )
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{target}: there is no folder {target.parent}. Make it first.")
    return target


class Preview:
    """A source beside its draws. It plays as the last value of a notebook's cell.

    `seeds` has the seed of each draw, and `notes` what is said at its foot.
    """

    def __init__(
        self,
        groups: Sequence[page.Group],
        seeds: Sequence[int],
        notes: Sequence[str],
        height: int,
        fps: float,
    ) -> None:
        self.seeds, self.notes = list(seeds), list(dict.fromkeys(notes))
        self._groups, self._height, self._fps = groups, height, fps

    @cached_property
    def frames(self) -> list[Image.Image]:
        """The animation, as PIL images."""
        return page.animation(self._groups, self.notes, self._height)

    def sheet(self, columns: int = 6) -> Image.Image:
        """A contact sheet: a row for the source and each draw, of evenly spaced frames."""
        return page.sheet(self._groups, self.notes, Arguments("sheet").integer("columns", columns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """The animation as .gif, .mp4 or .webp, or the contact sheet as .png or .jpg."""
        target = checked_target(path)
        suffix = target.suffix.lower()
        if suffix in _SHEETS:
            data = _SHEETS[suffix](self.sheet())
        else:
            data = _ANIMATIONS[suffix](self.frames, self._fps)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(data)
            os.replace(partial, target)
        except OSError as error:
            raise type(error)(f"{target} cannot be written: {error.strerror}.") from None
        finally:
            partial.unlink(missing_ok=True)

    @cached_property
    def _shown(self) -> str:
        return base64.b64encode(encoding.webp(self.frames, self._fps, in_haste=True)).decode()

    def _repr_html_(self) -> str:
        return (
            f'<img src="data:image/webp;base64,{self._shown}" alt="{html.escape(repr(self))}" '
            'style="max-width: 100%; height: auto">'
        )

    def __repr__(self) -> str:
        seeds = f"seed{'s' * (len(self.seeds) > 1)} {', '.join(map(str, self.seeds))}"
        return (
            " ".join([f"<Preview of {seeds}. Show it in a notebook, or save() it.", *self.notes])
            + ">"
        )
