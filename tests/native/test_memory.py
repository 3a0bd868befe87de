"""The pool hands a block out again only when nobody can see it any more."""

import os

import pytest
import torch

from clipaug.backends.native import _kernels, memory

SHAPE = (3 << 20,)


@pytest.fixture(autouse=True)
def empty_pool():
    memory.release_idle()


@pytest.mark.parametrize(
    "keep", [lambda t: t[5:], torch.Tensor.numpy, torch.Tensor.untyped_storage, torch.Tensor.detach]
)
def test_a_block_returns_with_its_last_user(keep):
    tensor = memory.empty(SHAPE, torch.uint8)
    address, kept = tensor.data_ptr(), keep(tensor)
    del tensor
    assert _kernels.idle_bytes() == 0
    del kept
    assert memory.empty(SHAPE, torch.uint8).data_ptr() == address


def test_idle_memory_is_bounded():
    held = [memory.empty((100 << 20,), torch.uint8) for _ in range(12)]
    del held
    assert 0 < _kernels.idle_bytes() <= 512 << 20


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_with_an_empty_pool():
    memory.empty(SHAPE, torch.uint8)
    assert _kernels.idle_bytes() > 0
    if (child := os.fork()) == 0:
        os._exit(_kernels.idle_bytes() > 0)
    assert os.waitpid(child, 0)[1] == 0
