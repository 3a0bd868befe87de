"""The only place that uses private parts of torch, torchvision and Pillow.

None has a public equivalent that is fast enough. Each is guarded, so that a release which changes
it costs some speed and breaks no call.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch.multiprocessing import reductions

_CHANGED = (AttributeError, ImportError, TypeError)


def untraced(function: Any) -> Any:
    """As `torch.compiler.disable`, which would import the compiler and Triton for every user."""
    try:
        frames: Any = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except _CHANGED:
        return torch.compiler.disable(function)
    function._torchdynamo_disable = True
    return function


def recorded_tensors() -> Literal["real", "fake"] | None:
    """What `make_fx` runs on, if it is recording this thread. `torch.export` runs it on fakes."""
    with suppress(*_CHANGED):
        tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
        if tracing and tracing.get_proxy_mode():
            fakes = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
            return "real" if fakes is None else "fake"
    return None


def real_tensors() -> AbstractContextManager[Any]:
    """A context in which new tensors have values, even while torch is tracing with fake ones."""
    try:
        from torch.utils._python_dispatch import _disable_current_modes
    except _CHANGED:
        return nullcontext()
    return _disable_current_modes()


def register_collation(kind: type, function: Callable[..., Any]) -> None:
    """Teach torch's `default_collate` a type. `ca.collate` does not need this."""
    with suppress(*_CHANGED):
        from torch.utils.data._utils.collate import default_collate_fn_map

        default_collate_fn_map[kind] = function


def shared_bytes(size: int) -> torch.Tensor:
    """An empty uint8 tensor in shared memory. `share_memory_` would copy it there."""
    try:
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(
            torch.UntypedStorage._new_shared(size)
        )
    except _CHANGED:
        data = torch.empty(size, dtype=torch.uint8, device="cpu")
        data.share_memory_()
        return data


def mapped_bytes(descriptor: int, size: int) -> torch.Tensor:
    """The start of an open file, as a uint8 tensor that torch sends to other processes as it is."""
    try:
        storage = _mapped(descriptor, size)
    except _CHANGED as error:
        raise NotImplementedError from error
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def _mapped(descriptor: int, size: int) -> Any:
    storage = torch.UntypedStorage._new_shared_fd_cpu(descriptor, size)  # type: ignore[attr-defined]
    storage._is_of_reused_file = True
    ForkingPickler.register(torch.UntypedStorage, _reduced)
    return storage


def _reduced(storage: Any) -> Any:
    """torch's receiver knows storages by their files, and could take one for an earlier batch."""
    torchs: Any = reductions
    rebuild, arguments = torchs.reduce_storage(storage)
    is_ours = getattr(storage, "_is_of_reused_file", False) and rebuild is torchs.rebuild_storage_fd
    return (_received, arguments[1:]) if is_ours else (rebuild, arguments)


def _received(handle: Any, size: int) -> Any:
    with open(handle.detach(), "r+b", 0) as file:
        return _mapped(file.fileno(), size)


def default_store() -> Any:
    """The process group's store, or None."""
    with suppress(*_CHANGED):
        return torch.distributed.distributed_c10d._get_default_store()
    return None


def stop_workers(iterator: Any) -> None:
    """Do now what deleting a DataLoader's iterator does. A traceback may put that off for long."""
    with suppress(*_CHANGED):
        iterator._shutdown_workers()
        iterator._task_info.clear()


def has_lost_workers(iterator: Any) -> bool:
    """torch reports a worker's death from a signal handler, so its iterator may never learn."""
    with suppress(*_CHANGED):
        return not all(worker.is_alive() for worker in iterator._workers)
    return False


def custom_labels_getter(mixing: Any) -> Any:
    """The function that a user gave to torchvision's MixUp or CutMix, or None."""
    getter = getattr(mixing, "_labels_getter", None)
    return None if getattr(getter, "__module__", "").startswith("torchvision") else getter


def copy_rgb(image: Image.Image, left: int, top: int, target: np.ndarray) -> None:
    """Copy a region of an RGB image to `target`, a contiguous (H, W, 4) array of uint8.

    With Pillow's spare fourth byte this takes one copy, where `np.asarray` takes four.
    """
    height, width, _ = target.shape
    image.load()
    try:
        canvas = Image.frombuffer("RGBX", (width, height), target, "raw", "RGBX", 0, 1)
        # `Image.paste` would first copy a canvas that borrows its memory.
        canvas.im.paste(image.im, (-left, -top, image.width - left, image.height - top))
    except _CHANGED:
        target[..., :3] = np.asarray(image.crop((left, top, left + width, top + height)))
