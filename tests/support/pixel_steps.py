"""Random single steps of colour, warps, filters and time, each with its reference."""

from functools import partial

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF
from torchvision.transforms.v2.functional import _geometry

import clipaug as ca
from clipaug.functional import Function
from clipaug.plan import ops
from clipaug.plan.spec import full_level
from tests.support.steps import Step


def _colour_step(spec, transform, reference, whole_clip=False):
    """torchvision takes floats to be in 0..1."""
    top = full_level(spec.dtype)
    if spec.channels not in (1, 3):
        return _invert(spec)
    return Step(transform, lambda clip: _over(whole_clip, reference, clip / top) * top, 1e-4)


def _over(whole_clip, reference, clip):
    """A clip's statistics are those of its frames stacked into one tall picture."""
    if not whole_clip:
        return reference(clip)
    return torch.stack(reference(torch.cat(list(clip), dim=1)).chunk(len(clip), dim=1))


def _invert(spec):
    return Step(ca.RandomInvert(p=1), lambda clip: full_level(spec.dtype) - clip)


def _scope(rand):
    return rand.choice(["frame", "frame", "clip"])


def jitter(rand, spec, most):
    name, scope = rand.choice(["brightness", "contrast", "saturation", "hue"]), _scope(rand)
    amount = rand.uniform(-0.5, 0.5) if name == "hue" else rand.uniform(0, 2)
    transform = ca.ColorJitter(**{name: (amount, amount)}, statistics=scope)
    reference = getattr(TF, f"adjust_{name}")
    return _colour_step(spec, transform, lambda clip: reference(clip, amount), scope == "clip")


def gamma(rand, spec, most):
    power, gain = rand.uniform(0.3, 3), rand.choice([1, rand.uniform(0.5, 1.5)])
    reference = partial(TF.adjust_gamma, gamma=power, gain=gain)
    return _colour_step(spec, ca.RandomGamma(power, gain, p=1), reference)


def channels(rand, spec, most):
    count, order = rand.choice([1, 3]), rand.sample(range(spec.channels), spec.channels)
    grey = partial(TF.rgb_to_grayscale, num_output_channels=count)
    permutation = Function("permute", ops.Colours((("pick", tuple(order)),)))
    choices = [_colour_step(spec, ca.Grayscale(count), grey), _invert(spec)]
    return rand.choice([*choices, Step(permutation, lambda clip: clip[:, order])])


def thresholds(rand, spec, most):
    top, bits = full_level(spec.dtype), rand.randint(0, 8)
    threshold, amount = (rand.randint(0, 255) * (top // 255 or 1 / 256) for _ in range(2))
    span = top if spec.dtype.is_floating_point else top + 1
    solarize = Step(
        ca.RandomSolarize(threshold, 1), lambda x: torch.where(x >= threshold, top - x, x)
    )
    posterize = Step(ca.RandomPosterize(bits, 1), lambda x: TF.posterize(x / span, bits) * span)
    lift = Function("lift", ops.Lift(threshold, amount))
    lifted = Step(lift, lambda x: torch.where(x < threshold, (x + amount).clamp(max=top), x), 1e-4)
    return rand.choice([solarize, posterize, lifted])


def autocontrast(rand, spec, most):
    scope = _scope(rand)
    transform = ca.RandomAutocontrast(1, statistics=scope)
    return _colour_step(spec, transform, TF.autocontrast, scope == "clip")


def equalize(rand, spec, most):
    if spec.channels not in (1, 3):
        return _invert(spec)
    scope = _scope(rand)

    def reference(clip):
        wide = clip.float() if clip.dtype in (torch.float16, torch.bfloat16) else clip
        return _over(scope == "clip", TF.equalize, wide.contiguous()).to(clip.dtype)

    return Step(ca.RandomEqualize(1, statistics=scope), reference, 1e-4, runs_on_own_dtype=True)


def sharpness(rand, spec, most):
    factor = rand.uniform(0, 2.5)
    reference = partial(TF.adjust_sharpness, sharpness_factor=factor)
    return _colour_step(spec, ca.RandomAdjustSharpness(factor, 1), reference)


def blur(rand, spec, most):
    # torchvision reflects only once.
    taps = [
        2 * rand.randint(0, min(side - 1, rand.choice([2, 11, 20]))) + 1 for side in spec.size[::-1]
    ]
    sigma = rand.choice([rand.uniform(0.1, 2), rand.uniform(2, 8)])
    reference = partial(TF.gaussian_blur, kernel_size=taps, sigma=[sigma, sigma])
    return Step(ca.GaussianBlur(taps, sigma), reference, 1e-4)


def _values(rand, spec):
    top = full_level(spec.dtype)
    return tuple(rand.randint(0, top) if top > 1 else rand.random() for _ in range(spec.channels))


def _box(rand, spec):
    height, width = rand.randint(1, spec.height), rand.randint(1, spec.width)
    return rand.randint(0, spec.height - height), rand.randint(0, spec.width - width), height, width


def erase(rand, spec, most):
    box, values = _box(rand, spec), _values(rand, spec)
    patch = torch.tensor(values, dtype=torch.float64).view(-1, 1, 1)
    return Step(Function("erase", ops.Erase(box, values)), lambda clip: TF.erase(clip, *box, patch))


def occlude(rand, spec, most):
    boxes = tuple(_box(rand, spec) for _ in range(rand.randint(1, 2)))

    def reference(clip):
        mean = clip.mean((2, 3), keepdim=True)
        for box in boxes:
            clip = TF.erase(clip, *box, mean)
        return clip

    return Step(Function("occlude", ops.Occlude(boxes)), reference, 1e-4)


def noise(rand, spec, most):
    """torchvision draws other numbers, so the reference is the torch backend."""
    box = _box(rand, spec) if rand.random() < 0.5 else None
    op = ops.Noise(
        rand.uniform(-0.1, 0.3),
        rand.uniform(0, 0.2),
        rand.random() < 0.5,
        rand.getrandbits(32),
        box,
        grey=spec.width % 3 == 0,
    )
    reference = ca.Compose([Function("noise", op)], backend="torch", layout="TCHW")
    return Step(Function("noise", op), reference, 1e-4, runs_on_own_dtype=True)


def _warp(rand, spec, interpolation):
    fill = rand.choice([None, _values(rand, spec)])
    sampling = interpolation, fill or (0,), fill is not None
    options = {"interpolation": InterpolationMode.BILINEAR, "fill": fill and list(fill)}
    centre = rand.choice([None, (rand.uniform(0, spec.width), rand.uniform(0, spec.height))])
    angle, none, kind = rand.uniform(-180, 180), (0.0, 0.0), rand.random()
    if kind < 0.45:
        shift = tuple(float(rand.randint(-side, side) // 2) for side in spec.size[::-1])
        scale, shear = rand.uniform(0.5, 2), (rand.uniform(-30, 30), rand.uniform(-30, 30))
        if kind < 0.1:
            angle, scale, shear = 0.0, 1.0, none
        op = ops.Affine(angle, shift, scale, shear, centre, False, *sampling)
        arguments = {"angle": angle, "translate": shift, "scale": scale, "shear": shear}
        theirs = partial(TF.affine, **arguments, center=centre, **options)
    elif kind < 0.75:
        expand = rand.random() < 0.5
        op = ops.Affine(-angle, none, 1.0, none, centre, expand, *sampling)
        theirs = partial(TF.rotate, angle=angle, expand=expand, center=centre, **options)
    else:
        linear = [rand.uniform(-0.3, 0.3) + one for one in (1, 0, 0, 0, 1, 0)]
        coefficients = [*linear, *(rand.uniform(-0.3, 0.5) / side for side in spec.size[::-1])]
        op = ops.Perspective(tuple(coefficients), *sampling)
        theirs = partial(
            TF.perspective, startpoints=None, endpoints=None, coefficients=coefficients, **options
        )

    def reference(clip, nudge=(0, 0)):
        """torchvision's own grid and edge, in modes that it does not offer on tensors too."""
        sample = _geometry._apply_grid_transform
        moved = torch.tensor([2 * nudge[0] / spec.width, 2 * nudge[1] / spec.height])
        _geometry._apply_grid_transform = lambda image, grid, mode, fill: sample(
            image, grid + moved, interpolation, fill
        )
        try:
            return theirs(clip)
        finally:
            _geometry._apply_grid_transform = sample

    return Function("warp", op), reference


def smooth_warp(rand, spec, most):
    return Step(*_warp(rand, spec, rand.choice(["bilinear", "bicubic"])), 1e-3)


def nearest_warp(rand, spec, most):
    """Within 0.01 of an edge between pixels, either may be taken."""
    transform, reference = _warp(rand, spec, "nearest")
    nudges = [(x, y) for x in (-0.01, 0.01) for y in (-0.01, 0.01)]
    return Step(transform, reference, alternatives=[partial(reference, nudge=n) for n in nudges])


def frames(rand, spec, most):
    count = rand.randint(1, 3)
    subsample = partial(TF.uniform_temporal_subsample, num_samples=count)
    reverse = Step(ca.RandomTimeReversal(p=1), lambda clip: clip.flip(0))
    return rand.choice([Step(ca.UniformTemporalSubsample(count), subsample), reverse])


def jpeg(rand, spec, most):
    if spec.dtype is not torch.uint8 or spec.channels not in (1, 3):
        return _invert(spec)
    quality = rand.randint(5, 95)
    return Step(ca.JPEG(quality), partial(TF.jpeg, quality=quality), runs_on_own_dtype=True)


MAKERS = [
    *(jitter, gamma, channels, thresholds, autocontrast, equalize),
    *(sharpness, blur, erase, noise, smooth_warp, nearest_warp, frames, jpeg, occlude),
]
