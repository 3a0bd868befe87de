"""Drawing plans, replaying them, and explaining calls."""

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import as_array, noise

CLIP = noise(3, 3, 20, 30)
AUG = ca.Compose([ca.RandomResizedCrop((8, 10)), ca.RandomHorizontalFlip()])


def test_replay_on_other_kinds_and_dtypes():
    plan, wanted = AUG.sample(CLIP, seed=7), AUG(CLIP, seed=7)
    assert (plan.frames, plan.output_size) == ((0, 1, 2), (8, 10))
    assert torch.equal(ca.apply(plan, CLIP), wanted)
    assert np.array_equal(ca.apply(plan, as_array(CLIP)), as_array(wanted))
    assert torch.equal(ca.apply(plan, {"video": CLIP[:, :1]})["video"], wanted[:, :1])
    assert torch.equal(ca.apply(plan, [CLIP, CLIP])[1], wanted)
    assert (ca.apply(plan, CLIP.float()) - wanted).abs().max() <= 0.6


def test_a_plan_remembers_its_layout():
    pipeline, clip = ca.Compose([AUG], layout="THWC"), CLIP.permute(0, 2, 3, 1)
    assert torch.equal(ca.apply(pipeline.sample(clip, seed=1), clip), pipeline(clip, seed=1))


def test_replay_is_refused():
    plan = AUG.sample(CLIP, seed=7)
    for other in (CLIP[:2], CLIP[..., 1:]):
        with pytest.raises(ValueError, match=r"apply: .*3x3x20x30.*new plan"):
            ca.apply(plan, other)
    with pytest.raises(ValueError, match="2 plans for 1 clips"):
        ca.apply([plan, plan], CLIP)
    with pytest.raises(TypeError, match="expected a Plan"):
        ca.apply(CLIP, plan)
    with pytest.raises(ValueError, match=r"past Lambda\(abs\)"):
        ca.Compose([abs]).sample(CLIP)


def test_a_plan_is_immutable():
    with pytest.raises(AttributeError):
        AUG.sample(CLIP).source = None


def test_the_matrix_follows_the_pixels():
    y, x = torch.meshgrid(torch.arange(40.0), torch.arange(50.0), indexing="ij")
    centres = (torch.stack([x, y]) + 0.5).expand(3, -1, -1, -1)
    each = ca.PerFrame([ca.RandomHorizontalFlip(), ca.RandomResizedCrop(60, scale=(0.3, 0.6))])
    pipeline = ca.Compose([ca.RandomVerticalFlip(), each, ca.Pad((3, 1, 0, 2))])
    for seed in range(10):
        plan = pipeline.sample(centres, seed=seed)
        shown = ca.apply(plan, centres)[:, :, 25, 31].double()
        points = torch.cat([shown, torch.ones(3, 1)], dim=1)
        moved = (plan.matrix @ points[..., None])[..., 0]
        assert (moved - torch.tensor([31.5, 25.5, 1])).abs().max() < 1e-3


def test_explain():
    pipeline = ca.Compose([ca.Crop(2, 4, 10, 15), ca.Resize((5, 5)), ca.ToTensor()])
    explanation = ca.explain(pipeline, CLIP)
    assert (explanation.backend, explanation.threads) == ("native", torch.get_num_threads())
    for words in ("rows 2:12, columns 4:19 (25%", "bilinear antialiased", "write 5x5 float32"):
        assert words in str(explanation)
    assert "gradient" in ca.explain(pipeline, CLIP.float().requires_grad_()).reason
    assert "Lambda(abs) runs on each clip" in str(ca.explain(ca.Compose([AUG, abs]), CLIP[None]))
    assert "frame 2, 1:" in str(ca.explain(ca.PerFrame(AUG), CLIP))


def test_explain_names_a_fallback():
    explanation = ca.explain(ca.Compose([ca.Resize(5, "bicubic")], backend="pil"), CLIP)
    assert explanation.backend == "torch"
    assert "pil does not handle" in explanation.reason


@pytest.mark.parametrize(
    "warp",
    [
        ca.RandomAffine(40, (0.1, 0.1), (0.8, 1.3), (-9, 9, -9, 9), "bilinear", center=(20, 22)),
        ca.RandomRotation(180, "bilinear", expand=True),
        ca.RandomPerspective(0.4, p=1),
        ca.Drift(ca.RandomRotation(40, "bilinear")),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_matrix_follows_the_pixels_through_warps(warp):
    y, x = torch.meshgrid(torch.arange(40.0), torch.arange(50.0), indexing="ij")
    centres = (torch.stack([x, y]) + 0.5).expand(3, -1, -1, -1)
    pipeline = ca.Compose([ca.RandomHorizontalFlip(), warp, ca.CenterCrop(12)])
    for seed in range(6):
        plan = pipeline.sample(centres, seed=seed)
        points = torch.cat([ca.apply(plan, centres)[:, :, 2, 9].double(), torch.ones(3, 1)], dim=1)
        moved = (plan.matrix @ points[..., None])[..., 0]
        assert (moved / moved[:, 2:] - torch.tensor([9.5, 2.5, 1])).abs().max() < 1e-3


@pytest.mark.parametrize("transform", [ca.ElasticTransform(), ca.AugMix()], ids=repr)
def test_some_plans_have_no_matrix(transform):
    with pytest.raises(ValueError, match=f"no matrix: {type(transform).__name__}"):
        _ = transform.sample(CLIP).matrix


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([ca.UniformTemporalSubsample(2), AUG], "read 2 of 3 frames"),
        ([ca.RandomEqualize(1)], "measure"),
        ([AUG, ca.JPEG(50), AUG], "piece 2, on torch"),
        ([ca.VideoCompression(p=1), AUG], "piece 1, on torch"),
        ([ca.AugMix()], "blended chain 3"),
        ([ca.FiveCrop(4), ca.ToTensor()], "views    5"),
        ([AUG, ca.MixUp(), AUG], "piece 2"),
        ([ca.CutMix()], "Mix("),
        ([ca.Drift(AUG)], "frame 2, 1:"),
        ([ca.TubeMask(0.5, 10, 1)], "PatchMask(shape=(3, 2, 3))"),
        ([ca.Views([abs, AUG])], "Lambda(abs)"),
    ],
)
def test_explain_the_parts_of_a_pipeline(steps, words):
    assert words in str(ca.explain(ca.Compose(steps), [CLIP, CLIP]))


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda each: type(each).__name__)
def test_explain_every_transform(transform):
    sample = sample_for(transform, clip_for(transform)[None])
    assert "stages" in str(ca.explain(transform, sample))
