"""Applying the choice of backend to real work: overrides, what is installed, fallbacks."""

from __future__ import annotations

import importlib.util
import warnings
from functools import cache
from pathlib import Path
from typing import cast

import torch
from PIL import Image

from clipaug.backends.capture import is_capturing
from clipaug.backends.sources import ImageSource
from clipaug.backends.torch.geometry import HAS_SIMD
from clipaug.backends.triton import KernelFault, faults, interpreted
from clipaug.backends.work import Backend, Work
from clipaug.engine.choice import BACKENDS, Choice, Situation, choose, obstacle
from clipaug.engine.toolchain import toolchain_advice
from clipaug.plan.errors import InputError
from clipaug.process import imported, setting

_PLAIN_TENSORS = frozenset((torch.Tensor, torch.nn.Parameter))
_PACKAGE = Path(__file__).parents[1]


@cache
def backend_named(name: str) -> Backend:
    return cast(Backend, imported(f"clipaug.backends.{name}"))


@cache
def native_fault() -> str | None:
    try:
        backend_named("native")
    except ModuleNotFoundError:
        return "was not built"
    except ImportError as error:
        return f"failed to load ({error})"
    return None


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


def _situation(work: Work) -> Situation:
    source, device = work.jobs[0].source, work.device.type
    pil_in, has_native = type(source) is ImageSource, device == "cpu" and native_fault() is None
    computes = not pil_in or any(own.filter or own.program for own in work.jobs[0].track.stages)
    has_memory = device != "meta" and _PLAIN_TENSORS.issuperset(map(type, source.tensors()))
    return Situation(
        device, pil_in, work.wants_images, computes, work.needs_gradient, has_memory,
        torch.get_num_threads(), HAS_SIMD, has_native, has_triton(),
        device == "cuda" and is_capturing(work.device),
    )  # fmt: skip


def asked_for(backend: str) -> Choice | None:
    if backend != "auto":
        return Choice(backend, "set by backend=")
    backend = setting("CLIPAUG_BACKEND") or "auto"
    if backend not in BACKENDS:
        raise ValueError(f"CLIPAUG_BACKEND must be one of {', '.join(BACKENDS)}, got {backend!r}.")
    return None if backend == "auto" else Choice(backend, "set by CLIPAUG_BACKEND")


def select(work: Work, backend: str) -> Choice:
    situation, forced = _situation(work), asked_for(backend)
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
    if lacking := backend_named(choice.backend).lacks(work):
        return Choice("torch", f"{choice.backend} does not handle {lacking}")
    if choice.backend == "triton" and (fault := faults.get(work.device)):
        fault = with_toolchain_advice(fault)
        if forced:
            raise RuntimeError(f"clipaug's Triton kernel {fault}")
        _warn_once(f"clipaug uses its slower torch backend, because its Triton kernel {fault}")
        return Choice("torch", "the Triton kernel failed its first check")
    return choice


def run_selected(work: Work, backend: str) -> torch.Tensor | list[Image.Image]:
    try:
        return backend_named(select(work, backend).backend).run(work)
    except KernelFault:
        pass  # `select` knows of it now, and either raises or warns and picks torch
    return backend_named(select(work, backend).backend).run(work)
