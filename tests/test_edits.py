"""Setting an attribute of a transform is as constructing it with that value."""

import copy
import functools
import inspect
import pickle
from abc import ABC

import numpy as np
import pytest
import torch
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2

import clipaug as ca
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import noise

CLIP = noise(4, 3, 16, 12)
FLIP = ca.RandomHorizontalFlip(1)
# Each argument is set to each of these, and the constructor says which are good.
VALUES = [
    *(None, 1, np.int64(11), 30, -1, 0.25, float("nan"), "nonsense", int, torch.neg),
    *([3, 5], (5, 3), [0.25, 0.5], torch.tensor([0.5, 0.75]), []),
]
OTHER_VALUES = {
    "backend": "torch",
    "clamping_mode": "soft",
    "codec": "h264",
    "config": "rand-m3",
    "crop": "center",
    "dtype": torch.float32,
    "format": "XYWH",
    "frames": "all",
    "scale": (0.5, 1.0),
    "sizes": [(4, 4)],
    "start": "first",
    "gain_map": np.ones((2, 2)),
    "grid": np.zeros((2, 2, 2)),
    "kernel": [[1, 2]],
    "matrix": np.eye(3),
    "if_short": "loop",
    "interpolation": InterpolationMode.BICUBIC,
    "keep": "all",
    "keys": {0: "clip"},
    "layout": "CTHW",
    "mean_vector": np.ones(576, np.float32),
    "mode": "L",
    "p": (1, 2, 3),
    "padding_mode": "edge",
    "partner": "roll",
    "per": "frame",
    "policy": AutoAugmentPolicy.CIFAR10,
    "statistics": "clip",
    "transform": [FLIP, v2.RandomInvert()],
    "transformation_matrix": torch.eye(576),
    "transforms": (FLIP, v2.RandomInvert()),
}
# Here a value may be refused only because of another argument, which is then an error at the call.
LINKED = {
    ca.Resize: {"size", "max_size"},
    ca.RandomResize | ca.RandomSizeCrop: {"min_size", "max_size"},
    ca.RandomIoUCrop: {"min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio"},
    ca.RandAugment: {"magnitude", "num_magnitude_bins"},
    ca.RandomTemporalCrop: {"stride", "fps", "source_fps"},
    ca.FitBucket: {"fps", "source_fps", "sizes", "lengths"},
    ca.ResizeToPixels: {"min_pixels", "max_pixels"},
    ca.SpreadFrames: {"min_frames", "max_frames"},
    ca.RandomSubsetApply: {"transforms", "p"},
    ca.VideoCompression: {"codec", "bitrate"},
    ca.ColorMatrix: {"matrix", "offset"},
    ca.RandomChoice: {"transforms", "p"},
    ca.LinearTransformation: {"transformation_matrix", "mean_vector"},
}

signature = functools.cache(inspect.signature)


def arguments_of(transform):
    names = signature(type(transform)).parameters
    return {name: getattr(transform, name) for name in names if hasattr(transform, name)}


def constructed(transform, /, **changes):
    arguments = arguments_of(transform) | changes
    if type(transform) is not ca.Lambda:
        return type(transform)(**arguments)
    types = arguments.pop("types")
    types = types if isinstance(types, tuple | list | torch.Tensor) else [types]
    return ca.Lambda(arguments.pop("lambd"), *types, **arguments)


def attempt(function, /, *args, **kwargs):
    try:
        return function(*args, **kwargs), None
    except (TypeError, ValueError) as error:
        return None, (type(error), str(error))


def state(transform):
    """All attributes, with their types. Printing a large tensor would be slow."""
    return {
        name: (value.shape, value.sum()) if isinstance(value, torch.Tensor) else repr(value)
        for name, value in vars(transform).items()
    }


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda t: type(t).__name__)
def test_an_edit_is_as_constructing(example):
    linked = next((names for kind, names in LINKED.items() if isinstance(example, kind)), ())
    clip, before = clip_for(example), state(example)
    sample = sample_for(example, torch.stack([clip, clip]))
    for name in arguments_of(example):
        good = 0
        for value in (OTHER_VALUES.get(name), *VALUES):
            wanted, error = attempt(constructed, example, **{name: value})
            edited = constructed(example)
            _, refusal = attempt(setattr, edited, name, value)
            if not error:
                assert (refusal, state(edited)) == (None, state(wanted)), (name, value)
                if (good := good + 1) == 1:
                    plans = [attempt(t.sample, sample, seed=1) for t in (edited, wanted)]
                    assert plans[0] == plans[1], (name, value)
            elif refusal or name not in linked:
                assert (refusal, state(edited)) == (error, before), (name, value)
            else:
                held = attempt(constructed, edited)[1]
                assert held[1].split(", got")[0] == error[1].split(", got")[0], (name, value)
                assert attempt(edited, sample)[1] == held, (name, value)
        assert good, name


def test_edits_take_effect():
    policy, crop = ca.AutoAugment(), ca.RandomResizedCrop(20)
    batch = CLIP.expand(16, -1, -1, -1, -1)
    before = policy(batch, seed=0)
    policy.policy, crop.size = "svhn", 30
    assert torch.equal(policy(batch, seed=0), ca.AutoAugment("svhn")(batch, seed=0))
    assert not torch.equal(policy(batch, seed=0), before)
    assert crop(CLIP).shape == (4, 3, 30, 30)


def test_a_lambda_takes_a_function_for_a_transform_and_the_reverse():
    step = ca.Lambda(abs)
    step.lambd = ca.RandomCrop(2)
    assert len({step(CLIP).sum().item() for _ in range(8)}) > 1
    step.lambd = torch.bitwise_not
    assert torch.equal(step(CLIP), 255 - CLIP)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ca.RandomResize(4, 8), ca.RandomResize(10, 14)),
        (ca.RandomSizeCrop(2, 4), ca.RandomSizeCrop(6, 9)),
        (ca.Resize(4, max_size=5), ca.Resize(8, max_size=9)),
        (ca.Resize(None, max_size=5), ca.Resize((8, 6))),
        (ca.RandomIoUCrop(0.3, 0.4, 0.5, 0.6), ca.RandomIoUCrop(0.6, 0.9, 0.8, 2)),
        (ca.RandAugment(2, 3, 5), ca.RandAugment(2, 40, 50)),
        (ca.RandomTemporalCrop(2, 3), ca.RandomTemporalCrop(2, fps=15, source_fps=30)),
        (ca.RandomChoice([FLIP], [1]), ca.RandomChoice([FLIP, ca.RandomInvert()], [1, 3])),
        (
            ca.LinearTransformation(torch.eye(2), torch.ones(2)),
            ca.LinearTransformation(torch.eye(576), torch.ones(576)),
        ),
    ],
    ids=lambda t: type(t).__name__,
)
def test_linked_arguments_move_one_after_the_other(first, second, order):
    edited = copy.deepcopy(first)
    for wanted in (second, first, second):
        for name, value in list(arguments_of(wanted).items())[::order]:
            setattr(edited, name, value)
        assert state(edited) == state(wanted)
    sample = sample_for(second, clip_for(second))
    assert torch.equal(edited(sample, seed=0)[0], second(sample, seed=0)[0])


@pytest.mark.parametrize("value", [0, -3, 2.5, "large", None])
@pytest.mark.parametrize("name", ["min_size", "max_size"])
def test_a_bound_that_no_other_bound_would_suit_is_refused_at_once(name, value):
    with pytest.raises((TypeError, ValueError), match=f"RandomResize: {name} must be"):
        setattr(ca.RandomResize(4, 8), name, value)


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda step: pickle.loads(pickle.dumps(step))]
)
def test_copies_are_checked_and_keep_a_conflict(again):
    step = ca.RandomResize(4, 8)
    step.min_size, step.interpolation = 9, InterpolationMode.NEAREST
    other = again(step)
    with pytest.raises(ValueError, match="RandomResize: max_size must be an integer from 10 to"):
        ca.Compose([ca.RandomApply([other], p=0)])(CLIP)
    with pytest.raises(ValueError, match="interpolation"):
        other.interpolation = "hamming"
    other.max_size = 10
    assert torch.equal(other(CLIP), ca.Resize(9, "nearest")(CLIP))
    assert step.max_size == 8


def test_lists_of_steps_can_still_be_edited_in_place():
    choice = ca.RandomChoice([ca.Identity()])
    steps = choice.transforms
    choice.p = [0, 1]
    steps.append(torch.bitwise_not)
    assert torch.equal(choice(CLIP), 255 - CLIP)

    pipeline = ca.Compose([])
    pipeline.transforms = steps = [FLIP]
    pipeline.transforms += [torch.bitwise_not]
    del steps[0]
    assert torch.equal(pipeline(CLIP), 255 - CLIP)


def test_an_edit_leaves_the_rest_of_a_transform_alone():
    step, calls = ca.ConvertImageDtype().eval(), []
    step.register_forward_hook(lambda *given: calls.append(1))
    step.scale, step.note = False, "mine"
    step.dtype = torch.float64
    assert torch.equal(step(CLIP), CLIP.double())
    assert (step.training, step.note, calls) == (False, "mine", [1])


class Counting(ca.RandomCrop, ABC):
    made = 0

    def __init__(self, side, name):
        super().__init__(side)
        self.name = name
        Counting.made += 1


def test_a_subclass_gets_the_checks_of_its_base_and_is_not_constructed_again():
    step, made = Counting(4, "first"), Counting.made
    step.size, step.name = 6, None
    with pytest.raises(TypeError, match="size must be an integer"):
        step.size = "six"
    assert (step(CLIP).shape, step.name, Counting.made) == ((4, 3, 6, 6), None, made)


@pytest.mark.parametrize(("first", "second"), [(4, 6), ("1234", "123456")])
def test_what_a_subclass_stores_in_its_own_way_stays_its_own(first, second):
    class Square(ca.CenterCrop):
        def __init__(self, size):
            super().__init__(1)
            self.size = size

        def draw(self, rng, spec):
            side = len(self.size) if isinstance(self.size, str) else self.size
            return ca.Crop(0, 0, side, side)

    step = Square(first)
    assert step(CLIP).shape[-1] == 4
    step.size = second
    assert (step.size, step(CLIP).shape[-1]) == (second, 6)


def test_a_subclass_may_set_a_policy_in_its_constructor():
    class Digits(ca.AutoAugment):
        def __init__(self):
            super().__init__()
            self.policy = "svhn"

    batch = CLIP.expand(16, -1, -1, -1, -1)
    assert Digits().sample(batch, seed=0) == ca.AutoAugment("svhn").sample(batch, seed=0)


def test_a_users_own_transform_takes_any_value():
    class Own(ca.Transform):
        def __init__(self, p):
            super().__init__()
            self.p = float(p)

    step = Own(1)
    step.p = "often"
    assert step.p == "often"


@pytest.mark.parametrize("number", [1, 4])  # OpenCV's bilinear and Lanczos
def test_numbers_for_an_interpolation_are_pillows(number):
    names = [ca.Resize(8, pillows).interpolation for pillows in (0, 2, 3)]
    assert names == ["nearest", "bilinear", "bicubic"]
    with pytest.raises(ValueError, match=r"Pillow's \(not OpenCV's\) number"):
        ca.Resize(8, number)


def test_a_schedule_may_set_a_magnitude_between_bins():
    policy, clip = ca.RandAugment(magnitude=12), noise(2, 3, 16, 16)
    whole = [policy.sample(clip, seed=seed) for seed in range(10)]
    policy.magnitude = 12.0
    assert [policy.sample(clip, seed=seed) for seed in range(10)] == whole
    policy.magnitude = 12.5
    assert [policy.sample(clip, seed=seed) for seed in range(10)] != whole
