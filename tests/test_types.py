"""What a type checker, and so an editor, knows of users' calls."""

import re
import subprocess
import sys
from pathlib import Path

_PROGRAM = """
from typing import Any
from typing_extensions import assert_type
import torch
import clipaug as ca
from clipaug import functional

aug, clip, video = ca.Compose([ca.Resize(8)]), torch.zeros(2, 3, 9, 9), ca.open("run.mp4")
boxes = ca.Boxes([[], []])
assert_type(video, ca.LazyClip)
assert_type(aug(clip), torch.Tensor)
assert_type(aug(video, seed=(1, 2)), torch.Tensor)
assert_type(aug({"video": clip, "label": 3}), dict[str, Any])
assert_type(aug(clip, boxes), tuple[Any, ...])
assert_type(ca.TenCrop(4)(clip), tuple[Any, ...])
assert_type(aug.sample([clip, clip], seeds=[0, 1]), list[ca.Plan])
assert_type(plan := aug.sample(clip), ca.Plan | Any)
assert_type(ca.apply(plan, video), torch.Tensor)
assert_type(ca.invert(plan, boxes), ca.Boxes)
assert_type(functional.rotate(video, 10), torch.Tensor)
assert_type(functional.to_tensor(clip.numpy()), torch.Tensor)

aug(clip, sed=1)  # refused
ca.open(3)  # refused
ca.ToLayout("THCW")  # refused
ca.Resize(8, "linear")  # refused
functional.rotate(clip, 10, "cubic")  # refused
"""


def test_calls_have_real_types(tmp_path):
    (program := tmp_path / "program.py").write_text(_PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    report = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    refused = {int(line) for line in re.findall(r":(\d+): error", report.stdout)}
    lines = enumerate(_PROGRAM.splitlines(), 1)
    assert refused == {at for at, line in lines if line.endswith("# refused")}, report
