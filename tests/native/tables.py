"""What the native backend is handed for a plan."""

import pytest

import clipaug as ca
from clipaug.backends.native import _kernels


def native_calls(plan, clip):
    calls, run = [], _kernels.run

    def record(*arguments):
        calls.append(arguments)
        run(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_kernels, "run", record)
        ca.apply(plan, clip, backend="native")
    return calls
