"""Steps that clipaug cannot see into: functions, kornia's augmentations, a matrix product."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from PIL import Image

from clipaug.plan.errors import InputError
from clipaug.plan.markers import Call
from clipaug.plan.random import Rng, noise_key
from clipaug.plan.spec import Spec, full_level
from clipaug.process import no_fork
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform


def _comes_from(step: object, package: str) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(step).__mro__)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """torchvision and kornia draw from torch's global generators, which are put back after."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with no_fork:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


def _call_torchvision(step: Callable[..., Any], seed: int, clip: torch.Tensor) -> Any:
    with seeded(seed, clip.device):
        return step(clip)


def _call_kornia(step: Callable[..., Any], seed: int, clip: torch.Tensor) -> torch.Tensor:
    """Frame by frame from one seed. kornia's own `same_on_batch` misses some of its draws."""
    top, frames = full_level(clip.dtype), []
    for frame in clip.reshape(-1, 1, *clip.shape[-3:]):
        with seeded(seed, clip.device):
            result = step(frame.to(torch.promote_types(clip.dtype, torch.float32)) / top)
        if not clip.is_floating_point():
            # Looking at a GPU clip would stall it.
            if result.device.type == "cpu" and (result - 0.5).abs().mean() > 0.6:
                raise InputError(
                    f"{type(step).__name__} gives values far outside 0..1, which an integer clip "
                    "cannot hold. Put ToDtype(torch.float32, scale=True) before it."
                )
            result = (result * top).round().clamp(0, top)
        frames.append(result.to(clip.dtype).reshape(result.shape[-3:]))
    return torch.stack(frames) if clip.ndim == 4 else frames[0]


class Lambda(Transform):
    """Call `lambd` on each clip, in the kind and layout that it has at this point.

    With `types`, it gets only clips of those types, or each PIL frame if that is among them.
    `pixels_only` promises that it moves nothing in the picture.
    """

    def __init__(self, lambd: Callable[..., Any], *types: type, pixels_only: bool = False) -> None:
        super().__init__()
        check = Arguments(self)
        if not callable(lambd):
            check.refuse("lambd", "callable", lambd, TypeError)
        if not all(isinstance(kind, type) for kind in types):
            check.refuse("types", "classes", types, TypeError)
        self.lambd, self.types = lambd, types
        self.pixels_only = check.flag("pixels_only", pixels_only)
        self._is_random = isinstance(lambd, Transform) or self._library_call() is not None

    def _library_call(self) -> Callable[..., Any] | None:
        if _comes_from(self.lambd, "kornia"):
            return _call_kornia
        return _call_torchvision if _comes_from(self.lambd, "torchvision") else None

    def _call(self, clip: Any) -> Any:
        if isinstance(clip, self.types or object):
            return self.lambd(clip)
        if isinstance(clip, list) and issubclass(Image.Image, self.types):
            return [self.lambd(image) for image in clip]
        return clip

    def draw(self, rng: Rng, spec: Spec) -> Any:
        name = f"Lambda({getattr(self.lambd, '__name__', type(self.lambd).__name__)})"
        # kornia sorts its augmentations by whether they move anything.
        kinds = [kind.__name__ for kind in type(self.lambd).__mro__]
        pixels_only = self.pixels_only or "IntensityAugmentationBase2D" in kinds
        if library_call := self._library_call():
            return Call(partial(library_call, self.lambd, noise_key(rng)), name, True, pixels_only)
        if isinstance(self.lambd, Transform):
            return Call(partial(self.lambd, seed=noise_key(rng)), name, True, pixels_only)
        return Call(self._call, name, pixels_only=pixels_only)

    def _arguments(self) -> list[str]:
        function = getattr(self.lambd, "__name__", None) or repr(self.lambd)
        names = [function, *(kind.__name__ for kind in self.types)]
        return [*names, "pixels_only=True"] if self.pixels_only else names


class LinearTransformation(Transform):
    """Flatten each frame, subtract `mean_vector` and multiply by `transformation_matrix`."""

    _is_random = False

    def __init__(self, transformation_matrix: torch.Tensor, mean_vector: torch.Tensor) -> None:
        super().__init__()
        check, shape = Arguments(self), tuple(getattr(transformation_matrix, "shape", ()))
        if len(shape) != 2 or shape[0] != shape[1]:
            check.refuse("transformation_matrix", "a square tensor", shape)
        if (given := tuple(getattr(mean_vector, "shape", ()))) != shape[:1]:
            check.refuse("mean_vector", f"a tensor of shape {shape[:1]}", given)
        self.transformation_matrix = torch.as_tensor(transformation_matrix)
        self.mean_vector = torch.as_tensor(mean_vector)

    def _call(self, clip: torch.Tensor) -> torch.Tensor:
        centred = clip.flatten(-3) - self.mean_vector.to(clip.device)
        return (centred @ self.transformation_matrix.to(centred)).view(clip.shape)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.channels * spec.height * spec.width != len(self.mean_vector):
            raise InputError(
                f"the matrix is for frames of {len(self.mean_vector)} values, got a clip of {spec}."
            )
        return Call(self._call, "LinearTransformation", needs_tensor=True, pixels_only=True)
