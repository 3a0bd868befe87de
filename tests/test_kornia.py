"""kornia's augmentations as steps."""

import inspect

import kornia.augmentation as K
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import as_array, noise

STILL = noise(1, 3, 32, 32).expand(3, -1, -1, -1)


@pytest.mark.parametrize(
    "step",
    [
        K.RandomClahe((1.0, 40.0), (2, 2), p=1),
        K.RandomMotionBlur(5, 90.0, 0.5, p=1),
        K.RandomRain((5, 20), (2, 8), (-3, 3), p=1),
        K.RandomSnow((0.2, 0.8), (1.5, 3.0), p=1),
        K.RandomPlanckianJitter(p=1),
        K.RandomPlasmaShadow(p=1),
        K.RandomSaltAndPepperNoise(p=1),
    ],
    ids=lambda each: type(each).__name__,
)
def test_one_seeded_draw_for_each_clip(step):
    pipeline, state = ca.Compose([step, ca.RandomHorizontalFlip(0)]), torch.get_rng_state()
    result = pipeline([STILL] * 4, seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    assert (result.shape, result.dtype) == ((4, *STILL.shape), torch.uint8)
    assert (result == result[:, :1]).all()
    assert not (result == result[0]).all()
    assert np.array_equal(pipeline(as_array(STILL), seed=(1, 2)), as_array(result[2]))


def test_its_probability_is_drawn_for_each_clip():
    result = ca.Compose([K.RandomInvert(p=0.5)])([STILL] * 12, seed=0)
    inverted = [torch.equal(clip, 255 - STILL) for clip in result]
    assert [not torch.equal(clip, STILL) for clip in result] == inverted
    assert 0 < sum(inverted) < 12


def test_scopes():
    blur = K.RandomMotionBlur(5, 90.0, 0.5, p=1)
    frames, clips = ca.PerFrame(blur)(STILL, seed=0), ca.PerBatch(blur)([STILL] * 3)
    assert not (frames == frames[0]).all()
    assert (clips == clips[0]).all()


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (K.RandomMixUpV2(p=1.0), "RandomMixUpV2 mixes.*ca.MixUp"),
        (K.RandomCutMixV2(use_correct_lambda=True), "RandomCutMixV2 mixes"),
        (K.RandomMosaic(), "RandomMosaic mixes"),
        (K.RandomTransplantation(), "RandomTransplantation mixes"),
        (K.AugmentationSequential(K.ImageSequential(K.RandomMixUpV2())), "RandomMixUpV2 mixes"),
        (torch.nn.Sequential(K.RandomMixUpV2()), "RandomMixUpV2 mixes"),
        (v2.Compose([K.RandomMixUpV2()]), "RandomMixUpV2 mixes"),
        (K.RandomDepthicalFlip3D(), "channels for depth"),
        (K.RandomRotation3D(30.0), "channels for depth"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_steps_that_need_more_than_a_frame_are_refused(step, words):
    with pytest.raises(TypeError, match=f"^Compose: .*{words}"):
        ca.Compose([step])
    with pytest.raises(TypeError, match=f"^Lambda: .*{words}"):
        ca.Lambda(step)


def test_their_relatives_that_need_only_a_frame_run():
    assert torch.equal(ca.Compose([K.RandomHorizontalFlip3D(p=1)])(STILL), STILL.flip(-1))
    shuffled = ca.Compose([K.RandomJigsaw((2, 2), p=1)])(STILL, seed=0)
    assert not torch.equal(shuffled, STILL)
    assert torch.equal(shuffled.flatten().sort().values, STILL.flatten().sort().values)


GEOMETRIC = [
    K.CenterCrop((40, 50)),
    K.LongestMaxSize(50),
    K.PadTo((70, 90)),
    K.RandomAffine(20, (0.05, 0.05), (0.9, 1.1), 5, align_corners=True, p=1),
    K.RandomCrop((56, 70)),
    K.RandomCrop((60, 76), padding=(1, 2, 3, 4)),
    K.RandomCrop((66, 82), pad_if_needed=True),
    K.RandomHorizontalFlip(p=0.5),
    K.RandomPerspective(0.3, align_corners=True, p=1),
    K.RandomResizedCrop((50, 50), (0.8, 1.0)),
    K.RandomRotation(30.0, p=0.7),
    K.RandomShear(10.0, align_corners=True, p=1),
    K.RandomTranslate((-0.1, 0.1), align_corners=True, p=1),
    K.RandomVerticalFlip(p=1),
    K.Resize((40, 100)),
]
# Those that take no arguments, and then some that do.
INTENSITY = [
    kind(p=0.8)
    for kind in map(vars(K).get, sorted(K.__all__))
    if isinstance(kind, type) and issubclass(kind, K.IntensityAugmentationBase2D)
    if "Base" not in kind.__name__ and "Dissolving" not in kind.__name__  # which downloads a model
    if all(p.default is not p.empty for p in inspect.signature(kind).parameters.values())
] + [K.ColorJiggle(0.3, 0.3, 0.3, 0.1), K.RandomMotionBlur((3, 7), 90.0, 0.5, p=1)]


@pytest.mark.parametrize("step", GEOMETRIC + INTENSITY, ids=lambda each: type(each).__name__)
def test_a_clip_gets_what_each_of_its_frames_would_alone(step):
    clip, aug = noise(3, 3, 64, 80, dtype=torch.float32), ca.Compose([step])
    for seed in range(2):
        alone = torch.stack([aug(frame, seed=seed) for frame in clip])
        torch.testing.assert_close(aug(clip, seed=seed), alone, atol=1e-4, rtol=0)


def test_a_clip_takes_one_call():
    step, shapes = K.RandomMedianBlur(p=1), []
    ca.Compose([step])(STILL)  # the first use of a class is checked against one frame
    step.register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))
    ca.Compose([step])([STILL] * 2)
    assert shapes == [STILL.shape] * 2


@pytest.mark.parametrize("step", GEOMETRIC, ids=lambda each: type(each).__name__)
def test_geometric_steps_move_targets(step):
    y, x = torch.meshgrid(torch.arange(64) + 0.5, torch.arange(80) + 0.5, indexing="ij")
    batch = (-((x - 30) ** 2 + (y - 25) ** 2) / 8).exp().expand(4, 2, 3, 64, 80)
    point = ca.Keypoints(torch.tensor([30.0, 25]).expand(4, 2, 1, 2))
    clips, points, maps = ca.Compose([step])(
        batch, point, ca.Map(batch[:, :, :1], interpolation="bilinear"), seed=0
    )
    for plane, moved in zip(clips[:, 1, 0], points.data[:, 1, 0], strict=True):
        sums = plane.sum(0), plane.sum(1)
        centre = torch.stack([s @ (torch.arange(len(s)) + 0.5) / s.sum() for s in sums])
        assert (centre - moved).abs().max() < 0.25
    assert (maps.data - clips[:, :, :1]).abs().max() < 0.1


def test_a_step_with_no_matrix_is_refused_beside_targets():
    with pytest.raises(ValueError, match=r"RandomElasticTransform.* might move pixels"):
        ca.Compose([K.RandomElasticTransform()])(STILL, ca.Mask(STILL[:, 0]))
