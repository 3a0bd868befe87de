"""Intrinsics follow the picture, and sparse depth keeps its holes."""

import random

import pytest
import torch

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(3, 3, 48, 64)
K = torch.tensor([[70, 0.4, 30.5], [0, 66, 26], [0, 0, 1]], dtype=torch.float64)
POINTS = torch.rand(20, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
POINTS = POINTS * 2 + torch.tensor([-1, -1, 3])


def _projected(matrices, points):
    image = points @ matrices[..., :3, :3].mT
    return image[..., :2] / image[..., 2:]


def _step(rand):
    crop = ca.RandomResizedCrop((rand.randint(20, 70), rand.randint(20, 70)))
    return rand.choice(
        [
            crop,
            ca.RandomCrop(30, 5, pad_if_needed=True),
            ca.RandomHorizontalFlip(),
            ca.RandomVerticalFlip(),
            ca.Letterbox((40, 90)),
            ca.RandomAffine(0, (0.2, 0.2), (0.7, 1.4), shear=10),
            ca.RandomRotate90(2),
            ca.PerFrame([crop, ca.RandomHorizontalFlip()]),
            ca.Drift(crop),
            ca.RandomTemporalCrop(4, if_short="loop"),
        ]
    )


@pytest.mark.parametrize("flip", ["negate", "mirror"])
@pytest.mark.parametrize("seed", range(50))
def test_a_point_projected_by_the_moved_camera_lands_on_its_moved_keypoint(flip, seed):
    rand = random.Random(seed)
    centers, normalized = rand.choice(["half", "whole"]), rand.random() < 0.3
    shift, aug = 0.5 * (centers == "whole"), ca.Compose([_step(rand) for _ in range(4)])
    given = rand.choice([K, torch.block_diag(K, torch.ones(1, 1)), K.expand(3, 3, 3)]).clone()
    given[..., :2, :] /= torch.tensor([[64], [48]]) if normalized else 1
    camera = ca.Camera(given, flip=flip, centers=centers, normalized=normalized)
    points = ca.Keypoints(_projected(K, POINTS).expand(3, -1, -1) + shift)
    clip, camera, points = aug(CLIP, camera, points, seed=seed)
    landed = _projected(camera.data, POINTS * camera.signs[..., None, :])
    landed = landed * torch.tensor(clip.shape[:1:-1] if normalized else 1) + shift
    torch.testing.assert_close(landed.expand_as(points.data), points.data)
    assert flip == "negate" or (camera.data.diagonal(0, -2, -1) > 0).all()


def test_each_choice_for_a_flip():
    def flipped(choice):
        return ca.RandomHorizontalFlip(1)(CLIP, ca.Camera(K, flip=choice))[1].data[0].tolist()

    assert flipped("negate") == [-70, -0.4, 33.5]
    assert flipped("mirror") == [70, -0.4, 33.5]
    assert flipped("keep") == [70, 0.4, 30.5]
    with pytest.raises(ValueError, match="say what that does to K"):
        flipped(None)


@pytest.mark.parametrize(
    "step",
    [
        ca.RandomRotation((1, 2)),
        ca.RandomRotate90(1),
        ca.RandomPerspective(p=1),
        ca.ElasticTransform(),
        ca.LensDistortion(p=1),
    ],
    ids=str,
)
def test_what_no_k_can_express_is_refused(step):
    with pytest.raises(ValueError, match=r"input\[1\]: no K can express"):
        step(CLIP, ca.Camera(K, flip="negate"))


@pytest.mark.parametrize("split", ["auto", 0, None])
def test_a_loader_stacks_bare_matrices_that_keys_names(split):
    aug = ca.Compose([ca.RandomResizedCrop(16)], keys={"K": "camera"})
    dataset = [{"video": CLIP, "K": K.numpy()}] * 3
    (batch,) = ca.ClipLoader(dataset, aug, batch_size=3, num_workers=0, seed=0, split=split)
    plans = [aug.sample(dataset[at], seed=(0, 0, at, 0)) for at in range(3)]
    torch.testing.assert_close(batch["K"], torch.stack([plan.matrix[0] @ K for plan in plans]))


@pytest.mark.parametrize("key", ["K", "intrinsics", "camera_matrix", "cam_K", "left.K"])
@pytest.mark.parametrize("value", [K, K.numpy(), K.tolist(), K.expand(3, 3, 3)], ids=type)
def test_bare_intrinsics_do_not_pass_stale(key, value):
    sample = {"video": CLIP, key: value}
    with pytest.raises(ValueError, match=f"{key}'. looks like a camera's intrinsics"):
        ca.CenterCrop(16)(sample)
    with pytest.warns(UserWarning, match="ca.Camera"):
        ca.apply(ca.CenterCrop(16).sample(CLIP), sample)
    assert ca.Compose([ca.Resize((48, 64)), ca.ColorJitter(0.2)])(sample)[key] is value


def test_other_matrices_pass():
    sample = {"video": CLIP, "rotation": K, "K": ca.Keep(K), "mask_ratio": 3, "track": K}
    assert ca.CenterCrop(16)(sample)["rotation"] is K


@pytest.mark.parametrize(
    ("hole", "dtype"), [(0, torch.float32), (torch.nan, torch.float16), (0, torch.uint16)]
)
def test_sparse_depth_is_not_blended_with_its_holes(hole, dtype):
    ramp = torch.linspace(900, 1100, 64).expand(3, 48, 64)
    depth = ramp.where(noise(3, 48, 64) < 80, hole).to(dtype)
    aug = ca.Compose([ca.RandomResizedCrop(70), ca.RandomRotation(20), ca.Pad(2)])
    blended, nearest, dense, naive = aug(
        CLIP,
        ca.Map(depth, interpolation="bilinear", invalid=hole),
        ca.Map(depth, invalid=hole),
        ca.Map(ramp, interpolation="bilinear"),
        ca.Map(depth.float().nan_to_num(), interpolation="bilinear"),
        seed=0,
    )[1:]
    values, valid = blended.data.float(), nearest.data.float() > 0
    assert blended.data.dtype is dtype
    assert torch.equal(values > 0, valid)
    assert values[valid].min() >= 900 > 3 * naive.data[valid].min()
    assert not torch.equal(values[valid], nearest.data.float()[valid])
    assert (values - dense.data)[valid & (dense.data >= 900)].abs().mean() < 1.5


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[100, 0, 0], [0, 100, 0], [40, 30, 1]], "transposed"),
        ([[0.58, 0, 0.5], [0, 1.92, 0.5], [0, 0, 1]], "normalized=True"),
    ],
)
def test_a_matrix_in_another_form_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        ca.Camera(matrix)
