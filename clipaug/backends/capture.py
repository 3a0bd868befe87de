"""CUDA graph capture. A replay runs the recorded kernels again, and none of the host's work."""

from __future__ import annotations

import torch

from clipaug.plan.errors import InputError


def is_capturing(device: torch.device) -> bool:
    """Whether work on `device` is being recorded into a graph."""
    return (
        device.type == "cuda"
        and torch.cuda.is_initialized()  # which fake tensors do not need
        and torch.cuda.is_current_stream_capturing()
    )


def upload(tensor: torch.Tensor, device: torch.device, what: str) -> torch.Tensor:
    """Copy a temporary CPU tensor to `device` with no sync. `what` names it in the error."""
    if is_capturing(device):
        raise InputError(
            f"a CUDA graph is being captured, and its replays would copy {what} from host memory "
            "that has been freed. Do this outside the graph, and copy the result to the graph's "
            "input."
        )
    return tensor.to(device, non_blocking=True, copy=True)
