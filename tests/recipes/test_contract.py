"""What every recipe promises: it is an ordinary pipeline, and gives the published shapes."""

import inspect
import pickle

import pytest
import torch

import clipaug as ca
from tests.support.clips import noise
from tests.support.recipes import OTHERS, RECOGNITION, small_recipe

SHORT = noise(3, 3, 48, 64)
_224, _256 = (3, 16, 224, 224), (3, 16, 256, 256)
_MOTIP = (30, 3, None, None)
# For three frames of 4:3, in training and in evaluation.
SHAPES = {
    "cvrl": ([_224] * 2, [(3, 32, 256, 256)] * 3),
    "motip": ([_MOTIP], [(3, 3, 800, 1066)]),
    "motip_still": ([_MOTIP], [(3, 3, 800, 1066)]),
    "mvit": ([_224] * 2, [_224]),
    "raft": ([(2, 3, 368, 768)], [(3, 3, 48, 64)]),
    "sam2": ([(8, 3, 1024, 1024)], [(3, 3, 1024, 1024)]),
    "slowfast": ([(3, 8, 224, 224), (3, 32, 224, 224)], [(3, 8, 256, 256), (3, 32, 256, 256)] * 3),
    "video_resnet": ([(3, 16, 112, 112)], [(3, 16, 112, 112)]),
    "videomae": ([_224], [_224] * 3),
    "videomae_pretrain": ([_224, (8, 14, 14)], [_224]),
    "videomae_pretrain_ssv2": ([_224, (8, 14, 14)], [_224]),
    "videomae_ssv2": ([_224], [_224] * 3),
    "vjepa2": ([_256, (8, 16, 16), (8, 16, 16)], [_256]),
    "x3d": ([_224], [_256] * 3),
}
KEEP_ALL_FRAMES = ("motip", "motip_still", "raft", "sam2")

every_name = pytest.mark.parametrize("name", RECOGNITION)
all_names = pytest.mark.parametrize("name", ca.recipes.names())
both_modes = pytest.mark.parametrize("train", [True, False], ids=["train", "eval"])


def _made(name, train=True, **options):
    return getattr(ca.recipes, name)(train, **options)


def _parts(result):
    return result if type(result) is tuple else (result,)


def _assert_shapes(result, wanted):
    for part, shape in zip(_parts(result), wanted, strict=True):
        assert part.dtype is (torch.bool if len(shape) == 3 else torch.float32)
        assert all(side in (None, own) for own, side in zip(part.shape, shape, strict=True))


def _same(one, other):
    return all(map(torch.equal, _parts(one), _parts(other)))


def test_every_recipe_is_listed():
    assert list(SHAPES) == RECOGNITION
    assert ca.recipes.names() == sorted([*RECOGNITION, *OTHERS])


@all_names
def test_signatures_are_alike(name):
    train, *others = inspect.signature(getattr(ca.recipes, name)).parameters.values()
    assert (train.name, train.default, others[0].name) == ("train", True, "num_frames")
    assert all(each.kind is each.KEYWORD_ONLY and each.default is not each.empty for each in others)


@all_names
@both_modes
def test_it_is_an_ordinary_pipeline(name, train):
    recipe = small_recipe(name, train)
    assert type(recipe) is ca.Compose
    assert {type(step).__name__ for step in recipe._walk()} <= set(ca.__all__) - {"Lambda"}
    assert not {*map(id, recipe._walk())} & {*map(id, _made(name, train)._walk())}
    video = SHORT[:1].expand(300, -1, -1, -1)
    plans = [recipe.sample(video, seed=seed) for seed in range(8)]
    assert (len(set(plans)) > 1) == (train and not name.startswith(("qwen", "wan")))
    rebuilt = eval(repr(recipe), {**vars(ca), "torch": torch})
    for twin in (rebuilt, pickle.loads(pickle.dumps(recipe))):
        assert [twin.sample(video, seed=seed) for seed in range(8)] == plans


@every_name
@both_modes
def test_a_short_clip_and_a_batch_of_them(name, train):
    recipe = _made(name, train)
    alone = recipe(SHORT, seed=(5, 1))
    _assert_shapes(alone, SHAPES[name][not train])
    batch = torch.stack([SHORT.flip(3), SHORT])
    if name.startswith("motip") and train:
        recipe = ca.Compose([_made(name, num_frames=2), ca.PadBatch(32)])
        clips, valid = recipe(batch, seed=5)
        assert clips.shape == (2, 2, 3, *valid.shape[1:])
        assert not torch.equal(*valid)
    else:
        assert _same(tuple(part[1] for part in _parts(recipe(batch, seed=5))), alone)


@pytest.fixture(scope="module")
def footage(media):
    """It plays at 30 fps, which a tensor is taken to do."""
    video = ca.open(media / "kinetics_style.mp4")
    return video, video.read(range(len(video)))


@every_name
@both_modes
def test_a_lazy_video_gives_what_its_frames_do(name, train, footage, media):
    video, frames = footage
    if name in KEEP_ALL_FRAMES and not train:
        video = ca.open(media / "bike")
        frames = video.read(range(4))
    recipe = _made(name, train, **({"num_frames": 3} if name.startswith("motip") else {}))
    assert _same(recipe(video, seed=2), recipe(frames, seed=2))


def test_rates_go_by_a_videos_own_timestamps(media):
    video = ca.open(media / "ucf_style.avi")
    first, *_, last = ca.recipes.vjepa2(False).sample(video).frames
    assert video.timestamps[last] - video.timestamps[first] == pytest.approx(15 / 4, abs=0.03)


@every_name
@both_modes
def test_floats_give_what_bytes_do(name, train):
    clip = torch.nn.functional.interpolate(SHORT[:2, :, :4, :5] / 255, (48, 64), mode="bilinear")
    clip = (clip * 255).byte().repeat(2, 1, 1, 1)
    recipe = _made(name, train, num_frames=None)
    pairs = zip(_parts(recipe(clip, seed=1)), _parts(recipe(clip / 255, seed=1)), strict=True)
    # Level ops, such as posterize, turn a rounding into several levels.
    assert all((one.float() - other.float()).abs().mean() < 0.05 for one, other in pairs)


@every_name
@both_modes
def test_no_number_of_frames_keeps_them_all(name, train):
    plan = _made(name, train, num_frames=None).sample(noise(12, 3, 48, 64), seed=0)
    assert sorted(plan.views[-1].frames) == list(range(12))


@pytest.mark.parametrize(
    ("name", "train", "options", "shapes"),
    [
        ("x3d", False, {"num_frames": 13, "size": 160, "crops": 1}, [(3, 13, 160, 160)]),
        ("slowfast", True, {"alpha": 8, "size": 32}, [(3, 4, 32, 32), (3, 32, 32, 32)]),
        ("mvit", True, {"repeats": 1, "size": 32}, [(3, 16, 32, 32)]),
        ("videomae", True, {"repeats": 2, "num_frames": 4}, [(3, 4, 224, 224)] * 2),
        ("raft", True, {"size": (40, 56), "num_frames": 3}, [(3, 3, 40, 56)]),
    ],
)
def test_options(name, train, options, shapes):
    _assert_shapes(_made(name, train, **options)(SHORT), shapes)


def test_mixing_after_collation_is_mixing_in_the_pipeline():
    recipe, mix = ca.recipes.mvit(size=32, repeats=1), ca.recipes.mixing(5)
    batch, labels = noise(3, 4, 3, 48, 64), torch.tensor([0, 2, 4])
    for seed in range(6):
        apart = ca.Compose([ca.Identity(), mix])(
            ca.Compose([recipe])(batch, seed=seed), labels, seed=seed
        )
        assert _same(ca.Compose([recipe, mix])(batch, labels, seed=seed), apart)
        clips, soft = apart
        assert clips.shape == (3, 3, 16, 32, 32)
        # The middle clip is its own partner.
        assert soft[1].tolist() == pytest.approx([0.02, 0.02, 0.92, 0.02, 0.02])
        assert soft[0, 0] + soft[0, 4] == pytest.approx(0.94)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("slowfast(224)", "slowfast: train must be one of True, False, got 224"),
        ("x3d('test')", "x3d: train"),
        ("x3d(crops=10)", "x3d: crops must be one of 1, 3"),
        ("mvit(stride=0)", "mvit: stride must be an integer from 1"),
        ("videomae(num_frames=-1)", "videomae: num_frames .* got -1"),
        ("raft(size=(1, 2, 3))", "raft: size"),
    ],
)
def test_bad_arguments(source, message):
    with pytest.raises(ValueError, match=message):
        eval(source, vars(ca.recipes))


@every_name
@both_modes
def test_layout_only_reorders_the_axes(name, train):
    options = {"num_frames": 4} if name.startswith(("motip", "sam2")) else {}
    usual = "TCHW" if name in KEEP_ALL_FRAMES else "CTHW"
    wanted = _parts(_made(name, train, **options)(SHORT, seed=0))
    results = _parts(_made(name, train, layout="THWC", **options)(SHORT, seed=0))
    for ours, part in zip(results, wanted, strict=True):
        assert torch.equal(
            ours, part.permute(*map(usual.index, "THWC")) if part.ndim == 4 else part
        )


def test_mixing_takes_a_layout():
    batch, labels = torch.rand(2, 4, 3, 8, 8), torch.tensor([0, 1])
    ours = ca.recipes.mixing(2, layout="TCHW")(batch, labels, seed=0)
    wanted = ca.recipes.mixing(2)(batch.transpose(1, 2), labels, seed=0)
    torch.testing.assert_close(ours, (wanted[0].transpose(1, 2), wanted[1]))
