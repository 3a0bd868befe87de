"""Arrays that touch a page that faults. Unlike ASan, that also catches gathers and masked loads."""

import ctypes
import mmap

import numpy as np
import torch

from clipaug.backends.native import _kernels, memory

SIDES = ("ends", "begins")
_PROT_NONE = 0
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded_bytes(size, side):
    page = mmap.PAGESIZE
    area = np.frombuffer(mmap.mmap(-1, (-(-size // page) + 2) * page), np.uint8)
    for guard in (area[:page], area[-page:]):
        assert _protect(guard.ctypes.data, page, _PROT_NONE) == 0
    return area[page:-page][-size:] if side == "ends" else area[page:-page][:size]


def guard_results(monkeypatch, side):
    """And what one stage hands to the next."""
    monkeypatch.setattr(memory, "SMALLEST_POOLED", 0)
    monkeypatch.setattr(_kernels, "allocate", lambda size: guarded_bytes(size, side))


def guarded_copy(clip, side, order=(0, 1, 2, 3), gaps=(0, 0, 0, 0), backwards=()):
    """With its axes in `order` in memory, each `gaps` longer than it is, and some `backwards`.

    No gap comes before the first element or after the last.
    """
    strides, span = [0] * 4, 1
    for axis in reversed(order):
        strides[axis], span = span, span * (clip.shape[axis] + gaps[axis])
    extent = 1 + sum((size - 1) * stride for size, stride in zip(clip.shape, strides, strict=True))
    flat = torch.from_numpy(guarded_bytes(extent * clip.itemsize, side)).view(clip.dtype)
    view = flat.as_strided(clip.shape, strides)
    if not backwards or clip.dtype is torch.bfloat16:  # only NumPy has negative strides
        return view.copy_(clip)
    array = np.flip(view.numpy(), backwards)
    array[...] = clip.numpy()
    return array
