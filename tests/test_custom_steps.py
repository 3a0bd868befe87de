"""Users' own transforms and callables."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1

import clipaug as ca
from tests.support.clips import as_array, as_images, noise
from tests.support.steps import Returning

CLIP = noise(3, 3, 16, 20)
BATCH = CLIP.expand(8, -1, -1, -1, -1)


class SquareThenShrink(ca.Transform):
    def __init__(self, size=8):
        super().__init__()
        self.size = size

    def draw(self, rng, spec):
        side = min(spec.size)
        left = rng.integers(spec.width - side + 1)
        return [ca.Crop(0, left, side, side), ca.Resize(self.size), ca.RandomVerticalFlip()]


def test_own_transform_draws_seeds_and_replays():
    transform = SquareThenShrink(6)
    result = transform(BATCH, seed=1)
    assert result.shape == (8, 3, 3, 6, 6)
    assert not (result == result[0]).all()
    assert torch.equal(ca.apply(transform.sample(BATCH, seed=1), BATCH), result)
    assert not torch.equal(transform(BATCH), transform(BATCH))
    assert repr(transform) == "SquareThenShrink(size=6)"


def test_a_subclass_of_a_fixed_transform_may_draw():
    class Sometimes(ca.Identity):
        def draw(self, rng, spec):
            return ca.RandomCrop(4)

    assert not torch.equal(Sometimes()(BATCH), Sometimes()(BATCH))


def test_mistakes_in_draw():
    class Endless(ca.Transform):
        def draw(self, rng, spec):
            return self

    class Numeric(ca.Transform):
        def draw(self, rng, spec):
            return 3

    with pytest.raises(RecursionError, match="Endless"):
        Endless()(CLIP)
    with pytest.raises(TypeError, match=r"Numeric.*3"):
        Numeric()(CLIP)
    with pytest.raises(NotImplementedError, match="draw"):
        ca.Transform()(CLIP)


def test_a_callable_gets_each_clip_and_drawing_resumes():
    seen = []

    def left_half(clip):
        seen.append(clip.shape)
        return clip[..., : clip.shape[-1] // 2]

    pipeline = ca.Compose([ca.Resize((8, 12)), left_half, ca.RandomCrop(5)])
    fused = ca.Compose([ca.Resize((8, 12)), ca.Crop(0, 0, 8, 6), ca.RandomCrop(5)])
    assert torch.equal(pipeline(BATCH, seed=2), fused(BATCH, seed=2))
    assert seen == [(3, 3, 8, 12)] * 8


def test_a_callable_gets_the_current_kind():
    def invert_images(images):
        return [ImageOps.invert(image) for image in images]

    assert torch.equal(ca.Compose([invert_images, ca.ToImage()])(as_images(CLIP)), 255 - CLIP)
    assert np.array_equal(ca.Compose([np.invert])(as_array(CLIP)), 255 - as_array(CLIP))
    assert torch.equal(ca.Lambda(np.invert, np.ndarray)(CLIP), CLIP)


def test_a_callable_cannot_change_the_input():
    clip = CLIP.clone()
    assert ca.Compose([torch.zero_])(clip).sum() == 0
    assert torch.equal(clip, CLIP)


def test_a_last_callable_may_return_anything():
    pathways = ca.Compose([ca.Resize((4, 4)), lambda clip: [clip[:1], clip]])
    assert [part.shape for part in pathways(CLIP)] == [(1, 3, 4, 4), (3, 3, 4, 4)]
    assert [part.shape for part in pathways(BATCH)] == [(8, 1, 3, 4, 4), (8, 3, 3, 4, 4)]
    assert torch.equal(ca.Lambda(lambda c: c.permute(0, 2, 3, 1))(CLIP), CLIP.permute(0, 2, 3, 1))


def test_a_callable_in_per_frame_gets_single_frames():
    def mirror(image):
        assert isinstance(image, Image.Image)
        return ImageOps.mirror(image)

    called, fused = (
        ca.Compose([ca.Pad(1), ca.PerFrame([ca.RandomCrop(9), ca.RandomApply([step])]), ca.Pad(2)])
        for step in (mirror, ca.RandomHorizontalFlip(p=1))
    )
    for seed in range(6):
        assert called(as_images(CLIP), seed=seed) == fused(as_images(CLIP), seed=seed)


def test_a_pipeline_can_be_edited_in_place():
    pipeline = ca.Compose([ca.RandomHorizontalFlip(p=0)])
    pipeline.transforms[0].p = 1
    pipeline.transforms.append(torch.bitwise_not)
    assert torch.equal(pipeline(CLIP), 255 - CLIP.flip(-1))


def test_a_lambda_for_images_maps_over_pil_frames():
    inverted = ca.Lambda(ImageOps.invert, Image.Image)(as_images(CLIP))
    assert inverted == as_images(255 - CLIP)


def test_a_forward_of_its_own_is_honoured_inside_compose():
    class Negative(ca.RandomCrop):
        def forward(self, clip, **seeds):
            return 255 - super().forward(clip, **seeds)

    pipeline = ca.Compose([Negative(16)])
    assert torch.equal(pipeline(CLIP[..., :16]), 255 - CLIP[..., :16])
    assert torch.equal(pipeline(BATCH, seed=1), pipeline(BATCH, seed=1))


class NegativeCrop(ca.RandomCrop):
    def forward(self, clip):
        return 255 - super().forward(clip)


class CalledCrop(ca.Transform):
    def __init__(self, size):
        super().__init__()
        self.crop = ca.RandomCrop(size)

    def __call__(self, clip):
        return 255 - self.crop(clip)


def test_a_step_with_a_draw_and_a_call_of_its_own_is_drawn_with_a_warning():
    class Counted(ca.RandomCrop):
        def __call__(self, *inputs, **seeds):
            return super().__call__(*inputs, **seeds)

    with pytest.warns(UserWarning, match="Counted is drawn, so its own __call__ does not run"):
        aug = ca.Compose([Counted(9)])
    assert torch.equal(aug(BATCH, seed=1), ca.Compose([ca.RandomCrop(9)])(BATCH, seed=1))


@pytest.mark.parametrize("kind", [NegativeCrop, CalledCrop])
def test_a_forward_that_takes_no_seed_runs_unfused_and_follows_seeds(kind):
    pipeline, state = ca.Compose([kind(16), ca.RandomVerticalFlip(1)]), torch.get_rng_state()
    result = pipeline(BATCH, seed=1)
    crops = [255 - CLIP[..., left : left + 16].flip(-2) for left in range(5)]
    assert all(any(torch.equal(clip, crop) for crop in crops) for clip in result)
    assert not (result == result[0]).all()
    assert torch.equal(pipeline(BATCH, seed=1), result)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_split_honours_a_forward_of_its_own():
    in_worker, on_device = NegativeCrop((16, 20)).split()
    assert torch.equal(on_device(ca.collate([in_worker(CLIP)]))[0], 255 - CLIP)


@pytest.mark.parametrize("kind", [NegativeCrop, CalledCrop])
def test_a_forward_of_its_own_is_honoured_when_appended_or_drawn(kind):
    appended = ca.Compose([])
    appended.transforms.append(kind(16))
    assert torch.equal(appended(BATCH, seed=1), ca.Compose([kind(16)])(BATCH, seed=1))
    assert torch.equal(Returning(kind((16, 20)))(CLIP), 255 - CLIP)


def test_the_advice_of_sample_on_a_callable_can_be_followed():
    crop = ca.RandomCrop(5)
    whole = Returning([crop, ca.Lambda(torch.bitwise_not)])
    with pytest.raises(ValueError, match=r"past Lambda\(bitwise_not\).*out of what a draw\(\)"):
        whole.sample(CLIP)
    plan = Returning([crop]).sample(CLIP, seed=1)
    assert torch.equal(torch.bitwise_not(ca.apply(plan, CLIP)), whole(CLIP, seed=1))


@pytest.mark.parametrize(
    "step",
    [ca.Resize(4), v1.RandomInvert(1), ca.Lambda(abs, pixels_only=True), ca.FiveCrop(4)],
    ids=lambda step: type(step).__name__,
)
def test_tools_take_a_draw_that_returns_one_step_of_any_kind(step):
    aug = Returning(step)
    assert ca.profile(aug, CLIP, n=1).stages[0].steps == ("Returning",)
    assert ca.survey(aug, CLIP, n=2).fired["Returning"] == 1


def test_sliders_reach_a_step_that_a_users_transform_holds():
    assert ca.sliders(Returning(ca.Resize(4)), CLIP, n=1).code == "Returning(ca.Resize(4))"


class TorchvisionCrop(v1.RandomCrop):
    """As a subclass, it is not converted."""


def test_a_subclass_of_a_torchvision_transform_works_on_arrays():
    pipeline = ca.Compose([TorchvisionCrop(5), ca.Pad(1)])
    assert np.array_equal(pipeline(as_array(CLIP), seed=1), as_array(pipeline(CLIP, seed=1)))


def test_unconverted_torchvision_steps_follow_seeds_and_scopes():
    pipeline, state = ca.Compose([TorchvisionCrop(5)]), torch.get_rng_state()
    result = pipeline(BATCH, seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(pipeline(BATCH, seed=1), result)
    assert not (result == result[0]).all()
    shared = ca.PerBatch(TorchvisionCrop(5))(BATCH)
    assert (shared == shared[0]).all()


def test_a_nested_layout_after_to_layout_does_not_describe_the_input():
    inner = ca.Compose([ca.CenterCrop(8)], layout="CTHW")
    clip = noise(5, 3, 16, 20)
    result = ca.Compose([ca.ToLayout("CTHW"), inner])(clip)
    assert torch.equal(result, clip[..., 4:12, 6:14].transpose(0, 1))


def test_collated_audio_passes():
    audio = torch.zeros(8, 1, 40, 100)
    assert ca.CenterCrop(8)({"video": BATCH, "audio": audio})["audio"] is audio


def test_linear_transformation():
    clip, mean = noise(2, 3, 2, 4, dtype=torch.float32), noise(24, dtype=torch.float32)
    matrix = noise(24, 24, dtype=torch.float32)
    wanted = v1.LinearTransformation(matrix, mean)(clip)
    torch.testing.assert_close(ca.LinearTransformation(matrix, mean)(clip), wanted)


def test_a_draw_from_a_mixin_is_random():
    class AnyRow:
        def draw(self, rng, spec):
            return ca.Crop(rng.integers(8), 0, *self.size)

    class RowCrop(AnyRow, ca.CenterCrop):
        pass

    assert len(set(RowCrop(8).sample(BATCH, seed=0))) > 1
