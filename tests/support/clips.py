"""Seeded clips, in every dtype and in awkward memory."""

import torch
from PIL import Image

from clipaug.plan.spec import DTYPES

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(*shape, dtype=torch.uint8, seed=0):
    """Noise is the hardest picture for a filter to get right."""
    values = torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    if not dtype.is_floating_point:
        values = (values * (torch.iinfo(dtype).max + 1)).floor()
    return values.to(dtype)


def as_array(clip):
    return clip.movedim(-3, -1).contiguous().numpy()


def as_images(clip):
    return [
        Image.fromarray(frame.squeeze(2) if frame.shape[2] == 1 else frame)
        for frame in as_array(clip)
    ]


def restrided(rand, clip):
    """The same values with the axes in any order in memory, and with gaps."""
    order = rand.choice([[0, 1, 2, 3], [0, 2, 3, 1], [0, 2, 3, 1], rand.sample(range(4), 4)])
    steps = [rand.choice([1, 1, 1, 1, 2]) for _ in order]
    margins = [rand.choice([0, 0, 1]) for _ in order]
    stored = clip.permute(order)
    sizes = [n * step + more for n, step, more in zip(stored.shape, steps, margins, strict=True)]
    window = tuple(slice(more, None, step) for step, more in zip(steps, margins, strict=True))
    view = noise(*sizes, dtype=clip.dtype, seed=1)[window].copy_(stored)
    return view.permute([order.index(axis) for axis in range(4)])


def random_side(rand, most):
    return rand.choice([1, 2, rand.randint(3, 20), *(rand.randint(3, most) for _ in range(5))])


def random_clip(
    rand, most=150, dtypes=(*DTYPES, *[torch.uint8] * 5), channels=(1, 2, 3, 3, 3, 4, 5)
):
    shape = (
        rand.randint(1, 2),
        rand.choice(channels),
        random_side(rand, most),
        random_side(rand, most),
    )
    return restrided(rand, noise(*shape, dtype=rand.choice(dtypes), seed=rand.getrandbits(32)))
