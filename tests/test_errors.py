"""Bad input names the transform, the value and the fix."""

import re

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

CLIP = noise(2, 3, 18, 32)
RESIZE = ca.Resize((8, 8))
FINISH = ca.Compose([ca.ToTensor(), ca.Normalize(MEAN, STD)])


def _in_order(words):
    return ".*".join(map(re.escape, words.split(" | ")))


@pytest.mark.parametrize(
    ("transform", "given", "words"),
    [
        (RESIZE, CLIP[0, 0], "Resize: | (18, 32) | rank 2 | TCHW"),
        (RESIZE, CLIP[None, None], "Resize: | rank 6 | BTCHW"),
        (RESIZE, CLIP.permute(0, 2, 3, 1), 'Resize: | (2, 18, 32, 3) | layout="THWC"'),
        (RESIZE, CLIP.numpy(), 'Resize: | (2, 3, 18, 32) | layout="TCHW"'),
        (FINISH, CLIP.transpose(0, 1), 'Normalize: | 3 values | (3, 2, 18, 32) | layout="CTHW"'),
        (RESIZE, CLIP[:0], "Resize: | no frames | at least one"),
        (RESIZE, CLIP[None][:0], "Resize: | no clips"),
        (RESIZE, CLIP[..., :0], "Resize: | 2x3x18x0 | from 1"),
        (RESIZE, [], "Resize: | no frames | empty list | Pass"),
        (RESIZE, "run.mp4", "Resize: | str | Pass a tensor"),
        (RESIZE, {"video": None}, "Resize: | ['video'] | NoneType"),
        (RESIZE, CLIP.long(), "Resize: | int64 | uint8"),
        (RESIZE, np.zeros((2, 8, 8, 3), bool), "Resize: | bool | uint8"),
        (RESIZE, CLIP.float().to_sparse(), "Resize: | sparse | dense"),
        (RESIZE, Image.new("I", (4, 4)), "Resize: | mode I | Convert"),
        (RESIZE, [CLIP[0], CLIP[1, :, 1:]], "Resize: | frame 1 | (3, 17, 32) | one size"),
        (RESIZE, [Image.new("L", (4, 5)), Image.new("L", (4, 6))], "5x4 | frame 1 | 6x4"),
        (RESIZE, [Image.new("L", (4, 5)), Image.new("RGB", (4, 5))], "frame 1 | RGB"),
        (ca.RandomCrop(24), CLIP, "RandomCrop: | 24x24 | 18x32 | pad_if_needed=True"),
        (ca.Compose([ca.Crop(10, 0, 10, 5)]), CLIP, "Crop: | 10x5 | top=10 | 18x32 | Pad first"),
        (ca.Normalize(MEAN, STD), CLIP, "Normalize: | uint8 | ToDtype(torch.float32, scale=True)"),
        (ca.Pad(1, fill=300), CLIP, "Pad: | 300 | 0 to 255"),
        (ca.Pad(1, fill=(1, 2)), CLIP, "Pad: | 2 values | is 3"),
        (ca.Pad(-9), CLIP, "Pad: | -9 | leaves nothing"),
        (ca.Pad(60000), CLIP, "Pad: | 120018x120032 | smaller"),
        (ca.Resize(16000), CLIP, "Resize: | 16000x28444 | smaller"),
        (ca.Resize((16000, 16000)), CLIP[:1].expand(60000, -1, -1, -1), "Resize: | GB | smaller"),
        (ca.ScaleJitter((8, 8), (0.01, 0.02)), CLIP, "ScaleJitter: | 0x0 | larger"),
        (ca.ToPILImage("L"), CLIP, "ToPILImage: | 'L' | RGB"),
        (ca.PerFrame(ca.RandomResize(5, 500)), CLIP, "PerFrame: | frame 1 | one size"),
        (RESIZE, [CLIP, CLIP[:1]], "Resize: | 2x3x8x8 | 1x3x8x8 | one length"),
        (ca.Identity(), [CLIP, CLIP[..., 1:]], "18x32 | 18x31 | came in different | Resize"),
        (RESIZE, [CLIP, CLIP.permute(0, 2, 3, 1).numpy()], "tensor | array | one kind"),
        (
            ca.Compose([RESIZE, ca.RandomResize(5, 500), ca.Pad(2)]),
            [CLIP, CLIP[..., 1:]],
            "Compose: | cannot be stacked | RandomResize drew | ca.PerBatch",
        ),
        (RESIZE, {"video": CLIP, "mask": CLIP[:, 0]}, "['video'] | ['mask'] | What is the second"),
        (RESIZE, {"video": CLIP, "depth": CLIP[0, 0]}, "['depth'] | What is the second"),
        (RESIZE, (CLIP, CLIP[..., :4]), "[0] | [1] | What is the second"),
        (RESIZE, (CLIP, tv_tensors.Mask(CLIP[:, 0])), "[1] is a Mask | not supported"),
        (RESIZE, tv_tensors.Mask(CLIP), "is a Mask"),
        (ca.Compose([len, RESIZE]), CLIP, "Lambda(len) must return a clip | int"),
        (
            ca.Compose([RESIZE], backend="native"),
            CLIP.float().requires_grad_(),
            "native | gradient",
        ),
        (ca.Compose([RESIZE], backend="pil"), CLIP.to("meta"), 'pil | backend="auto"'),
        (ca.Compose([ca.Compose([], layout="CTHW")], layout="THWC"), CLIP, "one layout"),
    ],
)
def test_bad_input(transform, given, words):
    with pytest.raises(ValueError, match=_in_order(words)):
        transform(given, seed=0)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("Resize(10**6)", "Resize: size | 65,536 | 1000000"),
        ("Resize((60000, 60000))", "Resize: size | pixels"),
        ("Resize(0)", "Resize: size | from 1"),
        ("Resize(22.5)", "Resize: size | integer | 22.5"),
        ("Resize((1, 2, 3))", "Resize: size | (height, width)"),
        ("Resize(None)", "Resize: max_size | integer"),
        ("Resize(8, max_size=8)", "Resize: max_size | from 9"),
        ("Resize((8, 8), max_size=20)", "Resize: max_size | None"),
        ("Resize(8, 'lanczos')", "Resize: interpolation | 'bicubic' | 'lanczos'"),
        ("RandomResize(8, 8)", "RandomResize: max_size | from 9"),
        ("RandomShortestSize([])", "RandomShortestSize: min_size"),
        ("RandomResizedCrop(8, scale=(1, 0.5))", "scale | min <= max"),
        ("RandomResizedCrop(8, ratio=(0, 1))", "ratio | got 0"),
        ("RandomHorizontalFlip(1.5)", "RandomHorizontalFlip: p | 0 to 1 | 1.5"),
        ("RandomVerticalFlip(float('nan'))", "p | nan"),
        ("Crop(-1, 0, 4, 4)", "Crop: top | from 0"),
        ("Pad((1, 2, 3))", "Pad: padding | (left, top, right, bottom)"),
        ("Pad(1, padding_mode='wrap')", "padding_mode | 'symmetric' | 'wrap'"),
        ("Pad(1, fill='red')", "fill | 'red'"),
        ("RandomZoomOut(side_range=(0.5, 2))", "side_range | from 1"),
        ("Normalize([0.5], [0])", "Normalize: std | zeros"),
        ("ToDtype(torch.int64)", "ToDtype: dtype | torch.float32 | torch.int64"),
        ("ToLayout('HWC')", "layout | 'THWC'"),
        ("Compose(Identity())", "Compose: transforms | list"),
        ("Compose([ToTensor])", "class ToTensor | ToTensor(...)"),
        ("Compose([3])", "Compose: | callable | 3"),
        ("Compose([], backend='cuda')", "backend | 'triton' | 'cuda'"),
        ("RandomChoice([Identity()], p=[1, 2])", "RandomChoice: p | 1 weights"),
        ("RandomChoice([Identity()], p=[0])", "RandomChoice: p | not all zero"),
    ],
)
def test_bad_argument(source, words):
    with pytest.raises((ValueError, TypeError), match=_in_order(words)):
        eval(source, {**vars(ca), "torch": torch})


@pytest.mark.parametrize(
    ("given", "seeds", "words"),
    [
        (CLIP, {"seed": 1.5}, "seed | tuple of ints | 1.5"),
        (CLIP, {"seeds": [1]}, "seeds= is for a batch"),
        (CLIP[None], {"seeds": [1, 2]}, "each of the 1 clips"),
        (CLIP[None], {"seeds": [1], "seed": 1}, "both"),
    ],
)
def test_bad_seed(given, seeds, words):
    with pytest.raises((ValueError, TypeError), match=_in_order(words)):
        RESIZE(given, **seeds)


@pytest.mark.parametrize("name", ["CLIPAUG_BACKEND", "CLIPAUG_THREADS", "CLIPAUG_ISA"])
def test_bad_setting(name, monkeypatch):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(ValueError, match=f"{name}.*lots"):
        RESIZE(CLIP)
