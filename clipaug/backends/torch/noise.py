"""Random numbers for each value of a clip, as hashes of where it lies."""

from __future__ import annotations

import math

import torch

_GOLDEN = 0x9E3779B9  # 2**32 / the golden ratio, which spreads out consecutive indices


def _signed(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _logical_shift(bits: torch.Tensor, by: int) -> torch.Tensor:
    return (bits >> by).bitwise_and_((1 << 32 - by) - 1)


def _scrambled(bits: torch.Tensor) -> torch.Tensor:
    """MurmurHash3's finaliser, on int32 that wraps around."""
    bits = _logical_shift(bits, 16).bitwise_xor_(bits).mul_(_signed(0x85EBCA6B))
    bits = _logical_shift(bits, 13).bitwise_xor_(bits).mul_(_signed(0xC2B2AE35))
    return _logical_shift(bits, 16).bitwise_xor_(bits)


def noise_bits(
    key: int, first_frame: int, frames: int, channels: int, ys: torch.Tensor, xs: torch.Tensor
) -> torch.Tensor:
    """32 random bits for each of (T, C, H, W): a hash of the key, frame, channel, y and x."""
    numbers = torch.arange(first_frame, first_frame + frames, device=ys.device)
    bits = torch.full((), _signed(key), dtype=torch.int32, device=ys.device)
    for index in (numbers, torch.arange(channels, device=ys.device), ys, xs):
        bits = _scrambled(bits[..., None] + index.int() * _signed(_GOLDEN))
    return bits


def uniform_from_bits(bits: torch.Tensor) -> torch.Tensor:
    """Uniform values in (0, 1), from the top 23 bits."""
    return _logical_shift(bits, 9).float().add_(0.5).mul_(2.0**-23)


def normal_from_bits(bits: torch.Tensor) -> torch.Tensor:
    """Standard normals, by Box-Muller. The angle takes a second hash, and half a turn suffices."""
    radius = uniform_from_bits(bits).log_().mul_(-2).sqrt_()
    angle = uniform_from_bits(_scrambled(bits + _signed(_GOLDEN))).sub_(0.5).mul_(math.pi)
    return radius.mul_(angle.sin_())
