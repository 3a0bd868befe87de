"""Evaluation gives what the presets of torchvision's weights do."""

import pytest
import torch
from torchvision.models import optical_flow, video

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

RESNET, MVIT = ca.recipes.video_resnet, ca.recipes.mvit
S3D = {"size": 224, "resize": (256, 256)}
SWIN = {"size": 224, "resize": 256, "mean": MEAN, "std": STD}
CASES = {
    "R3D_18": (RESNET, {}),
    "MC3_18": (RESNET, {}),
    "R2Plus1D_18": (RESNET, {}),
    "MViT_V1_B": (MVIT, {}),
    "MViT_V2_S": (MVIT, {}),
    "S3D": (RESNET, S3D),
    "Swin3D_T": (RESNET, SWIN),
    "Swin3D_S": (RESNET, SWIN),
    "Swin3D_B": (RESNET, SWIN),
}


def _difference(recipe, model, size):
    clip = noise(5, 3, *size, dtype=torch.float32)
    theirs = getattr(video, f"{model}_Weights").DEFAULT.transforms()
    return (recipe(clip) - theirs(clip[list(recipe.sample(clip).frames)])).abs().max()


@pytest.mark.parametrize("size", [(256, 340), (360, 641), (431, 243), (97, 131)])
@pytest.mark.parametrize("model", CASES)
def test_video_weights(model, size):
    recipe, options = CASES[model]
    assert _difference(recipe(False, num_frames=2, **options), model, size) <= 1e-3


def test_the_comparison_can_fail():
    assert _difference(RESNET(False, num_frames=2, **SWIN), "MViT_V2_S", (256, 340)) > 0.1
    smoothed = RESNET(False, num_frames=2)
    smoothed.transforms[1].antialias = True
    assert _difference(smoothed, "R3D_18", (256, 340)) > 0.1


def test_raft_scales_alike_and_repeats_the_edge():
    pair = noise(2, 3, 20, 30)
    theirs = torch.stack(optical_flow.Raft_Large_Weights.DEFAULT.transforms()(*pair))
    wanted = torch.nn.functional.pad(theirs, (0, 2, 0, 4), "replicate")
    assert torch.allclose(ca.recipes.raft(False)(pair), wanted, atol=1e-6)
