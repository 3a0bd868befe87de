import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """torch's idle threads spin, which starves the workers on a small machine."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
