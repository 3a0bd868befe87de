"""The ways to run a plan on this machine."""

import importlib.util
import os
import platform
from dataclasses import dataclass

import pytest
import torch

import clipaug as ca
from clipaug.process import native_fault
from emulator import Emulator
from tests.native import emulation

_GPU = torch.cuda.is_available()


def _native_names():
    if native_fault():
        return ["native-missing"]
    from clipaug.backends.native import INSTRUCTION_SETS

    emulated = [] if platform.machine() in ("aarch64", "arm64") else ["native-qemu"]
    if "CLIPAUG_EMULATE_AVX512" in os.environ:  # it takes minutes to build
        emulated.append("native-simde")
    return [f"native-{name}" for name in INSTRUCTION_SETS] + emulated


NAMES = [*_native_names(), "torch-cpu", "pil-cpu"]
NAMES += ["triton-cuda", "torch-cuda"] if _GPU else ["triton-emulated"]


@dataclass
class Runner:
    backend: str
    device: str
    is_slow: bool

    def seeds(self, count):
        """The emulator and compute-sanitizer are slow, so they get fewer cases."""
        return range(max(count // 10, 3) if self.is_slow else count)

    def place(self, clip):
        """On the runner's device, with the same strides."""
        if self.device == "cpu":
            return clip
        whole = torch.empty(0, dtype=clip.dtype).set_(clip.untyped_storage()).to(self.device)
        return whole.as_strided(clip.shape, clip.stride(), clip.storage_offset())

    def __call__(self, steps, clip, layout=None, **seeds):
        pipeline = ca.Compose(steps, backend=self.backend, layout=layout)
        if isinstance(clip, list):
            return pipeline([self._placed(item) for item in clip], **seeds).cpu()
        return pipeline(self.place(clip), **seeds).cpu()

    def _placed(self, item):
        return [self.place(frame) for frame in item] if isinstance(item, list) else self.place(item)

    def apply(self, plan, clip):
        return ca.apply(plan, self.place(clip), backend=self.backend).cpu()


def prepare(name, monkeypatch, tmp_path_factory):
    backend, variant = name.split("-")
    if variant == "missing":
        pytest.skip("the native extension is not built")
    if backend == "triton" and not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    if variant in emulation.EMULATORS:
        emulation.route_to(
            emulation.EMULATORS[variant], monkeypatch, tmp_path_factory.getbasetemp()
        )
    elif variant == "emulated":
        capability = int(os.environ.get("CLIPAUG_TEST_CAPABILITY", "90"))
        Emulator(capability, records=False).install(monkeypatch.setattr)
    elif backend == "native":
        monkeypatch.setenv("CLIPAUG_ISA", variant)
    is_slow = variant == "emulated" or "CLIPAUG_FEW_CASES" in os.environ
    return Runner(backend, "cuda" if variant == "cuda" else "cpu", is_slow)
