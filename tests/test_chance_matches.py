"""Sizes that match by chance do not end a run."""

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import noise
from tests.support.videos import write_video

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLIP, CROP = noise(77, 3, 8, 8), ca.CenterTemporalCrop(4)


@pytest.mark.parametrize(
    "tokens",
    [torch.arange(77), np.arange(77), [*range(77)], (*range(77),), ["word"] * 77],
    ids=["tensor", "array", "list", "tuple", "words"],
)
def test_a_flat_array_only_warns(tokens):
    with pytest.warns(UserWarning, match=r"\['input_ids'\].*ca\.Series.*ca\.Keep"):
        result = CROP({"video": CLIP, "input_ids": tokens})
    assert result["input_ids"] is tokens
    assert torch.equal(result["video"], CLIP[36:40])
    CROP({"video": CLIP, "input_ids": ca.Keep(tokens)})
    CROP({"video": CLIP[1:], "input_ids": tokens})


@pytest.mark.parametrize(
    "batch",
    [
        {"video": torch.stack([CLIP] * 2), "input_ids": torch.ones(2, 77)},
        {"video": [CLIP, CLIP[1:]], "input_ids": [[1] * 77] * 2},
        [{"video": CLIP, "input_ids": torch.ones(77)}] * 2,
    ],
)
def test_so_does_one_for_each_clip_of_a_batch(batch):
    with pytest.warns(UserWarning, match="input_ids"):
        assert CROP(batch)["video"].shape == (2, 4, 3, 8, 8)


@pytest.mark.parametrize("rows", [torch.zeros(77, 7), np.zeros((77, 1)), [[0, 1]] * 77])
def test_rows_still_raise(rows):
    with pytest.raises(ValueError, match="a row for each of the clip's 77 frames"):
        CROP({"video": CLIP, "actions": rows})


def test_a_datasets_own_label_passes(tmp_path):
    labels = np.eye(2, 6, dtype=np.float32)
    videos = ca.VideoDataset([write_video(tmp_path / "a.mp4", 6)] * 2, labels)
    assert CROP(videos[1])[1].tolist() == labels[1].tolist()
    for split in ("auto", None, 0):
        ((_, found),) = ca.ClipLoader(videos, CROP, batch_size=2, split=split, num_workers=0)
        assert found.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("clips", "key", "value"),
    [
        ((24, 2, 3, 24, 40), "labels", torch.ones(24, 40)),  # a batch as large as a frame is high
        ((32, 2, 3, 9, 16), "text_mask", torch.ones(32, 57)),  # 32 to 57 is nearly 9 to 16
        ((2, 3, 16, 16), "attention_mask", torch.ones(77, 77)),
        ((5, 2, 3, 8, 8), "num_boxes", torch.ones(5)),
        ((2, 3, 8, 8), "num_keypoints", torch.ones(6)),
    ],
)
def test_values_that_only_resemble_targets_pass(clips, key, value):
    assert ca.Resize(4)({"video": noise(*clips), key: value})[key] is value


def test_masks_of_a_batch_still_raise():
    with pytest.raises(ValueError, match="What is the second one"):
        ca.Resize(4)({"video": noise(24, 2, 3, 24, 40), "x": torch.ones(24, 24, 40)})


def test_a_spectrogram_beside_a_video_of_one_frame_only_warns():
    audio = torch.ones(1, 128, 400)
    with pytest.warns(UserWarning, match=r"\['audio'\]"):
        assert ca.Resize(4)({"video": CLIP[:1], "audio": audio})["audio"] is audio


def test_a_label_with_as_many_classes_as_frames_only_warns():
    clip, label = torch.zeros(4, 3, 8, 8, dtype=torch.uint8), ca.Label(torch.arange(4))
    with pytest.warns(UserWarning, match=r"a class for each frame, use ca\.Series"):
        assert ca.CenterTemporalCrop(2)(clip, label)[1].data.tolist() == [0, 1, 2, 3]


def test_as_many_views_as_clips_in_a_split():
    clips = torch.arange(2 * 4 * 3 * 20 * 24).view(2, 4, 3, 20, 24).byte()
    samples = [{"video": clip, "mask": ca.Mask(clip[:, 0])} for clip in clips]
    aug = ca.Compose([ca.Views(ca.RandomResizedCrop(8), 2), ca.RandomVerticalFlip(1)])
    in_worker, on_device = aug.split(1)
    batch = on_device(ca.collate([in_worker(own, seed=at) for at, own in enumerate(samples)]))
    wanted = aug(samples, seeds=[0, 1])
    for view in range(2):
        assert torch.equal(batch["video"][view], wanted["video"][view])
        assert torch.equal(batch["mask"][view].data, wanted["mask"][view].data)
