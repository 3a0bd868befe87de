"""What goes in, and what comes out."""

import dataclasses
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import as_array, as_images, noise

CLIP = noise(3, 3, 17, 11)
STEPS = [ca.RandomHorizontalFlip(p=1), ca.Resize((12, 9)), ca.Crop(1, 2, 8, 6)]
AUG = ca.Compose(STEPS)
WANTED = AUG(CLIP)


@pytest.fixture(params=["native", "torch", "pil"])
def aug(request):
    return ca.Compose(STEPS, backend=request.param)


def test_each_kind_comes_out_as_it_went_in(aug):
    wanted = aug(CLIP)
    assert np.array_equal(aug(as_array(CLIP)), as_array(wanted))
    assert np.array_equal(aug(list(as_array(CLIP))), as_array(wanted))
    assert torch.equal(aug(list(CLIP)), wanted)
    images = aug(as_images(CLIP))
    assert all(isinstance(image, Image.Image) for image in images)
    assert np.array_equal(np.stack(images), as_array(wanted))


def test_images_and_batches(aug):
    wanted = aug(CLIP)
    assert torch.equal(aug(CLIP[1]), wanted[1])
    assert np.array_equal(aug(as_array(CLIP)[1]), as_array(wanted)[1])
    assert np.array_equal(aug(as_images(CLIP)[1]), as_array(wanted)[1])
    batch, both = torch.stack([CLIP, CLIP.flip(0)]), torch.stack([wanted, wanted.flip(0)])
    assert torch.equal(aug(batch), both)
    assert torch.equal(aug(list(batch)), both)
    assert np.array_equal(aug(as_array(batch)), as_array(both))
    assert np.array_equal(np.array(aug([as_images(clip) for clip in batch])), as_array(both))


@pytest.mark.parametrize("step", [ca.ToImage(), ca.PILToTensor(), ca.ToDtype(torch.uint8)])
@pytest.mark.parametrize("kind", [as_array, as_images])
def test_conversions_give_channels_first_tensors(aug, kind, step):
    assert torch.equal(ca.Compose([aug, step])(kind(CLIP)), aug(CLIP))


@pytest.mark.parametrize("kind", [as_array, as_images, torch.clone])
def test_to_tensor_scales_every_kind(aug, kind):
    torch.testing.assert_close(ca.Compose([aug, ca.ToTensor()])(kind(CLIP)), aug(CLIP) / 255)


def test_to_pil_image():
    images = ca.Compose([ca.ToTensor(), ca.ToPILImage()])(CLIP)
    assert np.array_equal(np.stack(images), as_array(CLIP))
    assert ca.ToPILImage()(CLIP[0, :1]).mode == "L"
    assert ca.ToPILImage("HSV")(CLIP[0]).mode == "HSV"
    depth = noise(1, 5, 6, dtype=torch.float32) * 1000
    assert np.array_equal(ca.ToPILImage("F")(depth), depth[0])


@pytest.mark.parametrize("layout", ["TCHW", "THWC", "CTHW"])
def test_a_stated_layout_is_read_and_kept(aug, layout):
    order = ["TCHW".index(axis) for axis in layout]
    given, wanted = CLIP.permute(order).contiguous(), aug(CLIP).permute(order)
    stated = ca.Compose([aug], layout=layout)
    assert torch.equal(stated(given), wanted)
    assert torch.equal(stated(given[None]), wanted[None])
    assert np.array_equal(stated(given.numpy()), wanted.numpy())
    assert torch.equal(ca.Compose([stated, ca.ToImage()])(as_images(CLIP)), wanted)
    assert torch.equal(ca.Compose([aug, ca.ToLayout(layout)])(CLIP), wanted)


def test_an_ambiguous_shape_is_not_guessed():
    clip, normalize = torch.zeros(3, 3, 8, 8), ca.Normalize([0, 1, 2], [1, 1, 1])
    assert normalize(clip)[0, :, 0, 0].tolist() == [0, -1, -2]
    assert ca.Compose([normalize], layout="CTHW")(clip)[:, 0, 0, 0].tolist() == [0, -1, -2]


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (3,), (0, 1, 2, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_negative_strides(aug, axes, dtype):
    view = np.flip(as_array(noise(2, 3, 40, 90)).astype(dtype), axes)
    assert np.array_equal(aug(view), aug(view.copy()))
    mirror = ca.Compose([ca.RandomHorizontalFlip(1)], backend=aug.backend)
    assert np.array_equal(mirror(view), view[:, :, ::-1])


def test_unusual_memory(aug, tmp_path):
    array = as_array(CLIP)
    np.save(tmp_path / "clip.npy", array)
    assert np.array_equal(aug(np.load(tmp_path / "clip.npy", mmap_mode="r")), aug(array))
    grey = CLIP[:1, :1].expand(4, 3, -1, -1)
    assert torch.equal(aug(grey), aug(grey.contiguous()))
    floats = array.astype(np.float32)
    assert np.array_equal(aug(floats.astype(">f4")), aug(floats))
    unaligned = np.frombuffer(b"\0" + floats.tobytes(), np.float32, offset=1).reshape(floats.shape)
    assert np.array_equal(aug(unaligned), aug(floats))
    mixed_strides = [CLIP[0], torch.from_numpy(array[1]).permute(2, 0, 1), CLIP[2]]
    assert torch.equal(aug(mixed_strides), aug(CLIP))


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK", "YCbCr", "F", "I;16"])
def test_pil_modes_are_kept(aug, mode):
    image = as_images(CLIP)[0].convert("L" if mode == "I;16" else mode).convert(mode)
    result = aug(image)
    assert result.mode == mode
    assert np.array_equal(np.atleast_3d(result), aug(np.atleast_3d(image)))


def test_palette_and_borrowed_images(aug):
    image = as_images(CLIP)[0].quantize(16)
    assert aug(image) == aug(image.convert("RGB"))
    borrowed = as_images(CLIP[:, :1])
    assert aug(borrowed) == aug([image.copy() for image in borrowed])


def test_an_image_too_large_for_one_block():
    image = as_images(CLIP)[0].resize((3000, 2000))
    pipeline = ca.Compose([ca.Crop(1500, 2000, 300, 400), ca.Resize(20), ca.ToImage()])
    assert torch.equal(pipeline(image), pipeline(np.asarray(image)))


@pytest.mark.parametrize("backend", ["native", "torch", "pil"])
@pytest.mark.parametrize("step", [ca.Identity(), ca.Crop(0, 0, 4, 4)])
def test_the_result_owns_exactly_its_memory(backend, step):
    clip = CLIP.clone()
    result = ca.Compose([step], backend=backend)(clip)
    assert result.untyped_storage().nbytes() == result.nbytes
    result.zero_()
    assert torch.equal(clip, CLIP)
    images = as_images(CLIP)
    assert ca.Compose([step], backend=backend)(images)[0] is not images[0]


Pair = namedtuple("Pair", "clip label")


@dataclasses.dataclass(frozen=True)
class Record:
    name: str
    video: torch.Tensor


def test_structures_are_kept():
    sample = OrderedDict(label=3, inner={"video": CLIP, "path": "a.mp4"}, actions=torch.ones(3, 7))
    result = AUG(sample)
    assert type(result) is OrderedDict
    assert torch.equal(result["inner"]["video"], WANTED)
    assert (result["label"], result["inner"]["path"]) == (3, "a.mp4")
    assert result["actions"] is sample["actions"]
    assert sample["inner"]["video"] is CLIP
    assert torch.equal(AUG(Pair(CLIP, 1)).clip, WANTED)
    assert torch.equal(AUG(Record("a", CLIP)).video, WANTED)
    clip, label = AUG(CLIP, 7)
    assert (clip.shape, label) == (WANTED.shape, 7)
    clips, labels = AUG([CLIP[None], torch.tensor([4])])
    assert (clips.shape, labels.tolist()) == ((1, *WANTED.shape), [4])


def test_a_list_of_samples_is_a_collated_batch():
    samples = [
        {"video": CLIP, "label": 1, "name": "a", "tokens": torch.ones(2)},
        {"video": noise(3, 3, 30, 40), "label": 2, "name": "b", "tokens": torch.ones(5)},
    ]
    batch = AUG(samples)
    assert torch.equal(batch["video"], torch.stack([AUG(each["video"]) for each in samples]))
    assert (batch["label"].tolist(), batch["name"]) == ([1, 2], ["a", "b"])
    assert [len(tokens) for tokens in batch["tokens"]] == [2, 5]
    clips, labels = AUG([(CLIP, 1), (CLIP, 2)])
    assert (len(clips), labels.tolist()) == (2, [1, 2])


def test_torchvision_wrappers_come_out_as_themselves():
    video, image = AUG(tv_tensors.Video(CLIP)), AUG(tv_tensors.Image(CLIP[0]))
    assert (type(video), type(image)) == (tv_tensors.Video, tv_tensors.Image)
    assert torch.equal(video, WANTED)


@pytest.mark.parametrize("layout", ["TCHW", "CTHW"])
def test_gradients_flow(layout):
    steps = [ca.RandomResizedCrop(4), ca.RandomHorizontalFlip(), ca.Pad(1, 0, "reflect"), ca.Pad(1)]
    pipeline = ca.Compose([*steps, ca.Normalize([0.1, 0.2], [2, 3]), ca.ToLayout(layout)])
    batch = noise(2, 2, 2, 6, 7, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: pipeline(x, seed=1), batch, fast_mode=True)
    with torch.no_grad():
        detached = pipeline(batch, seed=1)
    torch.testing.assert_close(pipeline(batch, seed=1), detached)
