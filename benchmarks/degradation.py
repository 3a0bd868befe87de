"""RealBasicVSR's training pair in OpenCV and NumPy, frame by frame, without its codecs.

It has the steps and amounts of `recipes.real_basicvsr`. Where OpenCV is faster than the original's
NumPy, as for Gaussian noise, it uses OpenCV.
"""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np
import torch

cv2.setNumThreads(1)

Frames = list[Any]

_FILTERS = cv2.INTER_LINEAR, cv2.INTER_AREA, cv2.INTER_CUBIC
_KINDS = "iso", "aniso", "general iso", "general aniso", "plateau iso", "plateau aniso", "sinc"
_WEIGHTS = 0.405, 0.225, 0.108, 0.027, 0.108, 0.027, 0.1


class _Degrader:
    def __init__(self, seed: int, count: int) -> None:
        self.rng, self.count = np.random.default_rng(seed), count

    def walk(self, low: float, high: float, step: float, first: float | None = None) -> Any:
        first = self.rng.uniform(low, high) if first is None else first
        return (first + self.rng.uniform(-step, step, self.count).cumsum()).clip(low, high)

    def kernels(self, kind: str, most_sigma: float) -> Any:
        radius = self.rng.integers(3, 11)
        y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]

        def walk(low: float, high: float, step: float) -> Any:
            return self.walk(low, high, step)[:, None, None]

        if kind == "sinc":
            distance = torch.from_numpy(walk(math.pi / 3, math.pi, 0.063) * np.hypot(x, y) + 1e-9)
            return (torch.special.bessel_j1(distance) / distance).numpy()
        along, angle = walk(0.2, most_sigma, 0.02), walk(-math.pi, math.pi, 0.314)
        across = walk(0.2, most_sigma, 0.02) if kind.endswith("aniso") else along
        cos, sin = np.cos(angle), np.sin(angle)
        squared = ((x * cos + y * sin) / along) ** 2 + ((y * cos - x * sin) / across) ** 2
        if kind.startswith("plateau"):
            return 1 / (1 + squared ** walk(1, 2, 0.1))
        return np.exp(-0.5 * squared ** (walk(0.5, 4, 0.05) if kind.startswith("general") else 1))

    def blur(self, frames: Frames, most_sigma: float, p: float, kind: str = "") -> Frames:
        if self.rng.random() >= p:
            return frames
        kernels = self.kernels(kind or str(self.rng.choice(_KINDS, p=_WEIGHTS)), most_sigma)
        kernels /= kernels.sum((1, 2), keepdims=True)
        return [
            cv2.filter2D(*each) for each in zip(frames, [-1] * self.count, kernels, strict=True)
        ]

    def resize(self, frames: Frames, low: float, high: float, p: Any, step: float) -> Frames:
        first = self.rng.uniform(*[(1, high), (low, 1), (1, 1)][self.rng.choice(3, p=p)])
        filter, side = _FILTERS[self.rng.integers(3)], len(frames[0])
        sides = [int(side * scale / 2) * 2 for scale in self.walk(low, high, step, first)]
        return [
            cv2.resize(cv2.resize(frame, (own, own), interpolation=filter), (sides[0], sides[0]))
            for frame, own in zip(frames, sides, strict=True)
        ]

    def noise(self, frames: Frames, most_sigma: float, most_gain: float) -> Frames:
        is_grey, results = self.rng.random() < 0.4, []
        is_gaussian = self.rng.random() < 0.5
        amounts = (
            self.walk(1, most_sigma, 0.1) if is_gaussian else self.walk(0.05, most_gain, 0.005)
        )
        for frame, amount in zip(frames, amounts.tolist(), strict=True):
            noise = np.empty((*frame.shape[:2], 1 if is_grey else 3), np.float32)
            cv2.randn(noise.reshape(-1, 1), np.zeros(1), np.full(1, amount))
            if not is_gaussian:  # by the normal approximation, which is far cheaper than counting
                light = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None] if is_grey else frame
                noise *= np.sqrt(light * np.float32(1 / 256))
            noise = cv2.merge([noise] * 3) if is_grey else noise
            results.append(cv2.add(frame, noise, dtype=cv2.CV_8U))
        return results

    def jpeg(self, frames: Frames) -> Frames:
        qualities = [[cv2.IMWRITE_JPEG_QUALITY, round(each)] for each in self.walk(30, 95, 3)]
        return [
            cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_COLOR)
            for frame, quality in zip(frames, qualities, strict=True)
        ]

    def __call__(self, frames: Frames, side: int) -> Frames:
        frames = self.resize(self.blur(frames, 3, 1), 0.15, 1.5, (0.2, 0.7, 0.1), 0.015)
        frames = self.jpeg(self.noise(frames, 30, 3))
        frames = self.resize(self.blur(frames, 1.5, 0.8), 0.3, 1.2, (0.3, 0.4, 0.3), 0.03)
        frames, filter = self.jpeg(self.noise(frames, 25, 2.5)), _FILTERS[self.rng.integers(3)]
        frames = [cv2.resize(frame, (side, side), interpolation=filter) for frame in frames]
        return self.blur(frames, 0, 0.8, "sinc")


def _sharpened(frame: Any) -> Any:
    values = frame.astype(np.float32)
    residue = values - cv2.GaussianBlur(values, (51, 51), 0)
    near_edge = cv2.GaussianBlur((np.abs(residue) > 10).astype(np.float32), (51, 51), 0)
    sharp = (values + 0.5 * residue).clip(0, 255)
    return cv2.convertScaleAbs(values + near_edge * (sharp - values))


def real_basicvsr(video: Any, seed: int, side: int = 64) -> list[torch.Tensor]:
    """The degraded and the sharpened clip, from uint8 frames of shape (T, H, W, 3)."""
    degrader, crop = _Degrader(seed, 2 * len(video)), 4 * side
    top, left = (degrader.rng.integers(size - crop + 1) for size in video.shape[1:3])
    frames = [frame[top : top + crop, left : left + crop] for frame in video]
    for code in (1, 0, None):
        if degrader.rng.random() < 0.5:
            frames = [
                cv2.transpose(each) if code is None else cv2.flip(each, code) for each in frames
            ]
    frames = [_sharpened(frame) for frame in frames + frames[::-1]]
    return [
        torch.from_numpy(np.stack(each)).permute(0, 3, 1, 2).contiguous() / 255
        for each in (degrader(frames, side), frames)
    ]
