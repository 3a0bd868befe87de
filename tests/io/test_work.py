"""How much of a video is read and decoded."""

import pytest
import torch

import clipaug as ca
from clipaug.io.video import packets, reuse
from clipaug.io.video.decoder import Decoder
from clipaug.plan.stage import Region
from tests.support.videos import write_video


@pytest.fixture
def work(monkeypatch):
    """The numbers of the packets that were sent to a decoder, and of those that gave a frame."""
    reuse.forget_all()
    sent, decoded, send, drain = [], [], Decoder.send, Decoder.drain

    def noted(frames):
        decoded.extend(frame.pts for frame in frames)
        return frames

    def noting_send(decoder, *arguments):
        sent.append(decoder.next_packet)
        return noted(send(decoder, *arguments))

    monkeypatch.setattr(Decoder, "send", noting_send)
    monkeypatch.setattr(Decoder, "drain", lambda decoder: noted(drain(decoder)))
    return sent, decoded


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx265"), ("a.avi", "mpeg4")],
)
def test_opening_decodes_one_frame(tmp_path, work, name, codec):
    assert len(ca.open(write_video(tmp_path / name, 40, codec=codec))) == 40
    assert work[1] == [0]


def test_packed_b_frames_are_counted_without_decoding(media, work):
    assert len(ca.open(media / "ucf_style.avi")) == 164
    assert work[1] == [0]


def test_an_mp4_file_is_indexed_from_its_header(video, monkeypatch):
    monkeypatch.delattr(packets, "_scanned")
    assert len(ca.open(video)) == 60


def test_far_frames_are_reached_by_seeking(video, work):
    clip = ca.open(video)
    work[0].clear()
    clip.read([15, 51])
    assert work[0] == [12, 13, 48, 49]  # a keyframe, and the P frame that is shown third after it


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_unwanted_frames_are_skipped(tmp_path, work, codec):
    settings = "log-level=none:bframes=3:b-adapt=0:b-pyramid=0:scenecut=0"
    options = {f"{codec[3:]}-params": settings}
    clip = ca.open(write_video(tmp_path / "a.mp4", 41, codec=codec, options=options))
    clip.close()
    work[1].clear()
    clip.read([2, 21])
    assert len(work[1]) == 8  # those two, and every fourth up to 20


def test_reading_in_order_decodes_each_frame_once(tmp_path, work):
    clip = ca.open(write_video(tmp_path / "a.mp4", 40, options={"x264-params": "scenecut=0"}))
    for start in range(0, 40, 3):
        clip[start : start + 3].read()
    assert sorted(work[1]) == list(range(40))


def test_a_pipeline_decodes_only_its_frames(video, frames, work):
    aug = ca.Compose([ca.CenterTemporalCrop(4, stride=2), ca.RandomResizedCrop(32)])
    clip = ca.open(video)
    work[0].clear()
    assert torch.equal(aug(clip, seed=1), aug(frames, seed=1))
    assert set(work[0]) <= set(range(24, 36))


def test_only_the_region_is_kept(tmp_path):
    clip = ca.open(write_video(tmp_path / "a.mp4", 8, (240, 320)))
    parts = clip._decode(range(8), Region(10, 30, 10, 30))
    assert [part.base.nbytes for part in parts] == [20 * 20 * 3] * 8
