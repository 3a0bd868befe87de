"""A stand-in for Triton's CUDA driver. Triton specialises, compiles and loads as for a card."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from emulator.cubin import resources
from emulator.memory import Buffer
from emulator.ptx import WARP

_GRID_LIMITS = 2**31 - 1, 65535, 65535
_REGISTERS_IN_A_BLOCK = 65536
# The most shared memory that a block can ask for, by capability. Other cards allow 99.
_SHARED_KIB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227}
_FLOAT_FORMATS = {"fp16": "e", "fp32": "f", "fp64": "d"}


class Launch(NamedTuple):
    kernel: Any  # Triton's CompiledKernel
    grid: tuple[int, int, int]
    arguments: list[int | bytes]
    buffers: list[Buffer]  # of the tensors among the arguments


def _flattened(types: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The arguments that are passed at run time."""
    for type, value in zip(types, values, strict=True):
        if isinstance(type, tuple):
            yield from _flattened(type, value)
        elif type != "constexpr":
            yield type, value


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.types = list(source.signature.values())
        # Triton gives a driver only the binary. The PTX is in the CompiledKernel that calls this.
        self.kernel = sys._getframe(1).f_locals["self"]

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        from triton.runtime import driver

        _stream, _function, _metadata, description, on_enter, on_exit, *values = rest
        grid = x, y, z
        if not all(0 <= size <= limit for size, limit in zip(grid, _GRID_LIMITS, strict=True)):
            raise RuntimeError(f"CUDA refuses a grid of {grid}: the limits are {_GRID_LIMITS}.")
        launch = Launch(self.kernel, grid, [], [])
        for type, value in _flattened(self.types, values):
            if isinstance(value, torch.Tensor):
                if value.device.type != "cpu":
                    raise ValueError(f"The emulator takes CPU tensors, got one on {value.device}.")
                launch.buffers.append(Buffer.of(value))
                launch.arguments.append(value.data_ptr())
            elif type in _FLOAT_FORMATS:
                launch.arguments.append(struct.pack(_FLOAT_FORMATS[type], value))
            else:
                launch.arguments.append(value.__index__())
        if on_enter is not None:
            on_enter(description)
        if all(grid):  # as in Triton's launcher, an empty grid does nothing
            driver.active.launch(launch)
        if on_exit is not None:
            on_exit(description)


class Driver:
    launcher_cls = _Launcher

    def __init__(self, capability: int, launch: Callable[[Launch], None]) -> None:
        self.capability, self.launch = capability, launch
        self.utils = self

    def install(self, replace: Callable[[Any, str, Any], object]) -> None:
        import triton

        if triton.knobs.runtime.interpret:
            raise RuntimeError("The emulator runs compiled kernels. Unset TRITON_INTERPRET.")
        replace(triton.runtime.driver, "_active", self)

    def get_current_device(self) -> int:
        """Triton keeps compiled kernels by device, so each capability is a device of its own."""
        return self.capability

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.capability, WARP)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": 1024 * _SHARED_KIB.get(device, 99),
            "max_num_regs": _REGISTERS_IN_A_BLOCK,
            "warpSize": WARP,
        }

    def load_binary(
        self, name: str, cubin: bytes, shared: int, device: int
    ) -> tuple[None, None, int, int, int]:
        """The module, function, registers, spills and most threads.

        With no module, Triton does not try to unload one after this driver has gone.
        """
        registers, stack, local = resources(cubin)
        warps = _REGISTERS_IN_A_BLOCK // (WARP * (registers + -registers % 8))
        return None, None, registers, (stack + local) // 4, min(WARP * warps, 1024)
