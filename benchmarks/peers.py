"""Other libraries, each given the input that suits it best. Missing ones are left out."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torchvision.transforms import v2

from benchmarks.measuring import Contender
from benchmarks.workloads import Workload


def _installed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def packed(clip: torch.Tensor) -> torch.Tensor:
    return clip.movedim(-3, -1).contiguous().movedim(-1, -3)


def as_images(clip: torch.Tensor) -> list[Image.Image]:
    return [Image.fromarray(frame.permute(1, 2, 0).contiguous().numpy()) for frame in clip]


class _FrameByFrame:
    """One draw for all frames, from a transform that takes a single image."""

    def __init__(self, step: Callable[[Image.Image], Image.Image]) -> None:
        self.step = step

    def __call__(self, images: list[Image.Image]) -> list[Image.Image]:
        state, results = torch.get_rng_state(), []
        for image in images:
            torch.set_rng_state(state)
            results.append(self.step(image))
        return results


class OnPillow:
    """torchvision on PIL frames, with one draw for all of them, then stacked and made float."""

    def __init__(self, workload: Workload) -> None:
        before, after = workload.steps(v2)
        before = [
            _FrameByFrame(step) if isinstance(step, v2.RandAugment) else step for step in before
        ]
        self.frames = v2.Compose([*before, v2.PILToTensor()])
        self.finish = v2.Compose([v2.ToDtype(torch.float32, scale=True), *after])

    def __call__(self, images: list[Image.Image]) -> torch.Tensor:
        return self.finish(torch.stack(self.frames(images)))


def albumentations(workload: Workload, clip: torch.Tensor, threads: int) -> Contender | None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    if not workload.albumentations or not (A := _installed("albumentations")):
        return None
    _installed("cv2").setNumThreads(threads)
    pipeline, array = A.Compose(workload.albumentations(A)), clip.permute(0, 2, 3, 1).contiguous()
    return lambda: pipeline(images=array.numpy())["images"]


def kornia(workload: Workload) -> Callable[[torch.Tensor], torch.Tensor] | None:
    """It takes a float batch."""
    if not workload.kornia or not (K := _installed("kornia.augmentation")):
        return None
    return K.VideoSequential(*workload.kornia(K), data_format="BTCHW", same_on_frame=True)


def dali(workload: Workload, clip: torch.Tensor, threads: int) -> Contender | None:
    if not workload.dali or not (library := _installed("nvidia.dali")):
        return None
    array = clip.permute(0, 2, 3, 1).contiguous().numpy()
    # No prefetching: it would work on through the other contenders' turns.
    serial = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}
    with library.Pipeline(1, threads, device_id=None, **serial) as pipeline:
        source = library.fn.external_source(lambda: [array], layout="FHWC", no_copy=True)
        pipeline.set_outputs(workload.dali(library.fn, source))
    return pipeline.run
