"""Which packet gives which frame, and decoding chosen frames with the least work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import VideoFrame

from clipaug.io.files import ReadError, check_frame_size, check_memory, is_system_error
from clipaug.io.times import average_rate
from clipaug.io.video.container import check_complete, format_of, raise_if_system_error
from clipaug.io.video.decoder import Decoder
from clipaug.io.video.packets import UNKNOWN, Listing, Packets, list_packets
from clipaug.io.video.pixels import Orientation, is_grey

# How many frames are decoded to confirm a display order that the listing only assumes.
_TRIAL_FRAMES = 32

# A seek empties the decoder, so it pays only when it passes over more packets than this.
_SEEK_PACKETS = 4


class Index(NamedTuple):
    #: The stream that was asked for, or the one that was taken in place of a thumbnail.
    stream: int | None
    packets: Packets
    packet_of_frame: np.ndarray
    #: -1 for a packet that shows no frame.
    frame_of_packet: np.ndarray
    #: The packets where decoding can start, and the first correct frame from each.
    start_packets: np.ndarray
    start_frames: np.ndarray
    timestamps: np.ndarray
    fps: float | None
    #: (height, width), before any rotation.
    size: tuple[int, int]
    orientation: Orientation
    is_grey: bool
    pixel_aspect: float
    start_time: float


def build_index(decoder: Decoder, trusts_header: bool = False) -> Index:
    """Indexes a new decoder's stream. If it can, it leaves the decoder ready at frame 0.

    `trusts_header` is for upright colour video that we wrote ourselves. It saves decoding a frame.
    """
    check_complete(decoder.source.encoded, decoder.stream)
    listing = list_packets(decoder.stream, decoder.source)
    packets, order, _ = listing
    size, orientation, grey = (decoder.codec.height, decoder.codec.width), Orientation(), False
    if order is None or not trusts_header:
        decoder.go_to(0, packets)
        frames = _frames_from_start(decoder, packets)
        first = _checked_first(next(frames, None), decoder.source.name)
        size, orientation, grey = (first.height, first.width), Orientation.of(first), is_grey(first)
        order = _display_order(decoder, listing, first, frames)

    frame_of_packet = np.full(len(packets.size), -1)
    frame_of_packet[order] = np.arange(len(order))
    keyframes = order[packets.is_key[order]]
    keyframes = keyframes[frame_of_packet[keyframes] > 0]
    stream = decoder.stream
    # A bare stream's "average" is FFmpeg's default of 25, whatever the stream itself says.
    codec_rate = decoder.codec.framerate if format_of(stream) in ("h264", "hevc") else None
    stated_rate = codec_rate or stream.average_rate or stream.guessed_rate
    start_time, times = _timestamps(decoder, packets, order, float(stated_rate or 25))
    times.flags.writeable = False
    return Index(
        decoder.source.stream,
        packets,
        order,
        frame_of_packet,
        np.append(0, keyframes),
        np.append(0, frame_of_packet[keyframes]),
        times,
        average_rate(times, float(stated_rate) if stated_rate else None),
        size,
        orientation,
        grey,
        float(stream.sample_aspect_ratio or decoder.codec.sample_aspect_ratio or 1),
        start_time,
    )


def _checked_first(frame: VideoFrame | None, name: str) -> VideoFrame:
    if frame is None:
        check_memory(name)
        raise ReadError(f"{name}: none of its frames can be decoded. It is damaged or too large.")
    check_frame_size(name, frame.height, frame.width)
    return frame


def _frames_from_start(decoder: Decoder, packets: Packets) -> Iterator[VideoFrame]:
    """Decodes from the first packet. A yielded frame stays in `decoder.ready` for later reads."""
    first_key = int(packets.is_key.argmax())
    # Before the first keyframe, other codecs give frames that are predicted from plain grey.
    is_valid = first_key == 0 or decoder.kind in ("h264", "hevc")
    count, has_begun = len(packets.size), False
    for number in range(count + 1):
        decoder.next_frame = None if has_begun or number == count else 0
        try:
            decoder.ready = decoder.send(packets) if number < count else decoder.drain()
        except av.FFmpegError as error:
            is_leading = number < count and packets.pts[number] < packets.pts[first_key]
            if is_system_error(error) or (number >= first_key and not is_leading):
                raise
            continue
        for frame in decoder.ready:
            is_valid = is_valid or frame.pts == first_key
            if is_valid and frame.pts is not None:
                has_begun = True
                yield frame


def _display_order(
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
            # Without timestamps, reordering may start after any trial, so decode everything.
            trial = None if may_reorder and packets.delay is None else _TRIAL_FRAMES
            seen += [frame.pts for frame in islice(rest, trial)]
            decoder.next_frame = None
        if seen == order[: len(seen)].tolist():
            return order
    seen += [frame.pts for frame in rest]
    decoder.next_frame = None
    return np.array(list(dict.fromkeys(seen)))


def _timestamps(
    decoder: Decoder, packets: Packets, order: np.ndarray, rate: float
) -> tuple[float, np.ndarray]:
    """The first frame's time, and the seconds from it: by pts, by dts, or at a steady `rate`."""
    tick = decoder.stream.time_base
    # AVI numbers its packets, and the nth frame is shown at the nth packet's time.
    by_packet = packets.dts[np.sort(order)]
    clocks = [packets.pts[order], by_packet]
    for ticks in clocks[format_of(decoder.stream) == "avi" :]:
        if tick and UNKNOWN not in ticks and (np.diff(ticks) >= 0).all():
            times: np.ndarray = (ticks - ticks[0]) * float(tick.numerator) / tick.denominator
            return float(int(ticks[0]) * tick), times
    return float((decoder.stream.start_time or 0) * (tick or 0)), np.arange(len(order)) / rate


class _LostFrame(Exception):
    """A frame came out of the decoder damaged, out of order or not at all."""


def decode_frames(decoder: Decoder, index: Index, frames: Sequence[int]) -> Iterator[VideoFrame]:
    """Decodes the ascending `frames`. If seeking loses one, it decodes again from the start."""
    done = 0
    try:
        runs = _group_into_runs(index, frames)
        for start, run in runs:
            # After consecutive frames, the next read is likely to continue from there.
            stays_ready = run is runs[-1][1] and frames[-1] - frames[0] < len(frames)
            for frame in _decode_run(decoder, index, start, run, stays_ready):
                done += 1
                yield frame
        return
    except (_LostFrame, av.FFmpegError):
        pass
    # Some files mark keyframes that cannot be decoded alone, so retry with no seeks or skips.
    decoder.next_frame, decoder.source = None, decoder.source._replace(threads=1)
    decoder.reopen()
    try:
        for frame in _decode_run(
            decoder, index, 0, frames[done:], stays_ready=False, may_skip=False
        ):
            done += 1
            yield frame
    except (_LostFrame, av.FFmpegError) as error:
        if isinstance(error, av.FFmpegError):
            raise_if_system_error(error, decoder.source.name)
        check_memory(decoder.source.name)
        raise ReadError(
            f"{decoder.source.name}: is damaged or cut short: frame {frames[done]} of "
            f"{len(index.packet_of_frame)} cannot be decoded."
        ) from None


def _group_into_runs(index: Index, frames: Sequence[int]) -> list[tuple[int, list[int]]]:
    """Groups frames into runs with no seek inside, as (index into `start_packets`, frames)."""
    starts = (np.searchsorted(index.start_frames, frames, side="right") - 1).tolist()
    runs: list[tuple[int, list[int]]] = []
    reached = 0
    for start, frame in zip(starts, frames, strict=True):
        if not runs or index.start_packets[start] > reached + _SEEK_PACKETS:
            runs.append((start, []))
        runs[-1][1].append(frame)
        reached = max(reached, index.packet_of_frame[frame])
    return runs


def _decode_run(
    decoder: Decoder,
    index: Index,
    start: int,
    frames: Sequence[int],
    stays_ready: bool,
    may_skip: bool = True,
) -> Iterator[VideoFrame]:
    """Decodes one run. With `stays_ready`, the decoder can continue after it without a seek."""
    packets, frame_of_packet = index.packets, index.frame_of_packet
    start_packet, first_valid = int(index.start_packets[start]), int(index.start_frames[start])
    next_frame, decoder.next_frame = decoder.next_frame, None
    continues = (
        next_frame is not None
        and next_frame <= frames[0]
        and start_packet <= decoder.next_packet + _SEEK_PACKETS
    )
    last_packet = int(index.packet_of_frame[frames].max())
    decoder.expect(packets, start_packet, last_packet)
    if not continues:
        decoder.go_to(start_packet, packets)
    must_see_key = not continues and start > 0

    wanted, last, count = set(frames), frames[-1], len(frame_of_packet)
    stop = count if stays_ready else last_packet + 1
    taken, previous = 0, -1
    while taken < len(frames):
        if not decoder.ready:
            if decoder.is_drained:
                raise _LostFrame
            if decoder.next_packet >= stop:
                decoder.ready = decoder.drain()
            else:
                packet_frame = int(frame_of_packet[decoder.next_packet])
                is_wanted = (
                    packet_frame in wanted or (stays_ready and packet_frame > last) or not may_skip
                )
                try:
                    decoder.ready = decoder.send(packets, is_wanted)
                except av.FFmpegError:
                    if (
                        packet_frame >= first_valid
                    ):  # earlier ones may refer to what was not decoded
                        raise
            continue
        frame = decoder.ready.pop(0)
        number = -1 if frame.pts is None else int(frame_of_packet[frame.pts])
        if number < first_valid or number == previous:
            continue
        if frame.is_corrupt or not previous < number <= frames[taken]:
            raise _LostFrame
        if must_see_key and not (frame.key_frame and number == first_valid):
            raise _LostFrame
        previous, must_see_key = number, False
        if number == frames[taken]:
            taken += 1
            yield frame
    if stays_ready:
        decoder.next_frame = last + 1
