"""The order of MPEG-4 part 2 (DivX, Xvid), from its picture types, since AVI stores no times."""

from __future__ import annotations

import numpy as np

_PICTURE_START = b"\0\0\1\xb6"
_B_PICTURE = 2
# A P picture this small may only say that nothing is coded.
_PLACEHOLDER_BYTES = 19


class Mpeg4Pictures:
    """DivX packs a B picture into the packet before it, and pads with a placeholder later.

    The decoder undoes that, so its nth packet still gives the nth picture.
    """

    def __init__(self) -> None:
        self._types = bytearray()
        self._packets = 0
        self._is_regular = True

    def add(self, packet: bytes) -> None:
        self._packets += 1
        types = [picture[0] >> 6 for picture in packet.split(_PICTURE_START)[1:] if picture]
        if len(packet) > _PLACEHOLDER_BYTES or types == [_B_PICTURE]:
            self._types.extend(types)
        self._is_regular &= len(self._types) - self._packets in (0, 1)

    def order(self) -> np.ndarray | None:
        """None if some packet may give no frame."""
        if not self._is_regular:
            return None
        types = np.frombuffer(self._types, np.uint8)[: self._packets]  # a last packed one is lost
        # A B picture is shown at once. Any other waits for the next of its kind.
        turns, waiting = np.arange(self._packets), np.flatnonzero(types != _B_PICTURE)
        turns[waiting] = np.append(waiting, self._packets)[1:]
        return np.argsort(turns)
