"""The actions of each policy, their magnitudes, and how often they are drawn."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import clipaug as ca
from clipaug.plan import ops
from tests.support.clips import noise
from tests.support.steps import assert_within

CLIP = noise(1, 3, 30, 44)
BILINEAR = ca.InterpolationMode.BILINEAR
_FACTORS = {"brightness": "Brightness", "saturation": "Color", "contrast": "Contrast"}


def _actions(chain):
    """As torchvision names and measures them."""
    for op in chain:
        match op:
            case ops.Blend():
                for own in op.chains:
                    yield from _actions(own)
            case ops.Colours():
                for name, *values in op.steps:
                    yield (_FACTORS[name], values[0] - 1) if values else ("Invert", 0)
            case ops.Affine():
                slopes = (math.tan(math.radians(degrees)) for degrees in op.shear)
                names = "Rotate", "TranslateX", "TranslateY", "ShearX", "ShearY"
                amounts = zip(names, (-op.degrees, *op.translate, *slopes), strict=True)
                yield next((each for each in amounts if each[1]), ("Still", 0))
            case ops.Sharpen():
                yield "Sharpness", op.factor - 1
            case ops.Posterize():
                yield "Posterize", op.bits
            case ops.Solarize():
                yield "Solarize", op.threshold / 255
            case ops.Lift():
                yield "SolarizeAdd", op.amount
            case _:
                yield {ops.Autocontrast: "AutoContrast", ops.Equalize: "Equalize"}[type(op)], 0


def _ours(policy, count):
    plans = (policy.sample(CLIP, seed=seed) for seed in range(count))
    return Counter((name, round(m, 4)) for plan in plans for name, m in _actions(plan._ops))


def _theirs(policy, count):
    drawn = Counter()

    def record(image, name, magnitude, **_):
        magnitude = int(magnitude) if name.startswith("Translate") else magnitude
        if name.startswith(("Translate", "Shear", "Rotate")) and not magnitude:
            name = "Still"
        drawn[name, round(magnitude, 4)] += name != "Identity"
        return image

    policy._apply_image_or_video_transform = record
    torch.manual_seed(0)
    for _ in range(count):
        policy(CLIP)
    return +drawn


def _p_value(ours, theirs):
    return stats.chi2_contingency([[ours[key], theirs[key]] for key in ours | theirs]).pvalue


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (lambda T: T.RandAugment(), 1000),
        (lambda T: T.RandAugment(3, 17, 21), 1000),
        (lambda T: T.TrivialAugmentWide(5), 3000),
        (lambda T: T.AutoAugment(ca.AutoAugmentPolicy.IMAGENET), 4000),
        (lambda T: T.AutoAugment(ca.AutoAugmentPolicy.CIFAR10), 4000),
        (lambda T: T.AutoAugment(ca.AutoAugmentPolicy.SVHN), 4000),
        (lambda T: T.AugMix(), 400),
        (lambda T: T.AugMix(10, 2, 4, all_ops=False), 400),
    ],
)
def test_actions_and_magnitudes_are_those_of_torchvision(build, count):
    ours, theirs = _ours(build(ca), count), _theirs(build(v2), count)
    assert ours.keys() == theirs.keys()
    assert ours.total() == pytest.approx(theirs.total(), rel=0.05)
    assert _p_value(ours, theirs) > 1e-4


def test_policies_that_differ_are_told_apart():
    assert _p_value(_ours(ca.RandAugment(2, 9), 300), _theirs(v2.RandAugment(2, 10), 300)) < 1e-4


@pytest.mark.parametrize("fill", [None, 0.5])
def test_each_action_does_what_torchvisions_does(fill):
    ours, theirs = (T.RandAugment(1, 13, interpolation=BILINEAR, fill=fill) for T in (ca, v2))
    clip = CLIP / 255
    for seed in range(80):
        for name, amount in _actions(ours.sample(CLIP, seed=seed)._ops):
            amount = round(amount, 6)
            wanted = theirs._apply_image_or_video_transform(
                clip, name, amount, interpolation=BILINEAR, fill=theirs._fill
            )
            assert_within(ours(clip, seed=seed), wanted, 1e-4, name)


def test_augmix_weights():
    weights = np.array([ca.AugMix().sample(CLIP, seed=s)._ops[0].weights for s in range(600)])
    assert weights.sum(1) == pytest.approx(1)
    assert stats.kstest(weights[:, 0], stats.beta(1, 1).cdf).pvalue > 1e-4
    assert stats.kstest(weights[:, 1] / (1 - weights[:, 0]), stats.beta(1, 2).cdf).pvalue > 1e-4


def test_augmix_is_the_weighted_sum_of_its_chains():
    plan = ca.AugMix(8).sample(CLIP, seed=0)
    (blend,) = plan._ops
    parts = [ca.apply(ca.Plan(plan.source, chain), CLIP) for chain in blend.chains]
    wanted = sum(weight * part for weight, part in zip(blend.weights, parts, strict=True))
    assert (ca.apply(plan, CLIP) - wanted).abs().max() <= 0.501


def test_timm_actions_at_level_7():
    signed = {"Rotate": 21, "ShearX": 0.21, "ShearY": 0.21, "TranslateX": 13.86, "TranslateY": 9.45}
    signed |= dict.fromkeys(("Brightness", "Color", "Contrast", "Sharpness"), 0.63)
    plain = {"Posterize": 2, "Solarize": round(77 / 255, 4), "SolarizeAdd": 77}
    plain |= dict.fromkeys(("AutoContrast", "Equalize", "Invert"), 0)
    wanted = dict.fromkeys(plain.items(), 2)
    wanted |= {(name, sign * amount): 1 for name, amount in signed.items() for sign in (-1, 1)}
    drawn = _ours(ca.TimmRandAugment("rand-m7-n4-inc1"), 1500)
    assert drawn.keys() == wanted.keys()
    assert drawn.total() == pytest.approx(1500 * 4 * 0.5, rel=0.05)
    shares = [wanted[key] / 30 * drawn.total() for key in drawn]
    assert stats.chisquare(list(drawn.values()), shares).pvalue > 1e-4


@pytest.mark.parametrize(
    ("config", "law"),
    [("rand-m7-n4-mstd0.5-inc1", stats.norm(7, 0.5)), ("rand-m6-n4-mstdinf", stats.uniform(0, 6))],
)
def test_timm_levels(config, law):
    drawn = _ours(ca.TimmRandAugment(config), 1500).elements()
    levels = [abs(amount) / 3 for name, amount in drawn if name == "Rotate"]
    assert stats.kstest(levels, law.cdf).pvalue > 1e-4


def test_timm_levels_stop_at_10():
    drawn = _ours(ca.TimmRandAugment("rand-m10-n9-mstd3-p1"), 99)
    assert max(abs(amount) for name, amount in drawn if name == "Rotate") == 30


@pytest.mark.parametrize(("clip", "grey"), [(CLIP, 128), (CLIP / 255, 128 / 255)])
def test_timm_warps_are_bicubic_on_grey_and_shear_about_the_corner(clip, grey):
    drawn = ca.TimmRandAugment("rand-m7-n99-inc1").sample(clip, seed=0)._ops
    warps = [op for op in drawn if isinstance(op, ops.Affine)]
    assert {(op.interpolation, round(op.fill[0] / grey, 9)) for op in warps} == {("bicubic", 1)}
    assert {(any(op.shear), op.centre) for op in warps} == {(True, (0, 0)), (False, None)}


def test_timm_solarize_add_lifts_the_dark_half():
    levels = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    plans = (ca.TimmRandAugment("rand-m7-n1-p1").sample(levels, seed=seed) for seed in range(200))
    plan = next(plan for plan in plans if isinstance(plan._ops[0], ops.Lift))
    assert torch.equal(ca.apply(plan, levels), torch.where(levels < 128, levels + 77, levels))
