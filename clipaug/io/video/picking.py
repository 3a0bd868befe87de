"""Getting chosen frames out of a decoder with the least work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import av
import numpy as np
from av.video.frame import VideoFrame

from clipaug.io.errors import ReadError
from clipaug.io.video.decoder import Decoder
from clipaug.io.video.index import Index

# A seek empties the decoder, so it pays only when it passes over more packets than this.
_SEEK_PACKETS = 4


class _Lost(Exception):
    """A frame did not come out whole, or not in its turn."""


def pick(decoder: Decoder, index: Index, frames: Sequence[int]) -> Iterator[VideoFrame]:
    """Each of `frames`, which ascend."""
    done = 0
    try:
        runs = _runs(index, frames)
        for start, run in runs:
            # Whoever reads frames in a row is likely to ask for the next ones too.
            stays_ready = run is runs[-1][1] and frames[-1] - frames[0] < len(frames)
            for frame in _run(decoder, index, start, run, stays_ready):
                done += 1
                yield frame
        return
    except (_Lost, av.FFmpegError):
        pass
    # Some files mark keyframes that cannot be decoded alone. A plain decode assumes nothing.
    decoder.next_frame, decoder.source = None, decoder.source._replace(threads=1)
    decoder.reopen()
    try:
        for frame in _run(decoder, index, 0, frames[done:], stays_ready=False, may_skip=False):
            done += 1
            yield frame
    except (_Lost, av.FFmpegError):
        raise ReadError(
            f"{decoder.source.name}: is damaged or cut short: frame {frames[done]} of "
            f"{len(index.packet_of_frame)} cannot be decoded."
        ) from None


def _runs(index: Index, frames: Sequence[int]) -> list[tuple[int, list[int]]]:
    """The frames that are decoded in one go, each run with its place among the index's starts."""
    starts = (np.searchsorted(index.start_frames, frames, side="right") - 1).tolist()
    runs: list[tuple[int, list[int]]] = []
    reached = 0
    for start, frame in zip(starts, frames, strict=True):
        if not runs or index.start_packets[start] > reached + _SEEK_PACKETS:
            runs.append((start, []))
        runs[-1][1].append(frame)
        reached = max(reached, index.packet_of_frame[frame])
    return runs


def _run(
    decoder: Decoder,
    index: Index,
    start: int,
    frames: Sequence[int],
    stays_ready: bool,
    may_skip: bool = True,
) -> Iterator[VideoFrame]:
    packets, frame_of_packet = index.packets, index.frame_of_packet
    start_packet, sound_from = int(index.start_packets[start]), int(index.start_frames[start])
    at, decoder.next_frame = decoder.next_frame, None
    goes_on = (
        at is not None and at <= frames[0] and start_packet <= decoder.next_packet + _SEEK_PACKETS
    )
    if not goes_on:
        decoder.go_to(start_packet, packets)
    must_see_key = not goes_on and start > 0

    wanted, last, count = set(frames), frames[-1], len(frame_of_packet)
    stop = count if stays_ready else int(index.packet_of_frame[frames].max()) + 1
    taken, previous = 0, -1
    while taken < len(frames):
        if not decoder.ready:
            if decoder.is_drained:
                raise _Lost
            if decoder.next_packet >= stop:
                decoder.ready = decoder.drain()
            else:
                shows = int(frame_of_packet[decoder.next_packet])
                is_wanted = shows in wanted or (stays_ready and shows > last) or not may_skip
                try:
                    decoder.ready = decoder.send(packets, is_wanted)
                except av.FFmpegError:
                    if shows >= sound_from:  # earlier ones may refer to what was not decoded
                        raise
            continue
        frame = decoder.ready.pop(0)
        shown = -1 if frame.pts is None else int(frame_of_packet[frame.pts])
        if shown < sound_from or shown == previous:
            continue
        if frame.is_corrupt or not previous < shown <= frames[taken]:
            raise _Lost
        if must_see_key and not (frame.key_frame and shown == sound_from):
            raise _Lost
        previous, must_see_key = shown, False
        if shown == frames[taken]:
            taken += 1
            yield frame
    if stays_ready:
        decoder.next_frame = last + 1
