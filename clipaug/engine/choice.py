"""Which backend suits a call. The rule never looks at a clock, so runs repeat."""

from __future__ import annotations

from typing import Literal, NamedTuple, get_args

BackendName = Literal["auto", "triton", "native", "torch", "pil"]
BACKENDS: tuple[str, ...] = get_args(BackendName)


class Situation(NamedTuple):
    device: str  # a torch.device's type
    pil_in: bool = False
    pil_out: bool = False
    computes: bool = True
    needs_gradient: bool = False
    has_memory: bool = True  # false for fake, meta and other tensors that only torch can read
    torch_threads: int = 1  # 1 in every DataLoader worker
    torch_has_simd: bool = True  # whether torch's uint8 resize is vectorised
    has_native: bool = True
    has_triton: bool = True
    capturing: bool = False  # whether a CUDA graph is being captured


class Choice(NamedTuple):
    backend: str
    reason: str


def choose(situation: Situation) -> Choice:
    if situation.needs_gradient:
        return Choice("torch", "the input needs a gradient")
    if not situation.has_memory:
        return Choice("torch", "only torch can read this kind of tensor")
    if situation.device == "cuda":
        if situation.capturing:
            return Choice("torch", "a CUDA graph is being captured")
        if situation.has_triton:
            return Choice("triton", "the input is on a GPU")
        return Choice("torch", "the input is on a GPU, but Triton is not installed")
    if situation.device != "cpu":
        return Choice("torch", f"the input is on {situation.device}")
    if situation.has_native:
        return Choice("native", "the input is on the CPU")
    # From `python -m benchmarks --tables fallbacks`. A thread of Pillow resizes at about half
    # the speed of torch's vectorised kernel, and two to three times that of its scalar one.
    if situation.pil_in and situation.pil_out and not situation.computes:
        return Choice("pil", "no native extension, and PIL frames are only cut and flipped")
    if situation.pil_in and not situation.torch_has_simd and situation.torch_threads <= 2:
        return Choice("pil", "no native extension, and torch has no SIMD and few threads here")
    return Choice("torch", "no native extension")


def obstacle(backend: str, situation: Situation, interpreted: bool) -> str | None:
    """Why a backend that was asked for by name cannot be used at all."""
    if backend == "torch":
        return None
    if situation.needs_gradient:
        return "it gives no gradients, and the input needs one"
    if not situation.has_memory:
        return "it cannot read this kind of tensor"
    if backend == "native" and not situation.has_native:
        return "its extension is not built. Install a C++17 compiler and reinstall clipaug"
    if backend == "triton" and not situation.has_triton:
        return "Triton is not installed"
    if backend == "triton" and situation.capturing:
        return "a CUDA graph is being captured, and its replays would read tables that are freed"
    needed = "cuda" if backend == "triton" and not interpreted else "cpu"
    if situation.device != needed:
        return f"it needs data on {needed}, and the input is on {situation.device}"
    return None
