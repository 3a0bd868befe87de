"""Which packet gives which frame, found with as little decoding as the stream allows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import VideoFrame

from clipaug.io.errors import ReadError, check_frame_size
from clipaug.io.lazy import average_rate
from clipaug.io.video.container import format_of
from clipaug.io.video.decoder import Decoder
from clipaug.io.video.orientation import Orientation
from clipaug.io.video.packets import UNKNOWN, Listing, Packets, list_packets
from clipaug.io.video.truncation import check_whole

# How many frames must come out in the order of the file before that order is believed.
_TRIAL_FRAMES = 32


class Index(NamedTuple):
    packets: Packets
    packet_of_frame: np.ndarray
    #: -1 for a packet that shows no frame.
    frame_of_packet: np.ndarray
    #: Where decoding can start, and the first frame that is right from there.
    start_packets: np.ndarray
    start_frames: np.ndarray
    timestamps: np.ndarray
    fps: float | None
    #: (height, width), before any turn.
    size: tuple[int, int]
    orientation: Orientation


def build_index(decoder: Decoder) -> Index:
    """Leaves a new `decoder` ready to go on from the first frame, where it can."""
    name = decoder.source.name
    check_whole(decoder.source.encoded, decoder.stream)
    listing = list_packets(decoder.stream, decoder.source)
    packets = listing.packets
    decoder.go_to(0, packets)
    frames = _frames_from_start(decoder, packets)
    first = next(frames, None)
    if first is None:
        raise ReadError(f"{name}: none of its frames can be decoded. It is damaged or too large.")
    check_frame_size(name, first.height, first.width)
    order = _order(decoder, listing, first, frames)

    frame_of_packet = np.full(len(packets.size), -1)
    frame_of_packet[order] = np.arange(len(order))
    keys = order[packets.is_key[order]]
    keys = keys[frame_of_packet[keys] > 0]
    stream = decoder.stream
    # A bare stream's "average" is FFmpeg's default of 25, whatever the stream itself says.
    own = decoder.codec.framerate if format_of(stream) in ("h264", "hevc") else None
    stated = own or stream.average_rate or stream.guessed_rate
    times = _timestamps(decoder, packets, order, float(stated or 25))
    times.flags.writeable = False
    return Index(
        packets,
        order,
        frame_of_packet,
        np.append(0, keys),
        np.append(0, frame_of_packet[keys]),
        times,
        average_rate(times, float(stated) if stated else None),
        (first.height, first.width),
        Orientation.of(first),
    )


def _frames_from_start(decoder: Decoder, packets: Packets) -> Iterator[VideoFrame]:
    """Each frame waits in `decoder.ready` until the next one is asked for."""
    first_key = int(packets.is_key.argmax())
    # With nothing to refer to, other decoders paint on grey until they show the first keyframe.
    is_sound = first_key == 0 or decoder.kind in ("h264", "hevc")
    count, has_begun = len(packets.size), False
    for number in range(count + 1):
        decoder.next_frame = None if has_begun or number == count else 0
        try:
            decoder.ready = decoder.send(packets) if number < count else decoder.drain()
        except av.FFmpegError:
            is_leading = number < count and packets.pts[number] < packets.pts[first_key]
            if number >= first_key and not is_leading:
                raise
            continue
        for frame in decoder.ready:
            is_sound = is_sound or frame.pts == first_key
            if is_sound and frame.pts is not None:
                has_begun = True
                yield frame


def _order(
    decoder: Decoder, listing: Listing, first: VideoFrame, rest: Iterator[VideoFrame]
) -> np.ndarray:
    """The packet of each frame. Where the listing may be wrong, the whole stream is decoded."""
    packets, order, is_assumed = listing
    seen = [first.pts]
    # The two fields of a frame may come in a packet each.
    may_pair = first.interlaced_frame and decoder.kind in ("h264", "mpeg2video")
    if order is not None and first.pts in order[order >= packets.is_key.argmax()]:
        order = order[np.flatnonzero(order == first.pts)[0] :]
        may_reorder = is_assumed and decoder.codec.has_b_frames
        if may_pair or may_reorder:
            # A container with no times says nothing of what comes after the trial.
            trial = None if may_reorder and packets.delay is None else _TRIAL_FRAMES
            seen += [frame.pts for frame in islice(rest, trial)]
            decoder.next_frame = None
        if seen == order[: len(seen)].tolist():
            return order
    seen += [frame.pts for frame in rest]
    decoder.next_frame = None
    return np.array(list(dict.fromkeys(seen)))


def _timestamps(decoder: Decoder, packets: Packets, order: np.ndarray, rate: float) -> np.ndarray:
    tick = decoder.stream.time_base
    # AVI numbers its packets, and the nth frame is shown at the nth packet's time.
    by_packet = packets.dts[np.sort(order)]
    clocks = [packets.pts[order], by_packet]
    for ticks in clocks[format_of(decoder.stream) == "avi" :]:
        if tick and UNKNOWN not in ticks and (np.diff(ticks) >= 0).all():
            times: np.ndarray = (ticks - ticks[0]) * float(tick.numerator) / tick.denominator
            return times
    return np.arange(len(order)) / rate
