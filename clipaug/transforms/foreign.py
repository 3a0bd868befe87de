"""Running other libraries' steps with one seeded draw for each clip."""

from __future__ import annotations

import copy
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from clipaug.plan.errors import InputError
from clipaug.plan.markers import Called
from clipaug.plan.ops import Op, motions
from clipaug.plan.spec import full_level, least_level, spec_of
from clipaug.process import no_fork
from clipaug.transforms.arguments import comes_from

# From kornia's points, where a pixel's centre is a whole number, to clipaug's.
_TO_CORNERS = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


def _generators(device: torch.device) -> list[torch.Generator]:
    on_gpu = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    return [torch.default_generator, *on_gpu]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """torchvision and kornia draw from torch's global generators, which are put back after."""
    generators = _generators(device)
    with no_fork:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


def _is_a(step: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(step).__mro__)


def moves_nothing(step: Any) -> bool:
    """Both libraries sort their steps by whether they move anything."""
    if not comes_from(step, "albumentations"):
        return _is_a(step, "IntensityAugmentationBase2D")
    if _is_a(step, "BaseCompose"):
        return all(map(moves_nothing, step.transforms))
    return _is_a(step, "ImageOnlyTransform") or _is_a(step, "BaseDropout")


def has_matrix(step: Any) -> bool:
    return _is_a(step, "GeometricAugmentationBase2D")


def _as_shares(clip: torch.Tensor) -> torch.Tensor:
    shares = clip.to(torch.promote_types(clip.dtype, torch.float32))
    return shares if clip.is_floating_point() else shares.div_(full_level(clip.dtype))


def _as_levels(step: Any, shares: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return shares.to(dtype)
    # Looking at a GPU clip would stall it.
    if shares.is_cpu and dtype is not torch.int16 and (shares[0] - 0.5).abs().mean() > 0.6:
        # albumentations' Normalize would divide floats by 255 once more.
        then = ", and use ca.Normalize for theirs" if comes_from(step, "albumentations") else ""
        raise InputError(
            f"{type(step).__name__} gives values far outside 0..1, which an integer clip "
            f"cannot hold. Put ToDtype(torch.float32, scale=True) before it{then}."
        )
    top = full_level(dtype)
    return (shares * top).round_().clamp_(least_level(dtype), top).to(dtype)


def call_albumentations(step: Any, seed: int, clip: torch.Tensor) -> torch.Tensor:
    step = copy.deepcopy(step)  # it keeps its generators, which threads must not share
    step.set_random_state(np.random.default_rng(seed), random.Random(seed))
    frames = clip.reshape(-1, *clip.shape[-3:])
    frames = frames if clip.dtype is torch.uint8 else _as_shares(frames).float()
    images = step(images=frames.movedim(1, -1).contiguous().numpy(force=True))["images"]
    if not isinstance(images, np.ndarray):
        raise InputError(f"{type(step).__name__} must give an array. Leave ToTensorV2 out.")
    images = images[..., None] if images.ndim == 3 else images  # grey may lose its axis
    result = torch.from_numpy(np.ascontiguousarray(images)).to(clip.device).movedim(-1, 1)
    result = result if result.dtype is clip.dtype else _as_levels(step, result, clip.dtype)
    return result if clip.ndim == 4 else result[0]


def call_kornia(step: Any, clips: torch.Tensor, seeds: Sequence[int], has_targets: bool) -> Called:
    """A call for each clip, since kornia makes some choices once for all that it is given."""
    results, moves = [], []
    for clip, seed in zip(clips, seeds, strict=True):
        with no_fork:  # the step keeps its last draw
            result = _kornia_on_clip(step, seed, _as_shares(clip))
            if has_targets and has_matrix(step):
                moves.append(_last_motion(step, clip, result))
        results.append(_as_levels(step, result, clip.dtype))
    return Called(results, moves)


# For a class of kornia's, whether one frame's parameters serve a whole clip when they are repeated.
_repeats: dict[type, bool] = {}


def _kornia_on_clip(step: Any, seed: int, frames: torch.Tensor) -> torch.Tensor:
    """kornia's own `same_on_batch` misses some of its draws, so one frame's are repeated."""

    def alone(frame: torch.Tensor) -> torch.Tensor:
        with seeded(seed, frames.device):
            result: torch.Tensor = step(frame[None])
        return result.reshape(result.shape[-3:])

    kind = type(step)
    is_plain = kind.__module__.startswith("kornia.") and _is_a(step, "AugmentationBase2D")
    if is_plain and len(frames) > 1 and _repeats.get(kind, True):
        with seeded(seed, frames.device):
            drawn = step.forward_parameters(frames[:1].shape)
            repeated = {name: _repeated(value, len(frames)) for name, value in drawn.items()}
            shape = drawn["forward_input_shape"].tolist()[1:]
            repeated["forward_input_shape"] = torch.tensor([len(frames), *shape])
            states = [generator.get_state() for generator in _generators(frames.device)]
            result: torch.Tensor = step(frames, params=repeated)
            after = [generator.get_state() for generator in _generators(frames.device)]
        if not all(map(torch.equal, states, after)):  # it draws more as it runs
            _repeats[kind] = False
        elif kind not in _repeats and not torch.equal(last := alone(frames[-1]), frames[-1]):
            _repeats[kind] = torch.allclose(result[-1], last, atol=1e-4, equal_nan=True)
        if _repeats.get(kind, True):
            return result
    return torch.stack(list(map(alone, frames)))


def _repeated(value: Any, count: int) -> Any:
    is_per_image = isinstance(value, torch.Tensor) and value.shape[:1] == (1,)
    return value.expand(count, *value.shape[1:]).contiguous() if is_per_image else value


def _last_motion(step: Any, clip: torch.Tensor, result: torch.Tensor) -> list[Op]:
    matrix = step.transform_matrix[0].double().numpy(force=True)
    matrix = _TO_CORNERS @ matrix @ np.linalg.inv(_TO_CORNERS)
    size = result.shape[-2], result.shape[-1]
    return motions.by_matrix(matrix, spec_of(*clip.shape, clip.dtype), size)
