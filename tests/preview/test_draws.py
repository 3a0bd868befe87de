"""A preview shows what the pipeline really gives."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from tests.preview.common import CLIP, SAMPLE, SIDE, distance, panels, pixels, show, titles
from tests.support import catalogue
from tests.support.clips import MEAN, STD, as_array, as_images
from tests.support.recipes import small_recipe
from tests.support.videos import write_frames

STEPS = [
    ca.RandomTemporalCrop(4),
    ca.RandomResizedCrop(SIDE),
    ca.RandomHorizontalFlip(),
    ca.ColorJitter(0.4, 0.4),
]
AUG = ca.Compose(STEPS)
FOR_MODEL = [ca.ToTensor(), ca.Normalize(MEAN, STD), ca.ToLayout("CTHW")]


def test_each_seed_repeats_its_draw():
    shown = show(AUG, n=3, seed=5)
    source, *draws = panels(shown)
    assert titles(shown) == ["source", "seed 5", "seed 6", "seed 7"]
    assert distance(source, CLIP) == 0
    for seed, panel in zip(shown.seeds, draws, strict=True):
        assert distance(panel, AUG(CLIP, seed=seed)) == 0
        assert distance(panel, AUG(CLIP, seed=seed + 1)) > 50
        assert panel.numbers == list(AUG.sample(CLIP, seed=seed).frames)
        assert panel.detail == "4 x 48 x 48"


@pytest.mark.parametrize(
    "ending",
    [
        FOR_MODEL,
        [*FOR_MODEL[:2], ca.Normalize([0.5], [2.0]), ca.ToLayout("THWC")],
        [ca.ToTensor(), ca.PerFrame(ca.Normalize(MEAN, STD))],
        [ca.ToDtype(torch.float32), ca.Normalize((124, 116, 104), (58, 57, 57))],
        [ca.ToDtype(torch.uint16, scale=True)],
        [ca.ToDtype(torch.float16, scale=True)],
        [ca.ToPILImage()],
        [*FOR_MODEL[:2], lambda clip: clip.clone(), ca.ToLayout("CTHW")],
        [*FOR_MODEL, lambda clip: {"pixel_values": clip[None]}],
        [lambda clip: clip.permute(0, 2, 3, 1).numpy()],
    ],
)
def test_conversions_are_undone(ending):
    assert distance(panels(show(ca.Compose([*STEPS, *ending])))[1], AUG(CLIP, seed=0)) <= 1


def test_a_callable_that_normalises_and_permutes():
    full_range = CLIP // 86 * 127 + (CLIP > 171)
    shown = show(ca.Compose([lambda clip: clip.transpose(0, 1) / 127.5 - 1]), full_range)
    assert distance(panels(shown)[1], full_range) == 0
    assert "stretched" in shown.notes[0]


@pytest.mark.parametrize(
    "clip",
    [
        as_array(CLIP),
        as_images(CLIP),
        list(CLIP),
        (CLIP / 255).requires_grad_(),
        tv_tensors.Video(CLIP),
        {"clip": CLIP, "label": 3, "actions": ca.Series(torch.zeros(6, 7))},
    ],
    ids=lambda clip: type(clip).__name__,
)
def test_forms_of_input(clip):
    source, draw, _ = panels(show(AUG, clip))
    assert distance(source, CLIP) == 0
    assert distance(draw, AUG(CLIP, seed=0)) <= 3


def test_paths_and_layouts(tmp_path):
    folder = write_frames(tmp_path, 6, (SIDE, 64))
    expected = AUG(ca.open(folder), seed=0)
    for clip in (folder, str(folder), sorted(folder.iterdir()), ca.open(folder)):
        assert distance(panels(show(AUG, clip))[1], expected) == 0
    stated = ca.Compose(STEPS, layout="CTHW")
    assert distance(panels(show(stated, CLIP.transpose(0, 1)))[1], AUG(CLIP, seed=0)) == 0


@pytest.mark.parametrize(("channels", "shown"), [(1, [0, 0, 0]), (2, [0, 0, 0]), (5, [0, 1, 2])])
def test_other_channel_counts(channels, shown):
    clip = CLIP[:3].repeat(1, 2, 1, 1)[:, :channels]
    result = show(ca.RandomHorizontalFlip(1), clip)
    assert distance(panels(result)[1], clip[:, shown].flip(3)) == 0
    assert bool(result.notes) == (channels > 1)


@pytest.mark.parametrize(
    "pipeline", [v2.RandomCrop(SIDE), v2.Compose([v2.RandomCrop(SIDE)]), STEPS]
)
def test_other_pipelines_say_what_the_seeds_are_for(pipeline):
    shown, steps = show(pipeline), pipeline if isinstance(pipeline, list) else [pipeline]
    assert distance(panels(shown)[2], ca.Compose(steps)(CLIP, seed=1)) == 0
    assert "ca.Compose(" in shown.notes[0]


@pytest.mark.parametrize("last", [ca.Identity(), lambda clip: clip])
def test_views(last):
    aug = ca.Compose([ca.Views(AUG, 2), ca.SlowFastPathways(2), last])
    shown = show(aug, n=1)
    assert titles(shown)[1:] == [f"seed 0, view {number}" for number in (1, 2, 3, 4)]
    assert list(map(distance, panels(shown)[1:], aug(CLIP, seed=0))) == [0] * 4


def test_an_outlined_source_plays_in_step_with_the_first_draw():
    steps = [ca.RandomTemporalCrop(2, 2), ca.RandomCrop(20)]
    for backwards in (0, 1):
        shown = show([*steps, ca.RandomTimeReversal(backwards)], outline=True)
        source, first, _ = panels(shown)
        played = [source.numbers[source.playing(tick)] for tick in range(len(shown.frames))]
        assert played == sorted(first.numbers)
    assert len(show(steps[0], outline=True).frames) == len(CLIP)


def test_hidden_patches_show_on_black():
    aug, black = ca.TubeMask(0.5, 12), CLIP & 0
    shown = pixels(panels(show(aug, black, 1))[1])
    assert torch.equal(shown[::2, :, 6::12, 6::12].amax(1) > 100, aug(black, seed=0)[1])


def test_hidden_patches_are_darkened():
    aug, white = ca.Compose([ca.TubeMask(0.5, 12), ca.BlockMask(1, patch_size=12)]), CLIP | 255
    _, *masks = aug(white, seed=0)
    for panel, mask in zip(panels(show(aug, white, 1))[1:], masks, strict=True):
        assert torch.equal(pixels(panel)[::2, 0, 6::12, 6::12] < 128, mask)


def test_each_clip_of_a_sample():
    aug, sample = ca.Compose(STEPS, keys={"a": "clip", "b": "clip"}), {"a": CLIP, "b": ~CLIP}
    shown = show(aug, sample, 1)
    assert titles(shown) == ["source, a", "source, b", "seed 0, a", "seed 0, b"]
    assert distance(panels(shown)[3], aug(sample, seed=0)["b"]) == 0


def test_mixing():
    mix, batch = ca.recipes.mixing(2), torch.stack([CLIP, ~CLIP]).transpose(1, 2)
    shown = show(mix, batch, 4)
    for seed, panel in enumerate(panels(shown)[1:]):
        expected = mix(batch, torch.arange(2), seed=seed)[0][0]
        assert distance(panel, expected.transpose(0, 1)) == 0
    assert shown.notes == ["The first of 2 clips is shown."]
    with pytest.raises(ValueError, match=r"mixes the clips of a batch.*\[clip, other_clip\]"):
        show(ca.MixUp())


def test_steps_end_in_the_draw():
    never = ca.RandomVerticalFlip(0)
    aug = ca.Compose([STEPS[0], ca.Compose(STEPS[1:]), ca.ToTensor(), never, torch.clone])
    shown = show(aug, steps=True, seed=3)
    names = [type(step).__name__ for step in (*STEPS, never)] + ["Lambda(clone)"]
    assert titles(shown)[7:] == ["seed 4: source", *(f"{n}. {s}" for n, s in enumerate(names, 1))]
    _, picked, *_, idle, last = panels(shown)[7:]
    assert distance(picked, ca.Compose(STEPS[:1])(CLIP, seed=4)) == 0
    assert distance(last, aug(CLIP, seed=4) * 255) < 1
    assert (idle.detail, last.detail) == ("did nothing", "4 x 48 x 48")


def test_a_fixed_pipeline_is_drawn_once():
    assert titles(show(ca.CenterCrop(20), n=4)) == ["source", "seed 0"]


def test_the_global_generator_is_left_alone():
    state = torch.get_rng_state()
    noisy = ca.Compose([*STEPS, ca.ToTensor(), lambda clip: clip * torch.rand(())])
    first, second = (show(noisy, steps=True).frames[0] for _ in range(2))
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(first, second)


@pytest.mark.parametrize("transform", catalogue.EXAMPLES, ids=lambda own: type(own).__name__)
def test_every_transform(transform):
    clip = catalogue.clip_for(transform)
    sample = catalogue.sample_for(
        transform, torch.stack([clip, clip]) if transform._mixes else clip
    )
    shown = show(transform, sample, 1, outline=True)
    assert titles(shown)[1].startswith("seed 0")
    # A source that is outlined plays in step with the draw, which this one also shortens.
    lengths = {ca.FitBucket: 3, ca.MirrorSequence: 8, ca.PadFrames: 6, ca.ToPatches: 6}
    assert len(shown.frames) == lengths.get(type(transform), 4)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", ca.recipes.names())
def test_every_recipe(name, train):
    sample = ca.example_sample(2, (48, 64)) if name in ("raft", "sam2") else CLIP[:2]
    sample = (sample, SAMPLE["boxes"][:2]) if "motip" in name else sample
    recipe = small_recipe(name, train, num_frames=2 if name == "raft" else 4)
    shown = show(recipe, sample, 1, outline=True)
    assert any("Floats" in note for note in shown.notes) == (name == "drq")  # which keeps 0..255
    assert all(pixels(panel).float().std() > 1 for panel in panels(shown))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((CLIP, AUG), {}, TypeError, "got a Tensor first"),
        ((AUG, None), {}, ValueError, "preview: found no frames"),
        ((AUG, "missing.mp4"), {}, ca.ReadError, "missing.mp4: no such file"),
        ((AUG, CLIP, 0), {}, ValueError, "n must be an integer from 1 to 64"),
        ((AUG, CLIP), {"seed": None}, TypeError, "seed must be an integer"),
        ((AUG, CLIP), {"fps": 0}, ValueError, "fps must be"),
        ((AUG, CLIP, 64), {"height": 2000}, ValueError, "too large to show"),
        ((ca.RandomCrop(99), CLIP), {}, ValueError, "cannot take 99x99"),
        ((ca.Compose([len]), CLIP), {}, ValueError, r"\(int\) holds no clip"),
        ((ca.AugMix(), SAMPLE), {}, ValueError, "cannot follow AugMix"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        ca.preview(*arguments, **options)
