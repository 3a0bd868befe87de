"""`with_transform` on the real library's columns."""

import pickle

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import clipaug as ca
from tests.support.videos import HAS_TORCHCODEC, decode_all, moving_frames, write_video

FIXED = ca.Compose([ca.CenterTemporalCrop(3, stride=2), ca.CenterCrop(16), ca.ToImage()])
FRAMES = moving_frames(8, (24, 32))
PLANAR = torch.from_numpy(FRAMES).permute(0, 3, 1, 2)


def table(feature, value, rows=2):
    features = datasets.Features(clip=feature, label=datasets.Value("int64"))
    return datasets.Dataset.from_dict({"clip": [value] * rows, "label": range(rows)}, features)


def check(dataset, wanted, **options):
    dataset = dataset.with_transform(ca.OnColumn(FIXED, "clip", **options))
    assert dataset[1]["label"] == 1
    assert dataset[1]["clip"].dtype == wanted.dtype
    assert torch.equal(dataset[1]["clip"], wanted)
    (batch,) = DataLoader(dataset, batch_size=2)
    assert torch.equal(batch["clip"], torch.stack([wanted, wanted]))
    assert batch["label"].tolist() == [0, 1]


@pytest.mark.parametrize("decode", [True, False])
def test_image_columns(decode):
    images = [Image.fromarray(frame) for frame in FRAMES]
    check(table(datasets.List(datasets.Image(decode=decode)), images), FIXED(PLANAR))


def test_a_column_of_single_images():
    dataset = table(datasets.Image(), Image.fromarray(FRAMES[0]))
    row = dataset.with_transform(ca.OnColumn(ca.Crop(1, 2, 3, 4), "clip"))[0]
    assert np.array_equal(row["clip"], FRAMES[0, 1:4, 2:6])


@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.parametrize("decode", [True, False] if HAS_TORCHCODEC else [False])
def test_video_columns(tmp_path, decode, embedded):
    path = write_video(tmp_path / "a.mp4")
    value = {"path": "elsewhere.mp4", "bytes": path.read_bytes()} if embedded else str(path)
    dataset = table(datasets.Video(decode=decode), value)
    check(dataset, FIXED(dataset[0]["clip"][:] if decode else decode_all(path)))


def test_a_column_of_paths(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    check(table(datasets.Value("string"), str(path)), FIXED(decode_all(path)))


@pytest.mark.parametrize("length", [8, None])
def test_array_columns(length):
    def column(frames):
        return table(datasets.Array4D((length, 24, 32, 3), frames.dtype.name), frames)

    floats, wide = FRAMES.astype("float32") / 255, FRAMES.astype("uint16") * 257
    check(column(FRAMES), FIXED(PLANAR))
    check(column(floats), FIXED(floats))
    check(column(wide), FIXED(wide), dtype="uint16")
    with pytest.raises(ValueError, match=r"do not fit uint8\. Pass the column's dtype="):
        check(column(wide), None)


def test_each_row_draws_alone_also_in_workers(tmp_path):
    dataset = table(datasets.Video(decode=False), str(write_video(tmp_path / "a.mp4")), rows=8)
    on_rows = pickle.loads(pickle.dumps(ca.OnColumn(ca.RandomResizedCrop(8), "clip")))
    torch.manual_seed(0)
    batches = DataLoader(dataset.with_transform(on_rows), batch_size=4, num_workers=2)
    assert len(torch.cat([batch["clip"] for batch in batches]).unique(dim=0)) == 8


def test_a_stream(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    stream = table(datasets.Video(decode=False), str(path)).to_iterable_dataset()
    rows = list(stream.map(ca.OnColumn(FIXED, "clip"), batched=True, batch_size=2))
    assert torch.equal(rows[1]["clip"], FIXED(decode_all(path)))
    with pytest.raises(TypeError, match="batched=True"):
        list(stream.map(ca.OnColumn(FIXED, "clip")))


def test_mistakes():
    dataset = table(datasets.Video(), None)
    with pytest.raises(ValueError, match=r"one of \['clip', 'label'\], got 'video'"):
        dataset.with_transform(ca.OnColumn(FIXED, "video"))[0]
    with pytest.raises(ValueError, match="a row has no 'clip'"):
        dataset.with_transform(ca.OnColumn(FIXED, "clip"))[0]


def test_frames_of_different_sizes_are_named():
    with pytest.raises(ValueError, match="a row of 'video' holds lists of different lengths"):
        ca.OnColumn(ca.Identity(), "video")({"video": [[[[[1]]], [[[1], [2]]]]]})
