"""Published pipelines. Each function gives a new, ordinary `Compose`, to print and to edit.

All but `mixing` take `train` first and all else by keyword. With `num_frames=None` they keep the
frames that they are given. docs/recipes.md says where each differs from its original.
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
from clipaug.recipes.tracking import motip, motip_still, raft, sam2

__all__ = [
    "cvrl",
    "mixing",
    "motip",
    "motip_still",
    "mvit",
    "names",
    "raft",
    "sam2",
    "slowfast",
    "video_resnet",
    "videomae",
    "videomae_pretrain",
    "videomae_pretrain_ssv2",
    "videomae_ssv2",
    "vjepa2",
    "x3d",
]


def names() -> list[str]:
    """The recipes here: each is called with no argument to train, or with `train=False`."""
    return [name for name in __all__ if name not in ("mixing", "names")]


def __dir__() -> list[str]:
    return __all__.copy()
