"""Keeping a fork from catching another thread with a lock that the child would then wait for."""

from __future__ import annotations

import importlib
import os
import threading
from functools import cache
from types import ModuleType

import torch

# Held while torch's global generator is used, which has a lock inside, and for late imports.
# There is only this one, so no two can be taken in the wrong order.
no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )

# torch sets up an op at its first use, under a lock and without the GIL. Every call needs this one.
torch.empty(1, device="cpu")


@cache
def imported(name: str) -> ModuleType:
    with no_fork:
        return importlib.import_module(name)
