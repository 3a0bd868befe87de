"""Colour, warps, noise and mixing are drawn as in torchvision."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(1, 3, 30, 44)
COUNT = 1200
NAMES = ("brightness", "contrast", "saturation", "hue")


def _least_p_value(ours, theirs):
    columns = zip(np.round(ours, 5).T, np.round(theirs, 5).T, strict=True)
    return min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in columns)


def _jitter(op):
    names, amounts = zip(*(step[:2] for step in op.steps), strict=True)
    return [each for name in NAMES for each in (names.index(name), amounts[names.index(name)])]


def _their_jitter(drawn):
    order = drawn["fn_idx"].tolist()
    return [each for at, n in enumerate(NAMES) for each in (order.index(at), drawn[f"{n}_factor"])]


def _photometric(op=None):
    steps = {step[0]: step[1] for step in op.steps} if op else {}
    is_early = [name for name in steps if name in ("contrast", "hue")] == ["contrast", "hue"]
    return [*(steps.get(name, 9) for name in NAMES), *steps.get("pick", [9] * 3), is_early]


def _their_photometric(drawn):
    factors, order = [drawn[f"{name}_factor"] for name in NAMES], drawn["channel_permutation"]
    is_early = drawn["contrast_before"] and None not in (factors[1], factors[3])
    channels = [9] * 3 if order is None else order.tolist()
    return [*(9 if factor is None else factor for factor in factors), *channels, is_early]


def _compare(ours, theirs, from_op, from_parameters):
    torch.manual_seed(0)
    return _least_p_value(
        [from_op(*ours.sample(CLIP, seed=seed)._ops) for seed in range(COUNT)],
        [from_parameters(theirs.make_params([CLIP])) for _ in range(COUNT)],
    )


@pytest.mark.parametrize(
    ("build", "from_op", "from_parameters"),
    [
        (lambda T: T.ColorJitter(0.4, 1.5, (0.2, 0.9), 0.1), _jitter, _their_jitter),
        (lambda T: T.RandomPhotometricDistort(p=0.7), _photometric, _their_photometric),
        (
            lambda T: T.RandomChannelPermutation(),
            lambda op: op.steps[0][1],
            lambda drawn: drawn["permutation"].tolist(),
        ),
        (
            lambda T: T.RandomAffine((-5, 30), (0.1, 0.3), (0.5, 2), (-4, 9, 2, 3)),
            lambda op: [op.degrees, *op.translate, op.scale, *op.shear],
            lambda drawn: [drawn["angle"], *drawn["translate"], drawn["scale"], *drawn["shear"]],
        ),
        (
            lambda T: T.RandomRotation((-5, 30)),
            lambda op: [-op.degrees],
            lambda drawn: [drawn["angle"]],
        ),
        (
            lambda T: T.RandomPerspective(0.6, p=1),
            lambda op: op.coefficients,
            lambda drawn: drawn["coefficients"],
        ),
        (lambda T: T.GaussianBlur(5), lambda op: op.sigma, lambda drawn: drawn["sigma"]),
        (
            lambda T: T.RandomErasing(1, (0.1, 0.6), (0.5, 3)),
            lambda op: op.box,
            lambda drawn: [drawn[name] * (drawn["v"] is not None) for name in "ijhw"],
        ),
        (lambda T: T.JPEG((20, 23)), lambda op: [op.quality], lambda drawn: [drawn["quality"]]),
    ],
)
def test_parameters(build, from_op, from_parameters):
    assert _compare(build(ca), build(v2), from_op, from_parameters) > 1e-4


def test_parameters_that_differ_are_told_apart():
    ours, theirs = ca.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.ColorJitter(0.4, 0.4, 0.6, 0.1)
    assert _compare(ours, theirs, _jitter, _their_jitter) < 1e-4


@pytest.mark.parametrize("alpha", [0.2, 1.0, 3.0])
@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_mixing(name, alpha):
    def from_op(op):
        top, left, height, width = op.box
        box = [left, top, left + width, top + height] if name == "CutMix" else []
        return [op.label_weight, *box]

    torch.manual_seed(0)
    ours, theirs = (getattr(library, name)(alpha=alpha) for library in (ca, v2))
    drawn = [theirs.make_params([CLIP]) for _ in range(COUNT)]
    wanted = [[each.get("lam", each.get("lam_adjusted")), *each.get("box", ())] for each in drawn]
    plans = [ours.sample(CLIP[None], seed=seed)[0] for seed in range(COUNT)]
    assert _least_p_value([from_op(*plan._ops) for plan in plans], wanted) > 1e-4


@pytest.mark.parametrize("clip", [torch.full((2, 3, 40, 40), 0.8), CLIP * 0 + 200])
def test_noise(clip):
    torch.manual_seed(0)
    ours, theirs = (T.GaussianNoise(0.05, 0.15)(clip).view(-1, 1) for T in (ca, v2))
    assert _least_p_value(ours.numpy(), theirs.numpy()) > 1e-4


@pytest.mark.parametrize(("alpha", "sigma"), [(30.0, 3.0), ([10.0, 40.0], [2.0, 4.0])])
def test_elastic_fields_are_as_strong_and_as_smooth(alpha, sigma):
    # Square, because torchvision 0.24 scales each axis by the other's length.
    y, x = torch.meshgrid(torch.arange(75.0), torch.arange(75.0), indexing="ij")
    places = torch.stack([x, y])[None]

    def measure(transform):
        shifts = torch.cat([transform(places) - places for _ in range(40)])[..., 8:-8, 8:-8]
        return torch.stack(
            [each.std((0, 2, 3)) for each in (shifts, shifts.diff(), shifts.mT.diff())]
        )

    torch.manual_seed(0)
    ours, theirs = (measure(T.ElasticTransform(alpha, sigma)) for T in (ca, v2))
    torch.testing.assert_close(ours, theirs, rtol=0.1, atol=0)
