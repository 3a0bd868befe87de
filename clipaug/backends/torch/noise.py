"""Noise as a hash of position. The native and Triton backends compute the same numbers."""

from __future__ import annotations

import math

import torch

_GOLDEN = 0x9E3779B9


def _signed(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _shifted(bits: torch.Tensor, by: int) -> torch.Tensor:
    return (bits >> by).bitwise_and_((1 << 32 - by) - 1)


def _scrambled(bits: torch.Tensor) -> torch.Tensor:
    """MurmurHash3's finaliser, on int32 that wraps around."""
    bits = _shifted(bits, 16).bitwise_xor_(bits).mul_(_signed(0x85EBCA6B))
    bits = _shifted(bits, 13).bitwise_xor_(bits).mul_(_signed(0xC2B2AE35))
    return _shifted(bits, 16).bitwise_xor_(bits)


def hashed(
    key: int, first_frame: int, frames: int, channels: int, ys: torch.Tensor, xs: torch.Tensor
) -> torch.Tensor:
    """(T, C, H, W) of 32 bits: the key, extended by frame, channel, y and x in turn."""
    numbers = torch.arange(first_frame, first_frame + frames, device=ys.device)
    bits = torch.full((), _signed(key), dtype=torch.int32, device=ys.device)
    for index in (numbers, torch.arange(channels, device=ys.device), ys, xs):
        bits = _scrambled(bits[..., None] + index.int() * _signed(_GOLDEN))
    return bits


def uniform(bits: torch.Tensor) -> torch.Tensor:
    """In (0, 1), from the top 23 bits."""
    return _shifted(bits, 9).float().add_(0.5).mul_(2.0**-23)


def normal(bits: torch.Tensor) -> torch.Tensor:
    """Box and Muller's method. The angle takes a second hash, and half a turn is enough."""
    radius = uniform(bits).log_().mul_(-2).sqrt_()
    return radius.mul_(uniform(_scrambled(bits + _signed(_GOLDEN))).sub_(0.5).mul_(math.pi).sin_())
