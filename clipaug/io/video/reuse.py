"""What a process keeps of videos between reads and opens: their indices, and idle decoders.

Each table has its oldest entry first. Every access is one dict operation, so there is no lock that
a fork could copy while it is held.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Hashable
from typing import NamedTuple

from clipaug.io.recent import oldest_beyond
from clipaug.io.video.decoder import Decoder
from clipaug.io.video.index import Index

_MOST_INDICES = 1024
_MOST_INDEXED_FRAMES = 6_000_000  # a hundred files of 30 minutes, at 74 bytes a frame

# Only a few clips keep their decoder, so any number can be held without running out of files.
_MOST_RECENT = 4
# A file stays open beyond that if it came back before this many others had been opened. So a pass
# through a large dataset holds nothing that it will not use.
_RETURN_WITHIN = 256
_MOST_LASTING = 128
_MOST_LASTING_BYTES = 1 << 30
# What an open decoder holds, roughly: ten frames of YUV, and FFmpeg's own index.
_BYTES_PER_PIXEL, _BYTES_PER_PACKET = 15, 60


class Idle(NamedTuple):
    decoder: Decoder
    #: The memory that it holds, in bytes.
    weight: int


_indices: dict[Hashable, Index] = {}
_recent: dict[int, Idle] = {}  # by the id of their clip
_lasting: dict[Hashable, Idle] = {}  # by their source's key
_has_returned: dict[Hashable, bool] = {}  # for the sources that were last opened


def kept_index(key: Hashable | None) -> Index | None:
    if (index := _indices.pop(key, None)) is not None:
        _indices[key] = index
    return index


def keep_index(key: Hashable | None, index: Index) -> None:
    if key is not None:
        _indices[key] = index
        for old in oldest_beyond(_indices, _MOST_INDICES, _packet_count, _MOST_INDEXED_FRAMES):
            _indices.pop(old, None)


def _packet_count(index: Index) -> int:
    return len(index.frame_of_packet)


def forget_index(key: Hashable | None) -> None:
    _indices.pop(key, None)


def take_idle(owner: int, key: Hashable | None, may_be_return: bool) -> Decoder | None:
    """The clip's own idle decoder, or else its file's. On None, the caller opens the file."""
    if idle := _recent.pop(owner, None):
        return idle.decoder
    if key is not None:
        _has_returned[key] = _has_returned.pop(key, None) is not None and may_be_return
        for old in list(_has_returned)[:-_RETURN_WITHIN]:
            _has_returned.pop(old, None)
            _close(_lasting.pop(old, None))
    idle = _lasting.pop(key, None)
    return idle.decoder if idle else None


def keep_idle(owner: int, decoder: Decoder, index: Index) -> None:
    height, width = index.size
    weight = _BYTES_PER_PIXEL * height * width + _BYTES_PER_PACKET * _packet_count(index)
    idle = Idle(decoder, weight)
    if _recent.setdefault(owner, idle) is not idle:
        decoder.close()
    for oldest in list(_recent)[:-_MOST_RECENT]:
        release(oldest)


def release(owner: int) -> None:
    """Takes a clip's decoder from it. The file stays open if it is likely to be wanted again."""
    if not (idle := _recent.pop(owner, None)):
        return
    key = idle.decoder.source.key
    holds_contents = getattr(idle.decoder.source.encoded, "whole", None) is not None
    may_last = _has_returned.get(key) and not holds_contents and _has_spare_descriptors()
    if not may_last or _lasting.setdefault(key, idle) is not idle:
        _close(idle)
        return
    for old in oldest_beyond(
        _lasting, _MOST_LASTING, lambda idle: idle.weight, _MOST_LASTING_BYTES
    ):
        _close(_lasting.pop(old, None))


def _has_spare_descriptors() -> bool:
    """Whether under half are in use. A new descriptor gets the lowest number that is free."""
    if sys.platform == "win32":
        return True
    try:
        os.close(lowest := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return not 0 < os.sysconf("SC_OPEN_MAX") <= 2 * lowest


def close_idle(owner: int, key: Hashable | None) -> None:
    _close(_recent.pop(owner, None))
    _close(_lasting.pop(key, None))


def _close(idle: Idle | None) -> None:
    if idle:
        idle.decoder.close()


def _close_all_idle() -> None:
    for owner, key in itertools.zip_longest(list(_recent), list(_lasting)):
        close_idle(owner, key)


def forget_all() -> None:
    """Makes the next open of any file a first one, as benchmarks need."""
    _close_all_idle()
    _indices.clear()
    _has_returned.clear()


if hasattr(os, "register_at_fork"):
    # A child would share each file's position with its parent.
    os.register_at_fork(after_in_child=_close_all_idle)
