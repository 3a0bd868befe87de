"""Which backend runs a launch. The rule never looks at a clock, so runs repeat."""

from __future__ import annotations

import importlib.util
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

import torch

from clipaug.backends.launch import Backend, Launch
from clipaug.backends.sources import ImageSource, Source
from clipaug.backends.torch.geometry import HAS_SIMD
from clipaug.backends.triton import faults, interpreted, toolchain_advice
from clipaug.plan.axis import new
from clipaug.plan.errors import InputError
from clipaug.process import imported, is_capturing, native_fault, setting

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


@lru_cache(maxsize=64)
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


_PACKAGE = Path(__file__).parents[1]


@cache
def backend_named(name: str) -> Backend:
    return cast(Backend, imported(f"clipaug.backends.{name}"))


def native_remedy() -> str:
    if (_PACKAGE / "backends/native/csrc").is_dir():  # which no installed copy has
        return (
            f"Python has imported clipaug from its source folder, {_PACKAGE.parent}, and a plain "
            "`pip install .` builds nothing there. Run `pip install -e .` in it, with GCC or Clang."
        )
    return (
        "Install a C++17 compiler (GCC or Clang) and reinstall clipaug with "
        "`pip install --force-reinstall --no-deps --no-cache-dir .` in its folder."
    )


@cache
def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@cache
def with_toolchain_advice(fault: str) -> str:
    advice = toolchain_advice()
    return f"{fault}\n{advice}" if advice else fault


def _situation(launch: Launch, source: Source) -> Situation:
    device, stages = launch.device.type, launch.jobs[0].group.template.stages
    pil_in, has_native = type(source) is ImageSource, device == "cpu" and native_fault() is None
    computes = not pil_in or any(stage.filter or stage.program for stage in stages)
    fields = (
        device, pil_in, launch.wants_images, computes, launch.needs_gradient, source.has_memory,
        torch.get_num_threads(), HAS_SIMD, has_native, has_triton(),
        device == "cuda" and is_capturing(launch.device),
    )  # fmt: skip
    return new(Situation, fields)


def asked_for(backend: str) -> Choice | None:
    if backend != "auto":
        return Choice(backend, "set by backend=")
    backend = setting("CLIPAUG_BACKEND") or "auto"
    if backend not in BACKENDS:
        raise ValueError(f"CLIPAUG_BACKEND must be one of {', '.join(BACKENDS)}, got {backend!r}.")
    return None if backend == "auto" else Choice(backend, "set by CLIPAUG_BACKEND")


def environment() -> tuple[str, str | None]:
    """All outside a call that decides whether its CPU clips go to the native backend."""
    return setting("CLIPAUG_BACKEND"), native_fault()


def select(launch: Launch, source: Source, backend: str) -> Choice:
    """The backend for a launch whose first clip is `source`, given the caller's `backend=`."""
    situation, forced = _situation(launch, source), asked_for(backend)
    if forced:
        if problem := obstacle(forced.backend, situation, interpreted()):
            raise InputError(
                f"the {forced.backend} backend ({forced.reason}) cannot run: {problem}. "
                'Use backend="auto".'
            )
    elif situation.device == "cpu" and not situation.has_native:
        _warn_once(
            f"clipaug's native extension {native_fault()}, so CPU clips run on torch and Pillow, "
            f"several times slower. {native_remedy()}"
        )

    choice = forced or choose(situation)
    if lacking := backend_named(choice.backend).lacks(launch):
        return Choice("torch", f"{choice.backend} does not handle {lacking}")
    if choice.backend == "triton" and (fault := faults.get(launch.device)):
        fault = with_toolchain_advice(fault)
        if forced:
            raise RuntimeError(f"clipaug's Triton kernel {fault}")
        _warn_once(f"clipaug uses its slower torch backend, because its Triton kernel {fault}")
        return Choice("torch", "the Triton kernel failed its first check")
    return choice
