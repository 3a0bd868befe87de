"""Transforms that hold other steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from torch import nn

from clipaug.compiler.selection import BACKENDS, BackendName
from clipaug.plan.errors import InputError
from clipaug.plan.markers import ForBatch, ForCamera, ForEnds, ForFrames, ForKeys
from clipaug.plan.random import Rng
from clipaug.plan.spec import INPUT_LAYOUTS, InputLayout, Spec
from clipaug.runtime.sample import checked_keys
from clipaug.transforms.arguments import Arguments, is_sequence
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import SHARE, IntegerInterval, Number, Ranges, checked

Step = Callable[..., Any]


class _Steps(Transform):
    def __init__(self, transforms: Iterable[Step]) -> None:
        super().__init__()
        if not isinstance(transforms, Sequence | nn.ModuleList | nn.Sequential):
            Arguments(self).refuse("transforms", "a list of transforms", transforms, TypeError)
        # A plain list, as in torchvision, which users may edit in place.
        self.transforms = [self._adopt(step) for step in transforms]

    def _parts(self) -> Sequence[Any]:
        return self.transforms


class Compose(_Steps):
    """Run steps on a clip in order, fused into as few passes over memory as possible.

    A pipeline is an `nn.Module`. Call it in one of these ways:

    - `aug(clip)` takes one clip: a tensor (T, C, H, W), an array (T, H, W, C), a list of frames, or
      a video from `ca.open`. All its frames get the same random choices. An image works too.
    - `aug(batch)` takes a batch, which has B in front or is a list of clips. Each clip gets its own
      random choices, and the results are stacked.
    - `aug(sample)` takes a dict, tuple or dataclass that holds a clip or a batch, and returns the
      same structure. Targets in it, such as `Boxes` or a `Mask`, move with the clip, and other
      values pass through. `aug(clip, boxes)` is short for `aug((clip, boxes))`.

    The clips of one sample, such as two cameras, share their random numbers. If their sizes differ,
    they flip alike and are cropped in about the same place. For exactly the same place at another
    resolution, use `Scaled`. If their lengths differ, a step that picks frames raises an error. A
    target belongs to the clip that is nearest to it in the sample and has its length and, if it is
    a picture, its size. If that leaves clips that move differently, the call raises an error, so
    put each clip in a dict of its own with its targets.

    The input is never changed. Pass `seed=`, an int or a tuple of ints, to get the same result
    every time. A batch may take `seeds=` instead, with one seed for each clip. With neither, the
    random choices come from torch's global generator.

    A `Compose` may be a step of another. Its other arguments then hold for the whole
    pipeline. Two different backends or layouts raise an error, and for a key the outermost wins.

    Args:
        transforms: A list of steps. Each is one of clipaug's transforms, one of
            torchvision's, or any callable that takes a clip and returns one.
        backend: What computes the pixels: "native" (C++ on the CPU), "triton" (on a GPU), "torch"
            or "pil". "auto" uses the environment variable `CLIPAUG_BACKEND` if it is set, and
            otherwise picks one to suit the input. `explain` shows the choice. It picks "pil" only
            for PIL frames, and only if "native" was not built: when they are just cut and flipped,
            or when torch has no SIMD and at most two threads.
        layout: The order of the input's axes, which the output keeps: "TCHW", "THWC" or "CTHW". A
            batch has B in front. If it is None, tensors are TCHW and arrays are THWC. With
            "BCHW" or "BHWC", an input of rank 4 or a list of images is a batch of images, and each
            gets its own random choices. A video from `ca.open` is still one clip.
        keys: What a sample's unwrapped values are, such as `{"masks": "mask"}`. Each key is a
            dict's key or a field's name at any depth, or a position in the outermost tuple. A
            sample that lacks one raises an error. Each value is "clip", "mask", "map", "boxes",
            "keypoints", "flow", "camera", "series", "spans", "scaled" or "keep", or a function that
            makes a target, such as `partial(ca.Boxes, format="xywh")`.
        with_plan: Whether a call returns the pair `(result, plan)`, also in a `ClipLoader`. `plan`
            is a `Plan`, a list of them for a batch, or a dict of those for several clips. It holds
            only the geometry: the `frames` and the `matrix` that were drawn, through which `invert`
            takes predictions back. For a plan that repeats colours too, use `sample`. A function in
            the pipeline must be marked `pixels_only`.

    Attributes:
        transforms: The steps, as a plain list that you may edit in place.

    Note:
        Values that `keys` names come out unwrapped too, so they cannot say what is still valid. A
        dropped box keeps its row and becomes zeros, and a point outside the frame is not marked. A
        separate array of visibilities does not follow when keypoints change places in a flip.

    Example:
        >>> aug = ca.Compose([ca.RandomResizedCrop(64), ca.RandomHorizontalFlip()])
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> aug(clip).shape
        torch.Size([8, 3, 64, 64])
        >>> aug(torch.stack([clip, clip])).shape
        torch.Size([2, 8, 3, 64, 64])
        >>> out = aug({"video": clip, "masks": ca.Mask(clip[:, 0] > 127), "label": 3})
        >>> out["masks"].data.shape, out["label"]
        (torch.Size([8, 64, 64]), 3)
        >>> torch.equal(aug(clip, seed=7), aug(clip, seed=7))
        True
    """

    _is_random = False
    keys: Mapping[Any, Any] | None = None
    with_plan = False

    def __init__(
        self,
        transforms: Iterable[Step],
        *,
        backend: BackendName = "auto",
        layout: InputLayout | None = None,
        keys: Mapping[Any, Any] | None = None,
        with_plan: bool = False,
    ) -> None:
        super().__init__(transforms)
        self.backend, self.layout = backend, layout
        self.with_plan = Arguments(self).flag("with_plan", with_plan)
        # OmegaConf's dict would bring the whole config into a pickle.
        self.keys = dict(keys) if isinstance(keys, Mapping) and type(keys) is not dict else keys
        self._settings()

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"with_plan": True} if self.with_plan else {}
        if self.backend != "auto":
            settings["backend"] = Arguments(self).one_of("backend", self.backend, BACKENDS)
        if self.layout is not None:
            settings["layout"] = Arguments(self).one_of("layout", self.layout, INPUT_LAYOUTS)
        if self.keys is not None:
            settings["keys"] = checked_keys("Compose", self.keys)
        return settings

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.transforms

    def _sequence(self) -> Sequence[Any] | None:
        return self.transforms if type(self).draw is Compose.draw and not self._is_called else None


class _RandomSteps(_Steps):
    @property
    def _draws_for_batch(self) -> bool:  # type: ignore[override]
        """Mixing takes the whole batch, so whether and when it happens is the batch's draw."""
        return any(map(_holds_mixing, self.transforms))


def _holds_mixing(step: Any) -> bool:
    return isinstance(step, Transform) and (step._mixes or any(map(_holds_mixing, step._parts())))


class RandomApply(_RandomSteps):
    """Run all of the steps on a clip with probability `p`, and otherwise none of them.

    Each clip of a batch decides for itself. If the steps include `MixUp` or `CutMix`, there is one
    decision for the whole batch, though the other steps still make their own choices for each clip.
    A batch that is not mixed keeps its labels as they came.

    Args:
        transforms: A list of steps to run in order. Each is one of clipaug's transforms, one of
            torchvision's, or any callable that takes a clip and returns one.
        p: The probability that the steps run, from 0 to 1.

    Example:
        >>> aug = ca.RandomApply([ca.ColorJitter(0.4, 0.4), ca.GaussianBlur(5)], p=0.8)
        >>> aug(torch.rand(4, 3, 32, 32)).shape
        torch.Size([4, 3, 32, 32])
    """

    _argument_ranges: ClassVar[Ranges] = {"p": SHARE}

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.transforms if rng.random() < self.p else None


class _WeightedSteps(_RandomSteps):
    _argument_ranges: ClassVar[Ranges] = {"p": Number(0, usual=(0, 1))}
    p: list[float] | None = None

    def __init__(self, transforms: Iterable[Step], p: Sequence[float] | None) -> None:
        super().__init__(transforms)
        check, count = Arguments(self), len(self.transforms)
        self.p = None
        if p is not None:
            allowed = f"{count} weights, one for each transform and not all zero"
            self.p = [checked(self, "p", item) for item in check.items("p", p, (count,), allowed)]
            if not any(self.p):
                check.refuse("p", allowed, p)

    def _loosest(self, value: Any) -> Mapping[str, Sequence[Any]]:
        count = len(value) if is_sequence(value) else 1
        return {"p": [None], "transforms": [[Identity()] * count]}


class RandomChoice(_WeightedSteps):
    """Run one of the steps on a clip, picked at random.

    Each clip of a batch picks for itself. If the steps include `MixUp` or `CutMix`, there is one
    pick for the whole batch, though any other step still makes its own choices for each clip. A
    batch that is not mixed keeps its labels as they came.

    Args:
        transforms: A list of at least one step. Each is one of clipaug's transforms, one of
            torchvision's, or any callable that takes a clip and returns one.
        p: A weight of at least 0 for each step, not all zero. Steps are picked in proportion to
            their weights, which need not add up to 1. If it is None, all are equally likely.

    Example:
        Mix each batch in one of two ways.

        >>> mix = ca.RandomChoice([ca.MixUp(num_classes=400), ca.CutMix(num_classes=400)])
        >>> clips, labels = mix(torch.rand(2, 4, 3, 32, 32), torch.tensor([3, 7]))
        >>> labels.shape
        torch.Size([2, 400])
    """

    def __init__(self, transforms: Iterable[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms, p)
        if not self.transforms:
            Arguments(self).refuse("transforms", "a list of at least one transform", transforms)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return [rng.choice(self.transforms, self.p)]


class RandomSubsetApply(_WeightedSteps):
    """Run a few of the steps on a clip, picked at random, in the order that they are listed.

    Each clip of a batch picks for itself. If the steps include `MixUp` or `CutMix`, there is one
    pick for the whole batch. A step that is picked still applies its own `p`.

    Args:
        transforms: A list of steps. Each is one of clipaug's transforms, one of
            torchvision's, or any callable that takes a clip and returns one.
        n: How many steps run, as one integer or as (min, max) with both ends included. If there are
            fewer steps than that, all of them run.
        p: A weight of at least 0 for each step, not all zero. Steps are picked one after the other,
            in proportion to the weights of those that are left. A step of weight 0 never runs. If
            it is None, all are equally likely.

    Example:
        >>> some = ca.RandomSubsetApply([ca.BoxBlur(p=1), ca.CLAHE(p=1), ca.GaussianNoise()], n=2)
        >>> some(torch.rand(4, 3, 32, 32)).shape
        torch.Size([4, 3, 32, 32])
    """

    _argument_ranges: ClassVar[Ranges] = {"n": IntegerInterval(0, usual=(0, 8))}

    def __init__(
        self,
        transforms: Iterable[Step],
        n: int | Sequence[int] = 1,
        p: Sequence[float] | None = None,
    ) -> None:
        super().__init__(transforms, p)
        self.n = checked(self, "n", n)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        count = rng.choice(range(self.n[0], self.n[1] + 1))
        places: Sequence[float] = rng.permutation(len(self.transforms))
        if self.p:
            if len(self.p) != len(self.transforms):
                raise InputError(f"p has {len(self.p)} weights for {len(self.transforms)} steps.")
            # Sorting by exponential times over weights is a weighted draw without replacement.
            times = [-math.log(1 - rng.random()) / w if w else math.inf for w in self.p]
            places = [sorted(times).index(t) if t < math.inf else t for t in times]
        # A gap keeps each step at its place, and so with its own random numbers.
        return [
            step if at < count else None for step, at in zip(self.transforms, places, strict=True)
        ]


class RandomOrder(_RandomSteps):
    """Run all of the steps on a clip, in random order.

    Each clip of a batch gets its own order. If the steps include `MixUp` or `CutMix`, there is one
    order for the whole batch, though the other steps still make their own choices for each clip.

    Args:
        transforms: A list of steps. Each is one of clipaug's transforms, one of
            torchvision's, or any callable that takes a clip and returns one.

    Example:
        >>> aug = ca.RandomOrder([ca.GaussianBlur(5), ca.GaussianNoise()])
        >>> aug(torch.rand(4, 3, 32, 32)).shape
        torch.Size([4, 3, 32, 32])
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return [self.transforms[index] for index in rng.permutation(len(self.transforms))]


class Scope(Transform):
    _is_random = False

    def __init__(self, transform: Step | Sequence[Step]) -> None:
        super().__init__()
        steps = Compose(transform) if isinstance(transform, Sequence) else transform
        self.transform = self._adopt(steps)

    def _parts(self) -> Sequence[Any]:
        return (self.transform,)


class PerBatch(Scope):
    """Give all clips of a batch the same random choices, instead of each its own.

    Use it for a step that picks a random size or length, since clips must end alike to be stacked.

    Args:
        transform: The step whose choices the clips share, or a list of steps to run in order.

    Example:
        >>> batch = torch.zeros(4, 2, 3, 90, 90)
        >>> ca.PerBatch(ca.RandomShortestSize([32, 48, 64]))(batch).shape[-1] in (32, 48, 64)
        True
    """

    _needs_batch = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForBatch(self.transform)


class Only(Scope):
    """Run a step on some of a sample's clips, such as one of several cameras.

    The targets of those clips follow them, and need not be named. The other clips skip the step.

    Args:
        keys: The key of a clip in the sample, or a list of keys. A key is a dict's key, a field's
            name, or a position in a tuple. The key of a dict inside the sample stands for all clips
            in that dict. A key that leads to no clip raises an error at the call.
        transform: The step to run on those clips, or a list of steps to run in order.

    Example:
        >>> clip = torch.zeros(4, 3, 90, 160)
        >>> cameras = {"top": "clip", "side": "clip"}
        >>> aug = ca.Compose([ca.Only("top", ca.CenterCrop(64))], keys=cameras)
        >>> out = aug({"top": clip, "side": clip})
        >>> out["top"].shape, out["side"].shape
        (torch.Size([4, 3, 64, 64]), torch.Size([4, 3, 90, 160]))
    """

    _tells_clips_apart = True

    def __init__(self, keys: Any, transform: Step | Sequence[Step]) -> None:
        super().__init__(transform)
        check, allowed = Arguments(self), "a key of the sample or a list of them"
        listed = sorted(keys, key=str) if isinstance(keys, set | frozenset) else keys
        self.keys = check.items("keys", listed, (), allowed)
        if not all(isinstance(key, str | int) for key in self.keys):
            check.refuse("keys", allowed, keys, TypeError)

    def _only(self) -> Sequence[Any]:
        return self.keys

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForKeys(self.keys, self.transform)


class PerCamera(Scope):
    """Give each clip of a sample its own random choices, as for the colours of several cameras.

    Outside this step, the clips of a sample share their choices. A clip's choices follow from its
    key in the sample, so they stay the same if another camera is added. A `Scaled` clip goes with
    its main one.

    Args:
        transform: The step that chooses anew for each clip, or a list of steps to run in order.

    Example:
        >>> clip, cameras = torch.rand(4, 3, 32, 32), {"top": "clip", "wrist": "clip"}
        >>> aug = ca.Compose([ca.PerCamera(ca.ColorJitter(0.4))], keys=cameras)
        >>> out = aug({"top": clip, "wrist": clip})
        >>> torch.equal(out["top"], out["wrist"])
        False
    """

    _tells_clips_apart = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForCamera(self.transform)


class FrameScope(Scope):
    """The base of scopes whose steps leave one clip, with the frames that it had."""

    def __init__(self, transform: Step | Sequence[Step]) -> None:
        super().__init__(transform)
        for step in self._walk():
            if step._mixes or step._picks_frames or step._makes_tuple:
                raise ValueError(
                    f"{type(self).__name__}: {type(step).__name__} needs the whole clip. Move it "
                    "before or after this step."
                )


class PerFrame(FrameScope):
    """Give each frame of a clip its own random choices, as for camera shake or flicker.

    Inside it, each frame counts as a clip of its own. So a callable gets one frame at a time, and
    `statistics="clip"` measures one frame. For a smooth change, use `Drift`.

    On a long clip, choices are made only for the frames that later steps keep. They are made for
    all frames, which takes longer, if the frames are picked in or after `Views` or after a step on
    targets, or if `transform` holds a callable or a transform of your own.

    Args:
        transform: The step that chooses anew for each frame, or a list of steps to run in order.
            All frames must end at one size.

    Raises:
        ValueError: If a step needs the whole clip: one that picks frames, makes views or a patch
            mask, or mixes clips. Steps that sanitise boxes, or change their format or clamping
            mode, are refused at the call.

    Example:
        >>> shake = ca.RandomAffine(1, translate=(0.02, 0.02), interpolation="bilinear")
        >>> still = torch.rand(3, 90, 160).expand(4, 3, 90, 160)
        >>> out = ca.PerFrame(shake)(still)
        >>> torch.equal(out[0], out[1])
        False
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForFrames(self.transform)


class Drift(FrameScope):
    """Change a step's effect smoothly over a clip, as in a pan, a zoom or changing light.

    The step makes its random choices once for the first frame and once for the last. The frames
    between get amounts that move linearly from one to the other. Amounts are such things as a
    crop's place and size, an angle or a brightness.

    Decisions hold for the whole clip: whether to flip, which action a policy takes, the order of
    steps. So do the field of `ElasticTransform` and the fixed magnitudes of `RandAugment` and
    `AutoAugment`. In a `draw` of your own, make decisions with `Rng.random`, `Rng.choice` or
    `Rng.permutation`, and take amounts from the other methods of `Rng`.

    Crops are rounded to whole pixels, so a slow pan moves in jumps. `RandomAffine` with bilinear
    interpolation moves by fractions of a pixel. Inside `Drift`, each frame counts as a clip of its
    own, so `statistics="clip"` measures one frame.

    On a long clip, amounts are worked out only for the frames that later steps keep, unless those
    are picked in or after `Views`, or after a step on targets.

    Args:
        transform: The step whose amounts drift, or a list of steps to run in order. All frames must
            end at one size.

    Raises:
        ValueError: If a step needs the whole clip: one that picks frames, makes views or a patch
            mask, or mixes clips. Callables, and steps that sanitise boxes or change their format or
            clamping mode, are refused at the call.

    Example:
        >>> pan_and_zoom = ca.Drift(ca.RandomResizedCrop(64, scale=(0.4, 1.0)))
        >>> changing_light = ca.Drift(ca.ColorJitter(brightness=0.4))
        >>> ca.Compose([pan_and_zoom, changing_light])(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 64, 64])
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForEnds(self.transform)


class Identity(Transform):
    """Leave a clip's values as they are.

    Use it where a step is required and none is wanted, such as for one option of a `RandomChoice`.

    Example:
        >>> clip = torch.rand(4, 3, 8, 8)
        >>> torch.equal(ca.Identity()(clip), clip)
        True
    """

    _is_random = False

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return None
