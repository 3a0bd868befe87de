"""The pipelines that published models were trained and evaluated with.

Each recipe is a function that builds an ordinary `Compose`. Its first argument is `train`, and the
others go by keyword. Print a pipeline to see its steps and their arguments, and edit its
`transforms` list to change it::

    aug = ca.recipes.x3d()
    aug.transforms.insert(3, ca.ColorJitter(0.2, 0.2))
    clip = aug(ca.open("run.mp4"))

A pipeline takes a whole video, as a tensor, an array, PIL frames or a `LazyClip`, and picks frames
from it. If you have already picked the frames, pass `num_frames=None`, or they are picked again.
Give targets for every frame of the video, and they follow the frames that are picked.
A video that is too short holds its last frame, except in `cvrl`, `raft`, `videomae_ssv2`, `wan` and
the two for Qwen.

Results are float32, in the range and the order of axes that each model takes. That is (C, T, H, W)
for recognition and `wan`, patches for Qwen, and otherwise (T, C, H, W). Pass `layout` for another
order, such as "TCHW" for Hugging Face's video models.

Evaluation takes the middle of what it is given. Published scores usually average several clips of
each video, which `VideoDataset` gives with `clips_per_video` and `clip_frames`.

`slowfast`, `x3d`, `mvit`, `video_resnet` and `vjepa2` pick frames by their timestamps. They take a
clip that has none to be at 30 fps, unless you set `aug.transforms[0].source_fps`. A faster video
needs more frames for the same time, so choose `clip_frames` for your fastest video. If it is too
small, a warning says how many frames are needed.

Every recipe differs from its original in these ways:

- Converting to float and normalising come last, where they need no pass of their own. So a uint8
  clip is rounded after its resize, by up to half a level. SlowFast's code and torchvision's
  training resize floats.
- Pixels are computed as torchvision does it, and not as Pillow, OpenCV or TensorFlow do. Hue and
  saturation differ most.
- Random draws have the original's distributions, but not its sequence of numbers.
"""

from clipaug.recipes.classification import (
    cvrl,
    mixing,
    mvit,
    slowfast,
    video_resnet,
    videomae,
    videomae_pretrain,
    videomae_pretrain_ssv2,
    videomae_ssv2,
    vjepa2,
    x3d,
)
from clipaug.recipes.generation import qwen2_5_vl, qwen3_vl, wan
from clipaug.recipes.restoration import basicvsr, real_basicvsr
from clipaug.recipes.robots import drq, lerobot
from clipaug.recipes.tracking import motip, motip_still, raft, sam2

__all__ = [
    "basicvsr",
    "cvrl",
    "drq",
    "lerobot",
    "mixing",
    "motip",
    "motip_still",
    "mvit",
    "names",
    "qwen2_5_vl",
    "qwen3_vl",
    "raft",
    "real_basicvsr",
    "sam2",
    "slowfast",
    "video_resnet",
    "videomae",
    "videomae_pretrain",
    "videomae_pretrain_ssv2",
    "videomae_ssv2",
    "vjepa2",
    "wan",
    "x3d",
]


def names() -> list[str]:
    """List the recipes that can be called with no argument, or with `train=False`.

    Returns:
        The names of all functions here but `mixing` and `names`, in alphabetical order.

    Example:
        >>> "x3d" in ca.recipes.names()
        True
    """
    return [name for name in __all__ if name not in ("mixing", "names")]


def __dir__() -> list[str]:
    return __all__.copy()
