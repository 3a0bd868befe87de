"""All the stand-ins for CUDA that `make gpu-rehearsal` uses.

A tensor "on the card" is a CPU tensor whose storage is marked. It gives its device as cuda:0, so
the code under test takes its CUDA branches. Work is done at once, so streams and events do nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEventAvg
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from clipaug.backends.triton import interpreted
from clipaug.compiler import selection
from clipaug.data.loader.batches import Fetcher
from emulator import Emulator

NAME = "an emulator, whose times mean nothing"

_CARD, _CPU = torch.device("cuda", 0), torch.device("cpu")
_PROPERTIES = {"device": _CARD, "is_cuda": True, "is_cpu": False}
_SYNCING = {"item", "tolist", "nonzero", "equal", "__bool__", "__int__", "__float__", "__index__"}
_MAY_MIX_DEVICES = {"to", "copy_", "__getitem__", "__setitem__"}


def _has_mark(tensor: torch.Tensor, mark: str) -> bool:
    return hasattr(tensor.untyped_storage(), mark)


def _marked(tensor: torch.Tensor, mark: str) -> torch.Tensor:
    setattr(tensor.untyped_storage(), mark, True)
    return tensor


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class _Graph:
    def __init__(self) -> None:
        self.calls: list[tuple[Callable[..., Any], Any, Any, Any]] = []

    def replay(self) -> None:
        with torch._C.DisableTorchFunction():
            for function, args, kwargs, captured in self.calls:
                results = _tensors(function(*args, **kwargs))
                for old, new in zip(_tensors(captured), results, strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class _Card(TorchFunctionMode):
    """Follows which tensors are on the card, and refuses mixed devices and forbidden syncs."""

    refuses_syncs = False
    graph: _Graph | None = None

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__, dict(kwargs or {})
        inputs = _tensors((args, kwargs))
        on_card = [_has_mark(tensor, "on_card") for tensor in inputs]
        if name == "__get__" and on_card[0] and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("to", "cuda", "cpu"):
            return self._moved(name, *args, **kwargs)

        lands_on_card = on_card[0] if name == "copy_" else any(on_card)
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            lands_on_card, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", _CPU
        if any(on_card):
            strays = [not marked and t.ndim for t, marked in zip(inputs, on_card, strict=True)]
            if name == "numpy" or (any(strays) and name not in _MAY_MIX_DEVICES):
                raise RuntimeError(f"{name} needs all its tensors on one device.")
            if name in _SYNCING:
                self._sync()
        return self._call(function, args, kwargs, lands_on_card)

    def _call(self, function: Any, args: Any, kwargs: Any, lands_on_card: bool) -> Any:
        result = function(*args, **kwargs)
        if lands_on_card:
            for tensor in _tensors(result):
                _marked(tensor, "on_card")
            if self.graph:
                self.graph.calls.append((function, args, kwargs, result))
        return result

    def _moved(self, name: str, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        copy, was_on_card = kwargs.pop("copy", False), _has_mark(tensor, "on_card")
        args = args if name == "to" else (name,)
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor) and _has_mark(args[0], "on_card"):
            device = _CARD
        lands_on_card = device.type == "cuda" if device else was_on_card
        if lands_on_card != was_on_card and not non_blocking:
            self._sync()
        options = {
            "device": _CPU if lands_on_card else device,
            "dtype": dtype,
            "copy": copy or lands_on_card != was_on_card,
            "memory_format": memory_format or torch.preserve_format,
        }
        return self._call(torch.Tensor.to, (tensor,), options, lands_on_card)

    def _sync(self) -> None:
        if self.refuses_syncs or self.graph:
            raise RuntimeError("called a synchronizing CUDA operation")

    def set_sync_debug_mode(self, mode: str) -> None:
        self.refuses_syncs = mode == "error"

    @contextmanager
    def capture(self, graph: _Graph) -> Iterator[None]:
        with patch.object(self, "graph", graph):
            yield


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _cuda_functions(card: _Card) -> dict[str, Any]:
    stream = SimpleNamespace(record_event=_nothing, wait_event=_nothing)
    properties = SimpleNamespace(name=NAME, total_memory=0, major=9, minor=0)
    return {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: NAME,
        "get_device_properties": lambda device=None: properties,
        "get_device_capability": lambda device=None: (properties.major, properties.minor),
        "device": nullcontext,
        "stream": nullcontext,
        "Stream": lambda device=None: stream,
        "current_stream": lambda device=None: stream,
        "synchronize": _nothing,
        "_sleep": _nothing,
        "set_sync_debug_mode": card.set_sync_debug_mode,
        "CUDAGraph": _Graph,
        "graph": card.capture,
        "is_current_stream_capturing": lambda: card.graph is not None,
        "memory_reserved": lambda: 0,
        "memory_allocated": lambda: 0,
        "max_memory_allocated": lambda: 0,
        "reset_peak_memory_stats": _nothing,
    }


@contextmanager
def fake_cuda(sample: int | None = None) -> Iterator[None]:
    """`sample` is the emulator's: how many blocks of each launch to run."""
    import torch._dynamo  # which must see the real torch.cuda as it is imported
    from triton.runtime import driver

    card, event = _Card(), FunctionEventAvg()
    profiled = SimpleNamespace(key_averages=lambda: [event])
    with ExitStack() as stack:
        stack.enter_context(Emulator(sample=sample).active())
        launcher = driver.active.launcher_cls
        real_launch, real_prepare = launcher.__call__, Fetcher.prepare

        def launch(*args: Any) -> None:
            with torch._C.DisableTorchFunction():  # the emulator takes CPU tensors
                real_launch(*args)

        def prepare(*args: Any) -> Any:
            with card:  # a mode holds only on the thread that has entered it
                return real_prepare(*args)

        for context in (
            patch.object(Fetcher, "prepare", prepare),
            patch.object(launcher, "__call__", launch),
            patch.object(selection, "interpreted", interpreted),  # undoes the emulator's
            patch.multiple(torch.cuda, **_cuda_functions(card)),
            patch.multiple(
                torch.Tensor,
                pin_memory=lambda tensor: _marked(tensor.clone(), "pinned"),
                is_pinned=lambda tensor: _has_mark(tensor, "pinned"),
                record_stream=_nothing,
            ),
            patch.multiple(event, device_type=DeviceType.CUDA, self_device_time_total=1.0),
            patch.object(torch.profiler, "profile", lambda activities: nullcontext(profiled)),
            patch.multiple(  # for the pinning thread of a DataLoader
                torch.accelerator,
                is_available=lambda: True,
                current_accelerator=lambda check_available=False: _CARD,
                current_device_index=lambda: 0,
                set_device_index=_nothing,
            ),
            card,
        ):
            stack.enter_context(context)
        yield
