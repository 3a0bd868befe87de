"""Running a call in the same way under `torch.compile` and autocast as without them.

Every call draws anew and plans in Python, so tracing it would compile again for each draw.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def eager(function: _Function) -> _Function:
    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not torch._C._is_any_autocast_enabled():
            return function(*args, **kwargs)
        with torch._C._DisableAutocast():
            return function(*args, **kwargs)

    return cast(_Function, _untraced(run))


def _untraced(function: Any) -> Any:
    """As `torch.compiler.disable`, which would import the compiler and Triton for every user."""
    try:
        frames: Any = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except (AttributeError, TypeError):  # a later torch may lack these
        return torch.compiler.disable(function)
    function._torchdynamo_disable = True
    return function
