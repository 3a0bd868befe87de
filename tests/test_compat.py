"""A torch or Pillow whose private parts have changed breaks no call."""

import subprocess
import sys

_SCRIPT = """
import sys

import torch
import torch._dynamo
from PIL import Image
from torch.utils.data import DataLoader

del torch._C._dynamo.eval_frame.set_code_exec_strategy
torch.UntypedStorage._new_shared = None
Image.frombuffer = lambda *arguments: None
sys.modules["torch.utils.data._utils.collate"] = None

import clipaug as ca
from clipaug.compat import shared_bytes, stop_workers

clip = torch.arange(2 * 3 * 8 * 8).view(2, 3, 8, 8).byte()
crop = ca.Compose([ca.Crop(1, 2, 4, 5), ca.ToImage()], backend="torch")
assert torch.equal(crop(ca.ToPILImage()(clip)), clip[..., 1:5, 2:7])
assert ca.collate([ca.Mask(clip[:, 0])] * 2).data.shape == (2, 2, 8, 8)
assert shared_bytes(8).is_shared()
stop_workers(iter(DataLoader([0])))
"""


def test_calls_work_without_the_private_parts():
    subprocess.run([sys.executable, "-c", _SCRIPT], check=True)
